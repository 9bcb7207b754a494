/* The public calls on halos. */
#include "api/call.h"
#include "util/handle.h"

static int create(const char *call, MPIX_GpuQueue handle, const mg_halo_spec *spec,
                  int (*check)(const mg_halo_spec *), MPIX_GpuHalo *halo)
{
    MG_TRACE(call);
    mg_queue *queue;
    mg_halo *made = NULL;
    int status = mg_check_queue(handle, &queue);
    MG_THEN(status, mg_queue_require_setup(queue));
    MG_THEN(status, mg_halo_create(&queue->halos, spec,
                                   halo ? check(spec) : mg_check_pointer(halo, "halo"), &made));
    if (status == MPI_SUCCESS && halo)
        *halo = made->handle;
    return mg_raise(queue, call, status);
}

static int check_grid(const mg_halo_spec *spec)
{
    const mg_grid_spec *grid = spec->grid;
    if (grid->dimensions < 1 || grid->dimensions > MG_MAX_DIMENSIONS)
        return MG_FAIL(MPI_ERR_DIMS, "ndims is %d, but must be from 1 to %d", grid->dimensions,
                       MG_MAX_DIMENSIONS);
    MG_TRY(mg_check_pointer(grid->sizes, "sizes"));
    MG_TRY(mg_check_pointer(grid->owned, "owned"));
    MG_TRY(mg_check_pointer(grid->starts, "starts"));
    MG_TRY(mg_check_pointer(grid->below, "below"));
    return mg_check_pointer(grid->above, "above");
}

int MPIX_GpuHalo_create_grid(int ndims, const int sizes[], const int owned[], const int starts[],
                             int order, const int below[], const int above[], int corners,
                             MPI_Datatype cell, int nfields, MPI_Info info, MPIX_GpuQueue queue,
                             MPIX_GpuHalo *halo)
{
    (void)info;
    const mg_grid_spec grid = {ndims, sizes, owned, starts, below, above, order, corners};
    return create(__func__, queue, &(mg_halo_spec){&grid, NULL, cell, nfields}, check_grid, halo);
}

static int check_lists(const mg_halo_spec *spec)
{
    const mg_index_spec *lists = spec->lists;
    MG_TRY(mg_check_count(lists->neighbours, lists->ranks, "ranks"));
    MG_TRY(mg_check_count(lists->neighbours, lists->owned_counts, "owned_counts"));
    return mg_check_count(lists->neighbours, lists->ghost_counts, "ghost_counts");
}

int MPIX_GpuHalo_create_indexed(int nneighbors, const int ranks[], const int owned_counts[],
                                const MPI_Aint owned_indices[], const int ghost_counts[],
                                const MPI_Aint ghost_indices[], MPI_Datatype cell, int nfields,
                                MPI_Info info, MPIX_GpuQueue queue, MPIX_GpuHalo *halo)
{
    (void)info;
    const mg_index_spec lists = {nneighbors,   ranks,         owned_counts,
                                 ghost_counts, owned_indices, ghost_indices};
    return create(__func__, queue, &(mg_halo_spec){NULL, &lists, cell, nfields}, check_lists, halo);
}

static int check_halo(MPIX_GpuHalo handle, mg_halo **halo)
{
    *halo = mg_handle_find(MG_HANDLE_HALO, handle);
    if (*halo)
        return MPI_SUCCESS;
    return MG_FAIL(MPI_ERR_REQUEST, handle
                                        ? "the halo has been freed, or the handle is not a halo's"
                                        : "the halo is MPIX_GPU_HALO_NULL");
}

static mg_queue *queue_of(const mg_halo *halo)
{
    return halo ? mg_queue_of(halo->context) : NULL;
}

static int start(const char *call, MPIX_GpuHalo handle, enum mg_flow flow, void *const fields[],
                 MPI_Op op, bool waits)
{
    MG_TRACE(call);
    mg_halo *halo;
    int status = check_halo(handle, &halo);
    MG_THEN(status, mg_begin_call(queue_of(halo)));
    MG_THEN(status, mg_halo_start(halo, flow, fields, op, waits));
    MG_THEN(status, mg_end_call(queue_of(halo)));
    return mg_raise(queue_of(halo), call, status);
}

