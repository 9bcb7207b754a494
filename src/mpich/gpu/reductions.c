/* Wraps MPICH's reductions. Our kernel takes the large ones that it can. For the others, MPICH's
 * operation gets a copy in host memory. */
#include "mpich/versions.h"

#include "core/datatype/arithmetic.h"
#include "mpich/gpu/node_reduce.h"
#include "mpich/gpu/types.h"
#include "mpich/insides.h"

/* From this size on the ranks ask each other where their vectors lie, since that may differ. It
 * costs a reduction of host memory little beside its own time. */
enum { NODE_REDUCTION_BYTES = 64 << 10, LARGEST_NUMBER_BYTES = 16 };

MG_WRAP(MPIR_Allreduce);
MG_WRAP(MPIR_Reduce);
MG_WRAP(MPIR_Reduce_local);
MG_WRAP(MPIR_Coll_host_buffer_alloc);

/* Otherwise MPICH would leave device memory to its engine, which has no GPU's kernels here. The
 * parameters differ by release. */
int __wrap_MPIR_Typerep_reduce_is_supported(void);
int __wrap_MPIR_Typerep_reduce_is_supported(void)
{
    return false;
}

/* MPICH's own copies in host memory are made only once for a persistent collective, and are copied
 * back on ranks that get no result. Without them its algorithms work on the buffers themselves. */
void __wrap_MPIR_Coll_host_buffer_alloc(const void *in, const void *out, MPI_Aint count,
                                        MPI_Datatype type, void **host_in, void **host_out)
{
    *host_in = *host_out = NULL;
}

/* Returns the vector's bytes, or 0 if the kernel does not have this arithmetic. */
static uint64_t find_arithmetic(MPI_Aint count, MPI_Datatype type, MPI_Op op, uint64_t least,
                                mg_arithmetic *how)
{
    uint64_t element;
    if (!HANDLE_IS_BUILTIN(op) || !HANDLE_IS_BUILTIN(type) || count <= 0)
        return 0;
    const uint64_t bytes = (uint64_t)count * (uint64_t)MPIR_Datatype_get_basic_size(type);
    return bytes >= least && mg_mpich_public_type(type) != MPI_DATATYPE_NULL &&
                   mg_arithmetic_of(op, mg_mpich_public_type(type), true, how, &element) ==
                       MPI_SUCCESS
               ? bytes
               : 0;
}

static int reduce_on_device(const void *in, void *inout, mg_combination *job)
{
    mg_copier *copier;
    mg_location places[2];
    MG_TRY(mg_copier_find(inout, &copier));
    MG_TRY(copier->stream.device->ops->locate(copier->stream.device, in, job->bytes, &places[0]));
    MG_TRY(
        copier->stream.device->ops->locate(copier->stream.device, inout, job->bytes, &places[1]));
    job->in[0] = places[0].address;
    job->in[1] = job->out[0] = places[1].address;
    return mg_copy_stream_reduce(&copier->stream, job);
}

static int finish_with_mirrors(int status, int code, mg_mirror *in, mg_mirror *inout,
                               const char *call)
{
    mg_mirror_close(in, false);
    const int closed = mg_mirror_close(inout, status == MPI_SUCCESS && code == MPI_SUCCESS);
    MG_THEN(status, closed);
    return status == MPI_SUCCESS ? code : mg_mpich_error(status, call);
}

int __wrap_MPIR_Reduce_local(const void *in, void *inout, MPI_Aint count, MPI_Datatype type,
                             MPI_Op op)
{
    if (!mg_may_have_device() ||
        !(mg_typed_is_on_device(in, count, type) || mg_typed_is_on_device(inout, count, type)))
        return __real_MPIR_Reduce_local(in, inout, count, type, op);
    mg_combination job = {.inputs = 2, .outputs = 1};
    job.bytes = find_arithmetic(count, type, op, 1, &job.how);
    if (job.bytes && mg_memory_find_owner(in) == mg_memory_find_owner(inout)) {
        mg_copiers_lock();
        const int status = reduce_on_device(in, inout, &job);
        mg_copiers_unlock();
        return status == MPI_SUCCESS ? status : mg_mpich_error(status, __func__);
    }
    mg_mirror source, target = {0};
    int status = mg_mirror_open(in, count, type, &source);
    MG_THEN(status, mg_mirror_open(inout, count, type, &target));
    const int code = status == MPI_SUCCESS
                         ? __real_MPIR_Reduce_local(source.buffer, target.buffer, count, type, op)
                         : MPI_SUCCESS;
    return finish_with_mirrors(status, code, &source, &target, __func__);
}

