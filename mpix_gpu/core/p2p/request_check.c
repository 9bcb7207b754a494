/* Tells a freed buffer by the ID of its allocation. */
#include "core/p2p/request_check.h"

#include "util/log.h"

static mg_phrase describe(const mg_request *request)
{
    const mg_step *step = &request->step;
    if (request->no_peer)
        return request->operation ? (mg_phrase){"a collective's"}
                                  : (mg_phrase){"a request for MPI_PROC_NULL"};
    return mg_phrase_request(request->persistent, step->role == MG_RECV, step->peer, step->tag);
}

static uint64_t identify(const mg_request *request)
{
    mg_device *device = request->p2p->context->device;
    return request->buffer.span.bytes ? device->ops->identify(device, request->buffer.span.start)
                                      : 0;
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
        mg_context *context = request->p2p->context;
        if (request->active) {
            mg_device_write(context->device, &context->dev->head.failed, &failed, sizeof failed);
            mg_peers_fail_streams(&context->peers);
        }
        mg_message_set("MPIX_GPU_CHECK: the buffer %p of %s was freed while the request lives; "
                       "free the request first",
                       (void *)request->buffer.span.start, describe(request).text);
        if (request->active)
            mg_health_fail_as(context, MPI_ERR_BUFFER, mg_message());
        return MPI_ERR_BUFFER;
    }
    return MPI_SUCCESS;
}

int mg_request_check_unused(const mg_p2p *p2p, const char *memory, uint64_t bytes)
{
    const mg_request *request;
    TAILQ_FOREACH (request, &p2p->requests, link)
        if (request->buffer.span.bytes &&
            (uintptr_t)request->buffer.span.start - (uintptr_t)memory < bytes)
            return MG_FAIL(MPI_ERR_BUFFER,
                           "MPIX_GPU_CHECK: the buffer %p of %s would be freed while the request "
                           "lives; free the request first",
                           (void *)request->buffer.span.start, describe(request).text);
    return MPI_SUCCESS;
}

void mg_request_check_leftovers(const mg_p2p *p2p, size_t halos, bool is_freed)
{
    size_t requests = 0;
    const mg_request *request;
    TAILQ_FOREACH (request, &p2p->requests, link)
        requests++;
    if (is_freed && !requests && !halos)
        return;
    mg_log(p2p->context->peers.config.checks ? MG_LOG_WARN : MG_LOG_INFO,
           "%s %s, with %zu requests and %zu halos that were not freed%s%s", p2p->context->name,
           is_freed ? "is freed" : "is left at MPI_Finalize", requests, halos,
           requests ? "; the first is " : "",
           requests ? describe(TAILQ_FIRST(&p2p->requests)).text : "");
}