int MPIX_GpuHalo_gather(MPIX_GpuHalo halo, void *const fields[])
{
    return start(__func__, halo, MG_GATHER, fields, MPI_OP_NULL, true);
}

int MPIX_GpuHalo_scatter(MPIX_GpuHalo halo, void *const fields[], MPI_Op op)
{
    return start(__func__, halo, MG_SCATTER, fields, op, true);
}

int MPIX_GpuHalo_start_gather(MPIX_GpuHalo halo, void *const fields[])
{
    return start(__func__, halo, MG_GATHER, fields, MPI_OP_NULL, false);
}

int MPIX_GpuHalo_start_scatter(MPIX_GpuHalo halo, void *const fields[], MPI_Op op)
{
    return start(__func__, halo, MG_SCATTER, fields, op, false);
}

int MPIX_GpuHalo_wait(MPIX_GpuHalo halo)
{
    MG_TRACE(__func__);
    mg_halo *self;
    int status = check_halo(halo, &self);
    MG_THEN(status, mg_begin_call(queue_of(self)));
    MG_THEN(status, mg_halo_wait(self));
    return mg_raise(queue_of(self), __func__, status);
}

static int get_device(const char *call, MPIX_GpuHalo handle, enum mg_flow flow,
                      void *const fields[], MPI_Op op, MPIX_GpuDeviceRequest *device_request)
{
    mg_halo *halo;
    void *address = NULL;
    int status = check_halo(handle, &halo);
    MG_THEN(status, mg_check_pointer(device_request, "device_request"));
    MG_THEN(status, mg_halo_get_device(halo, flow, fields, op, &address));
    if (status == MPI_SUCCESS && device_request)
        *device_request = address;
    return mg_raise(queue_of(halo), call, status);
}

int MPIX_GpuHalo_get_device_gather(MPIX_GpuHalo halo, void *const fields[],
                                   MPIX_GpuDeviceRequest *device_request)
{
    return get_device(__func__, halo, MG_GATHER, fields, MPI_OP_NULL, device_request);
}

int MPIX_GpuHalo_get_device_scatter(MPIX_GpuHalo halo, void *const fields[], MPI_Op op,
                                    MPIX_GpuDeviceRequest *device_request)
{
    return get_device(__func__, halo, MG_SCATTER, fields, op, device_request);
}

int MPIX_GpuHalo_query(MPIX_GpuHalo halo, MPIX_GpuQueue *queue, int *nfields, MPI_Aint *bytes)
{
    mg_halo *self;
    int status = check_halo(halo, &self);
    MG_THEN(status, mg_check_pointer(queue, "queue"));
    MG_THEN(status, mg_check_pointer(nfields, "nfields"));
    MG_THEN(status, mg_check_pointer(bytes, "bytes"));
    if (status == MPI_SUCCESS) {
        *queue = queue_of(self)->handle;
        *nfields = (int)self->pattern.fields;
        *bytes = (MPI_Aint)self->range.high;
    }
    return mg_raise(queue_of(self), __func__, status);
}

int MPIX_GpuHalo_free(MPIX_GpuHalo *halo)
{
    mg_halo *self = NULL;
    int status = mg_check_pointer(halo, "halo");
    MG_THEN(status, check_halo(*halo, &self));
    mg_queue *queue = queue_of(self);
    if (queue && mg_is_forked_child()) {
        *halo = MPIX_GPU_HALO_NULL;
        return MPI_SUCCESS;
    }
    if (queue && queue->context.device->ops->is_capturing(queue->context.device))
        status = MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                         "a halo cannot be freed during a capture: it must outlive the graph");
    if (status == MPI_SUCCESS && queue) {
        /* An active halo is waited for, which must not overtake the deferred starts. */
        const int launched = mg_starts_launch(&queue->p2p.starts);
        status = mg_halo_free(self);
        MG_THEN(status, launched);
        *halo = MPIX_GPU_HALO_NULL;
    }
    return mg_raise(queue, __func__, status);
}
