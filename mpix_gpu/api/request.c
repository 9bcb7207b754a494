/* The public calls on requests that exist: matching, starting, waiting and freeing. */
#include "api/call.h"
#include "core/p2p/request_check.h"
#include "core/persistent/match.h"

static int check_usable(int count, const mg_request_array *array)
{
    MG_TRY(mg_begin_p2p_call(array->queue));
    return array->queue->context.peers.config.checks ? mg_request_check_buffers(count, array->at)
                                                     : MPI_SUCCESS;
}

static int match(const char *call, int count, const MPIX_GpuRequest handles[], bool waits)
{
    MG_TRACE(call);
    mg_request_array array;
    int status = mg_check_requests(count, handles, true, &array);
    if (status == MPI_SUCCESS && array.queue)
        status = check_usable(count, &array);
    if (status == MPI_SUCCESS && array.queue)
        status = mg_starts_launch(&array.queue->p2p.starts);
    if (status == MPI_SUCCESS && array.queue)
        status = mg_requests_match(&array.queue->p2p, count, array.at, waits);
    mg_request_array_end(&array);
    return mg_raise(array.queue, call, status);
}

int MPIX_GpuMatchall(int count, MPIX_GpuRequest requests[])
{
    return match(__func__, count, requests, true);
}

int MPIX_GpuImatchall(int count, MPIX_GpuRequest requests[])
{
    return match(__func__, count, requests, false);
}

static int check_one(MPIX_GpuRequest handle, bool only_persistent, mg_request_array *array)
{
    MG_TRY(mg_check_requests(1, &handle, only_persistent, array));
    return array->queue ? MPI_SUCCESS
                        : MG_FAIL(MPI_ERR_REQUEST, "the request is MPIX_GPU_REQUEST_NULL");
}

int MPIX_GpuIs_matched(MPIX_GpuRequest request, int *flag)
{
    mg_request_array array;
    bool matched;
    int status = check_one(request, true, &array);
    MG_THEN(status, mg_check_pointer(flag, "flag"));
    if (status == MPI_SUCCESS) {
        status = mg_match_test(&array.queue->matcher, array.at[0]->pair, &matched);
        *flag = matched;
        /* Or a loop around this call would never end. */
        if (status == MPI_SUCCESS && !matched) {
            mg_keep_mpi_moving(&array.queue->context);
            status = mg_health_report(&array.queue->context);
        }
    }
    return mg_raise(array.queue, __func__, status);
}

static int enqueue_checked(int count, MPIX_GpuRequest handles[], const mg_request_array *array,
                           unsigned actions, MPI_Status *statuses)
{
    if (!array->queue) {
        for (int i = 0; statuses && i < count; i++)
            mg_status_write(&statuses[i], MG_EMPTY_ENVELOPE, MPI_SUCCESS);
        return MPI_SUCCESS;
    }
    MG_TRY(check_usable(count, array));
    for (int i = 0; actions & MG_START && i < count; i++)
        if (array->at[i])
            MG_TRY(mg_request_check_startable(array->at[i]));
    MG_TRY(mg_requests_enqueue(&array->queue->p2p, count, array->at, actions, statuses));
    for (int i = 0; actions == MG_WAIT && i < count; i++)
        if (array->at[i] && !array->at[i]->persistent) {
            mg_request_free(array->at[i]);
            handles[i] = MPIX_GPU_REQUEST_NULL;
        }
    return actions & MG_START ? mg_end_call(array->queue) : MPI_SUCCESS;
}

static int enqueue(const char *call, int count, MPIX_GpuRequest handles[], unsigned actions,
                   MPI_Status *statuses, const MPI_Status *ignore)
{
    MG_TRACE(call);
    mg_request_array array;
    int status = mg_check_requests(count, handles, actions & MG_START, &array);
    if (status == MPI_SUCCESS && count)
        status = mg_check_status(&statuses, ignore);
    MG_THEN(status, enqueue_checked(count, handles, &array, actions, statuses));
    mg_request_array_end(&array);
    return mg_raise(array.queue, call, status);
}

int MPIX_GpuStart(MPIX_GpuRequest *request)
{
    return enqueue(__func__, 1, request, MG_START, NULL, NULL);
}

int MPIX_GpuStartall(int count, MPIX_GpuRequest requests[])
{
    return enqueue(__func__, count, requests, MG_START, NULL, NULL);
}

int MPIX_GpuWait(MPIX_GpuRequest *request, MPI_Status *status)
{
    return enqueue(__func__, 1, request, MG_WAIT, status, MPI_STATUS_IGNORE);
}

int MPIX_GpuWaitall(int count, MPIX_GpuRequest requests[], MPI_Status *statuses)
{
    return enqueue(__func__, count, requests, MG_WAIT, statuses, MPI_STATUSES_IGNORE);
}

int MPIX_GpuExchange(int count, MPIX_GpuRequest requests[], MPI_Status *statuses)
{
    return enqueue(__func__, count, requests, MG_START | MG_WAIT, statuses, MPI_STATUSES_IGNORE);
}

int MPIX_GpuRequest_get_device(MPIX_GpuRequest request, MPIX_GpuDeviceRequest *device_request)
{
    mg_request_array array;
    void *address = NULL;
    int status = check_one(request, true, &array);
    MG_THEN(status, mg_check_pointer(device_request, "device_request"));
    MG_THEN(status, mg_request_get_device(array.at[0], &address));
    if (status == MPI_SUCCESS && device_request)
        *device_request = address;
    return mg_raise(array.queue, __func__, status);
}

int MPIX_GpuRequest_get_queue(MPIX_GpuRequest request, MPIX_GpuQueue *queue)
{
    mg_request_array array;
    int status = mg_check_requests(1, &request, false, &array);
    MG_THEN(status, mg_check_pointer(queue, "queue"));
    if (status == MPI_SUCCESS)
        *queue = array.queue ? array.queue->handle : MPIX_GPU_QUEUE_NULL;
    return mg_raise(array.queue, __func__, status);
}

int MPIX_GpuRequest_free(MPIX_GpuRequest *request)
{
    mg_request_array array = {.queue = NULL};
    int status = mg_check_pointer(request, "request");
    MG_THEN(status, check_one(*request, false, &array));
    if (status == MPI_SUCCESS && mg_is_forked_child()) {
        *request = MPIX_GPU_REQUEST_NULL;
    } else if (status == MPI_SUCCESS) {
        const int lost = array.queue->context.peers.config.checks
                             ? mg_request_check_buffers(1, array.at)
                             : MPI_SUCCESS;
        status = mg_request_free(array.at[0]);
        status = status == MPI_SUCCESS ? lost : status;
        *request = MPIX_GPU_REQUEST_NULL;
    }
    return mg_raise(array.queue, __func__, status);
}
