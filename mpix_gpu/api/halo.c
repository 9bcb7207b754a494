/* The public calls on halos. */
#include <stdlib.h>

#include "api/call.h"
#include "util/handle.h"

/* `checked` is the result of this rank's checks of the arguments. */
static int create(const char *call, MPIX_GpuQueue handle, const mg_halo_spec *spec, int checked,
                  MPIX_GpuHalo *halo)
{
    MG_TRACE(call);
    mg_queue *queue;
    mg_halo *made = NULL;
    int status = mg_check_queue(handle, &queue);
    MG_THEN(status, mg_queue_require_setup(queue));
    MG_THEN(status, mg_halo_create(&queue->halos, spec,
                                   halo ? checked : mg_check_pointer(halo, "halo"), &made));
    if (status == MPI_SUCCESS && halo)
        *halo = made->handle;
    return mg_raise(queue, call, status);
}

static int check_grid(const mg_grid_spec *grid)
{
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
    const mg_halo_spec spec = {MG_GRID_HALO, nfields, cell,
                               .grid = {ndims, sizes, owned, starts, below, above, order, corners}};
    return create(__func__, queue, &spec, check_grid(&spec.grid), halo);
}

static int check_lists(const mg_index_spec *lists)
{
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
    const mg_halo_spec spec = {
        MG_INDEXED_HALO, nfields, cell,
        .lists = {nneighbors, ranks, owned_counts, ghost_counts, owned_indices, ghost_indices}};
    return create(__func__, queue, &spec, check_lists(&spec.lists), halo);
}

static int check_pieces(int count, const MPIX_GpuHaloPiece pieces[], const char *name)
{
    if (count < 0)
        return MG_FAIL(MPI_ERR_COUNT, "n%s is %d, but must not be negative", name, count);
    return mg_check_count(count, pieces, name);
}

int MPIX_GpuHalo_create_pieces(int nowned, const MPIX_GpuHaloPiece owned[], int nghost,
                               const MPIX_GpuHaloPiece ghost[], int nfields, MPI_Info info,
                               MPIX_GpuQueue queue, MPIX_GpuHalo *halo)
{
    (void)info;
    const mg_halo_spec spec = {MG_HALO_OF_PIECES, nfields,
                               .pieces = {{nowned, nghost}, {owned, ghost}}};
    int checked = check_pieces(nowned, owned, "owned");
    MG_THEN(checked, check_pieces(nghost, ghost, "ghost"));
    return create(__func__, queue, &spec, checked, halo);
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

/* Any valid part gives the queue, on which all ranks then hear of an error. */
static int read_parts(const MPIX_GpuHalo parts[], mg_halo_spec *spec, mg_queue **queue)
{
    mg_join_spec *join = &spec->join;
    int status = join->parts ? MPI_SUCCESS : MG_NO_MEMORY();
    for (int i = 0; i < join->count; i++) {
        const mg_halo *part = mg_handle_find(MG_HANDLE_HALO, parts[i]);
        *queue = *queue ? *queue : queue_of(part);
        if (status != MPI_SUCCESS)
            continue;
        if (!part) {
            status =
                MG_FAIL(MPI_ERR_REQUEST, "parts[%d] is null, has been freed, or is not a halo", i);
        } else if (queue_of(part) != *queue) {
            status =
                MG_FAIL(MPI_ERR_ARG, "parts[%d] belongs to another queue than those before it", i);
        } else if ((spec->fields += (int)part->pattern.fields) > MG_MAX_FIELDS) {
            status =
                MG_FAIL(MPI_ERR_ARG, "the parts have more than %d fields in all", MG_MAX_FIELDS);
        } else {
            join->parts[i] = &part->pattern;
            join->hash = mg_hash_word(join->hash, part->number);
        }
    }
    return status;
}

int MPIX_GpuHalo_join(int count, const MPIX_GpuHalo parts[], MPI_Info info, MPIX_GpuHalo *halo)
{
    (void)info;
    mg_halo_spec spec = {MG_JOINED_HALO, .join.count = count};
    mg_queue *queue = NULL;
    int status = count > 0
                     ? mg_check_pointer(parts, "parts")
                     : MG_FAIL(MPI_ERR_COUNT, "the count is %d, but must be at least 1", count);
    if (status == MPI_SUCCESS) {
        spec.join.parts =
            (const mg_halo_pattern **)calloc((size_t)count, sizeof(mg_halo_pattern *));
        status = read_parts(parts, &spec, &queue);
    }
    status = queue ? create(__func__, queue->handle, &spec, status, halo)
                   : mg_raise(NULL, __func__, status);
    free((void *)spec.join.parts);
    return status;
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
        *bytes = 0;
        for (uint32_t field = 0; field < self->pattern.fields; field++)
            *bytes = self->pattern.ranges[field].high > *bytes ? self->pattern.ranges[field].high
                                                               : *bytes;
    }
    return mg_raise(queue_of(self), __func__, status);
}

int MPIX_GpuHalo_query_field(MPIX_GpuHalo halo, int field, MPI_Aint *low, MPI_Aint *high)
{
    mg_halo *self;
    int status = check_halo(halo, &self);
    MG_THEN(status, mg_check_pointer(low, "low"));
    MG_THEN(status, mg_check_pointer(high, "high"));
    if (status == MPI_SUCCESS && (field < 0 || field >= (int)self->pattern.fields))
        status = MG_FAIL(MPI_ERR_ARG, "the field is %d, but the halo has %u", field,
                         self->pattern.fields);
    if (status == MPI_SUCCESS) {
        *low = self->pattern.ranges[field].low;
        *high = self->pattern.ranges[field].high;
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