typedef struct meeting {
    MPIR_Comm *comm;
    mg_mpich_coll_attr attr;
} meeting;

static int gather(void *context, const void *own, void *all, size_t bytes)
{
    const meeting *self = context;
    return MPIR_Allgather(own, (MPI_Aint)bytes, MG_MPICH_BYTE, all, (MPI_Aint)bytes, MG_MPICH_BYTE,
                          self->comm, self->attr);
}

/* Leaves the part of the vectors that MPICH must reduce. */
static int reduce_in_node(const void **in, void **out, MPI_Aint *count, MPI_Datatype type,
                          MPI_Op op, bool gets_result, meeting ranks)
{
    if (*count < NODE_REDUCTION_BYTES / LARGEST_NUMBER_BYTES || !mg_memory_has_devices() ||
        ranks.comm->local_size > MG_MAX_VECTORS || mg_mpich_is_threadcomm(ranks.comm) ||
        !mg_mpich_is_within_node(ranks.comm))
        return MPI_SUCCESS;
    mg_node_reduction reduction = {.in = *in == MPI_IN_PLACE ? *out : *in,
                                   .out = gets_result ? *out : NULL,
                                   .rank = ranks.comm->rank,
                                   .size = ranks.comm->local_size,
                                   .process = MPIR_Process.local_rank,
                                   .gather = gather,
                                   .context = &ranks};
    uint64_t done = 0;
    reduction.bytes = find_arithmetic(*count, type, op, NODE_REDUCTION_BYTES, &reduction.how);
    const int status = reduction.bytes ? mg_node_reduce(&reduction, &done) : MPI_SUCCESS;
    if (status != MPI_SUCCESS)
        return mg_mpich_error(status, __func__);
    if (done) {
        *in = *in == MPI_IN_PLACE ? *in : (const char *)*in + done;
        *out = gets_result ? (char *)*out + done : *out;
        *count -= (MPI_Aint)done / MPIR_Datatype_get_basic_size(type);
    }
    return MPI_SUCCESS;
}

/* MPI_PROC_NULL as the root stands for an allreduce. */
static int reduce(const void *in, void *out, MPI_Aint count, MPI_Datatype type, MPI_Op op, int root,
                  meeting ranks)
{
    const bool gets_result = root == MPI_PROC_NULL || root == ranks.comm->rank;
    MG_TRY(reduce_in_node(&in, &out, &count, type, op, gets_result, ranks));
    if (!count)
        return MPI_SUCCESS;
    mg_mirror source, target = {.buffer = out};
    int status = mg_mirror_open(in, count, type, &source), code = MPI_SUCCESS;
    if (gets_result)
        MG_THEN(status, (in == MPI_IN_PLACE ? mg_mirror_open
                                            : mg_mirror_open_blank)(out, count, type, &target));
    if (status == MPI_SUCCESS)
        code = root == MPI_PROC_NULL ? __real_MPIR_Allreduce(source.buffer, target.buffer, count,
                                                             type, op, ranks.comm, ranks.attr)
                                     : __real_MPIR_Reduce(source.buffer, target.buffer, count, type,
                                                          op, root, ranks.comm, ranks.attr);
    return finish_with_mirrors(status, code, &source, &target, __func__);
}

static bool is_ours(MPI_Aint count, const MPIR_Comm *comm)
{
    return count > 0 && comm->comm_kind == MPIR_COMM_KIND__INTRACOMM &&
           (mg_may_have_device() || count >= NODE_REDUCTION_BYTES / LARGEST_NUMBER_BYTES);
}

int __wrap_MPIR_Allreduce(const void *in, void *out, MPI_Aint count, MPI_Datatype type, MPI_Op op,
                          MPIR_Comm *comm, mg_mpich_coll_attr attr)
{
    return is_ours(count, comm)
               ? reduce(in, out, count, type, op, MPI_PROC_NULL, (meeting){comm, attr})
               : __real_MPIR_Allreduce(in, out, count, type, op, comm, attr);
}

int __wrap_MPIR_Reduce(const void *in, void *out, MPI_Aint count, MPI_Datatype type, MPI_Op op,
                       int root, MPIR_Comm *comm, mg_mpich_coll_attr attr)
{
    return is_ours(count, comm) ? reduce(in, out, count, type, op, root, (meeting){comm, attr})
                                : __real_MPIR_Reduce(in, out, count, type, op, root, comm, attr);
}
