/* Accumulations, comparisons and the predefined operations get copies in host memory, and dynamic
 * windows keep the NIC off device memory. */
#include "mpich/versions.h"

#include "mpich/gpu/one_sided.h"
#include "mpich/gpu/types.h"
#include "mpich/insides.h"

MG_WRAP(MPIR_Typerep_op);
int __wrap_MPIR_Typerep_op(void *in, MPI_Aint in_count, MPI_Datatype in_type, void *inout,
                           MPI_Aint inout_count, MPI_Datatype inout_type, MPI_Op op, bool is_packed,
                           int device)
{
    if (!mg_may_have_device() || op == MPI_NO_OP)
        return __real_MPIR_Typerep_op(in, in_count, in_type, inout, inout_count, inout_type, op,
                                      is_packed, device);
    MPI_Aint size;
    MPIR_Datatype_get_size_macro(in_type, size);
    mg_mirror source, target = {0};
    int status = mg_mirror_open(in, is_packed ? in_count * size : in_count,
                                is_packed ? MG_MPICH_BYTE : in_type, &source);
    MG_THEN(status, mg_mirror_open(inout, inout_count, inout_type, &target));
    mg_mpich_require(status);
    const int code = __real_MPIR_Typerep_op(source.buffer, in_count, in_type, target.buffer,
                                            inout_count, inout_type, op, is_packed, -1);
    mg_mirror_close(&source, false);
    mg_mpich_require(mg_mirror_close(&target, code == MPI_SUCCESS));
    return code;
}

typedef struct operands {
    mg_mirror first, second;
} operands;

static void open_operands(operands *self, const void *first, const void *second, MPI_Datatype type)
{
    mg_mpich_require(mg_mirror_open(first, 1, type, &self->first));
    mg_mpich_require(mg_mirror_open(second, 1, type, &self->second));
}

static void close_operands(operands *self, bool is_second_written)
{
    mg_mirror_close(&self->first, false);
    mg_mpich_require(mg_mirror_close(&self->second, is_second_written));
}

MG_WRAP(MPIR_Compare_equal);
int __wrap_MPIR_Compare_equal(const void *first, const void *second, MPI_Datatype type)
{
    operands on_host;
    if (!mg_may_have_device())
        return __real_MPIR_Compare_equal(first, second, type);
    open_operands(&on_host, first, second, type);
    const int are_equal =
        __real_MPIR_Compare_equal(on_host.first.buffer, on_host.second.buffer, type);
    close_operands(&on_host, false);
    return are_equal;
}

/* The places of the operations in MPICH's table. */
#define OPERATIONS(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13)

static MPIR_op_function *mpich_operations[MPIR_OP_N_BUILTIN];

/* Longer vectors come through reductions.c, and are in host memory by now. */
static void apply(int operation, void *in, void *inout, MPI_Aint *count, MPI_Datatype *type)
{
    operands on_host;
    if (*count != 1 || !mg_may_have_device()) {
        mpich_operations[operation](in, inout, count, type);
        return;
    }
    open_operands(&on_host, in, inout, *type);
    mpich_operations[operation](on_host.first.buffer, on_host.second.buffer, count, type);
    close_operands(&on_host, true);
}

#define DEFINE_OPERATION(place)                                                                    \
    static void apply_##place(void *in, void *inout, MPI_Aint *count, MPI_Datatype *type)          \
    {                                                                                              \
        apply(place, in, inout, count, type);                                                      \
    }
OPERATIONS(DEFINE_OPERATION)

#define REPLACE_OPERATION(place)                                                                   \
    mpich_operations[place] = MPIR_Op_table[place];                                                \
    MPIR_Op_table[place] = apply_##place;

/* The table lasts from one start of MPI to the next. */
void mg_one_sided_start(void)
{
    if (MPIR_Op_table[1] != apply_1) {
        OPERATIONS(REPLACE_OPERATION)
    }
}

static bool exposes_all_memory(const MPIR_Win *window)
{
    return (MPIDI_WIN(window, winattr) &
            (MPIDI_WINATTR_NM_REACHABLE | MPIDI_WINATTR_NM_DYNAMIC_MR)) ==
           MPIDI_WINATTR_NM_REACHABLE;
}

/* Some providers let the NIC access all of a process's addresses, which would fault on device
 * memory. So the window uses active messages if any of its ranks has loaded the GPU's driver. */
MG_WRAP(MPID_Win_create_dynamic);
int __wrap_MPID_Win_create_dynamic(MPIR_Info *info, MPIR_Comm *comm, MPIR_Win **window)
{
    MG_TRY(__real_MPID_Win_create_dynamic(info, comm, window));
    if (!mg_memory_has_devices() || !exposes_all_memory(*window))
        return MPI_SUCCESS;
    unsigned char has_driver = mg_memory_has_driver();
    MG_TRY(MPIR_Allreduce(MPI_IN_PLACE, &has_driver, 1, MG_MPICH_BYTE, MPI_BOR, (*window)->comm_ptr,
                          MG_MPICH_NO_COLL_ATTR));
    if (has_driver)
        MPIDI_WIN(*window, winattr) &= ~MPIDI_WINATTR_NM_REACHABLE;
    return MPI_SUCCESS;
}

MG_WRAP(MPID_Win_attach);
int __wrap_MPID_Win_attach(MPIR_Win *window, void *start, MPI_Aint bytes)
{
    if (bytes && exposes_all_memory(window) && mg_is_device_memory(start) &&
        !mg_mpich_is_within_node(window->comm_ptr))
        return mg_mpich_error(MG_FAIL(MPI_ERR_RMA_ATTACH,
                                      "device memory cannot be attached to a window that was "
                                      "made before any rank had loaded the GPU's driver"),
                              __func__);
    return __real_MPID_Win_attach(window, start, bytes);
}
