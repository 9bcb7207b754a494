/* Keeps MPICH's own single copies within a node (GPU IPC, XPMEM and CMA) off device memory, for
 * windows too. rendezvous.c takes their place. */
#include "mpich/versions.h"

#include "mpich/gpu/types.h"
#include "mpich/insides.h"

MG_WRAP(MPIDI_GPU_get_ipc_attr);
#if MPICH_NUMVERSION < 40300000
int __wrap_MPIDI_GPU_get_ipc_attr(const void *buffer, int rank, MPIR_Comm *comm,
                                  MPIDI_IPCI_ipc_attr_t *way)
{
    way->threshold.send_lmt_sz = MPICH_NUMVERSION < 40200000 ? MPIR_AINT_MAX : -1;
    way->ipc_type = MPIDI_IPCI_TYPE__NONE;
    return MPI_SUCCESS;
}
#else
int __wrap_MPIDI_GPU_get_ipc_attr(const void *buffer, MPI_Aint count, MPI_Datatype type, int rank,
                                  MPIR_Comm *comm, MPIDI_IPCI_ipc_attr_t *way)
{
    const bool is_device = mg_may_have_device() && mg_typed_is_on_device(buffer, count, type);
    way->ipc_type = is_device ? MPIDI_IPCI_TYPE__SKIP : MPIDI_IPCI_TYPE__NONE;
    return MPI_SUCCESS;
}
#endif

#ifdef MPIDI_CH4_SHM_ENABLE_CMA
/* From 5.0 on, MPICH would stage the message itself. But it overlooks device memory behind a large
 * datatype, and aborts at a truncation. */
#if MPICH_NUMVERSION >= 50000000
#define STAGING(last) , last
#else
#define STAGING(last)
#endif

/* A sender in host memory has chosen CMA. So for a while the request names host memory too. */
MG_WRAP(MPIDI_CMA_copy_data);
int __wrap_MPIDI_CMA_copy_data(MPIDI_IPC_hdr *header, MPIR_Request *receive,
                               MPI_Aint bytes STAGING(bool stages))
{
    void *const buffer = MPIDIG_REQUEST(receive, buffer);
    const MPI_Aint count = MPIDIG_REQUEST(receive, count);
    const MPI_Datatype type = MPIDIG_REQUEST(receive, datatype);
    if (!mg_may_have_device() || !mg_typed_is_on_device(buffer, count, type))
        return __real_MPIDI_CMA_copy_data(header, receive, bytes STAGING(false));
    void *packed = malloc((size_t)bytes);
    if (!packed)
        return mg_mpich_error(MG_NO_MEMORY(), __func__);
    MPIDIG_REQUEST(receive, buffer) = packed;
    MPIDIG_REQUEST(receive, count) = bytes;
    MPIDIG_REQUEST(receive, datatype) = MG_MPICH_BYTE;
    int code = __real_MPIDI_CMA_copy_data(header, receive, bytes STAGING(false));
    MPIDIG_REQUEST(receive, buffer) = buffer;
    MPIDIG_REQUEST(receive, count) = count;
    MPIDIG_REQUEST(receive, datatype) = type;
    MPI_Aint taken;
    MG_THEN(code, MPIR_Typerep_unpack(packed, bytes, buffer, count, type, 0, &taken MG_FLAGS(0)));
    free(packed);
    return code;
}
#endif
