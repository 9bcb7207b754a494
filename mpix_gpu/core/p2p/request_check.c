#include "core/p2p/request_check.h"

#include "core/halo/halo.h"
#include "core/plan/launch.h"
#include "util/log.h"

static mg_phrase describe(const mg_request *request)
{
    const mg_step *step = &request->direct;
    if (request->no_peer)
        return (mg_phrase){"a request for MPI_PROC_NULL"};
    return mg_phrase_request(request->persistent, step->role == MG_RECV, step->peer, step->tag);
}

static uint64_t identify(const mg_request *request)
{
    mg_device *device = request->queue->device;
    return request->span.bytes ? device->ops->identify(device, request->span.start) : 0;
}

void mg_request_check_register(mg_request *request)
{
    request->allocation = identify(request);
}

int mg_request_check_buffers(int count, mg_request *const requests[])
{
    static const uint64_t failed = 1;
    for (int i = 0; i < count; i++) {
        const mg_request *request = requests[i];
        if (!request || !request->allocation || identify(request) == request->allocation)
            continue;
        mg_queue *queue = request->queue;
        if (request->active) {
            mg_device_write(queue->device,
                            &((mg_device_state *)queue->device_state.address)->head.failed, &failed,
                            sizeof failed);
            mg_ipc_announce_failure(&queue->peers.node);
        }
        mg_message_set("MPIX_GPU_CHECK: the buffer %p of %s was freed while the request lives; "
                       "free the request first",
                       (void *)request->span.start, describe(request).text);
        if (request->active)
            mg_health_fail_as(queue, MPI_ERR_BUFFER, mg_message());
        return MPI_ERR_BUFFER;
    }
    return MPI_SUCCESS;
}

int mg_request_check_unused(const mg_queue *queue, const char *memory, uint64_t bytes)
{
    const mg_request *request;
    TAILQ_FOREACH (request, &queue->requests, link)
        if (request->span.bytes && (uintptr_t)request->span.start - (uintptr_t)memory < bytes)
            return MG_FAIL(MPI_ERR_BUFFER,
                           "MPIX_GPU_CHECK: the buffer %p of %s would be freed while the request "
                           "lives; free the request first",
                           (void *)request->span.start, describe(request).text);
    return MPI_SUCCESS;
}

int mg_request_check_starts(mg_queue *queue, int count, mg_request *const requests[])
{
    mg_launch launch;
    launch.head.count = 0;
    /* The receives first, since a rank may be its own peer. */
    for (int receives = 1; receives >= 0; receives--)
        for (int i = 0; i < count; i++) {
            const mg_pair *pair = requests[i] ? requests[i]->pair : NULL;
            if (!pair || pair->receives != receives || !mg_pair_is_ready(pair))
                continue;
            if (launch.head.count == MG_MAX_STEPS)
                MG_TRY(mg_launch_check(queue, &launch));
            launch.steps[launch.head.count++] = pair->step;
        }
    return mg_launch_check(queue, &launch);
}

void mg_request_check_leftovers(const mg_queue *queue, bool is_freed)
{
    size_t requests = 0, halos = 0;
    const mg_request *request;
    const mg_halo *halo;
    TAILQ_FOREACH (request, &queue->requests, link)
        requests++;
    LIST_FOREACH (halo, &queue->halos, link)
        halos++;
    if (is_freed && !requests && !halos)
        return;
    mg_log(queue->peers.config.checks ? MG_LOG_WARN : MG_LOG_INFO,
           "%s %s, with %zu requests and %zu halos that were not freed%s%s", queue->name,
           is_freed ? "is freed" : "is left at MPI_Finalize", requests, halos,
           requests ? "; the first is " : "",
           requests ? describe(TAILQ_FIRST(&queue->requests)).text : "");
}
