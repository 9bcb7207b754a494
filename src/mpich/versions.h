/* The differences between the releases of MPICH from 4.0 to 5.0. */
#ifndef MG_MPICH_VERSIONS_H
#define MG_MPICH_VERSIONS_H

#include "mpiimpl.h"

/* Declares an internal function's wrapper, and the function itself as the wrapper calls it. */
#define MG_WRAP(name) extern __typeof__(name) __wrap_##name, __real_##name

/* From 4.3 on, the progress hooks' first parameter is a VCI. */
#if MPICH_NUMVERSION >= 40300000
#define MG_VCI(first) first,
#else
#define MG_VCI(first)
#endif

/* From 4.1 on, the datatype engine's functions end with flags. */
#ifdef MPIR_TYPEREP_FLAG_NONE
#define MG_FLAGS_PARAMETER , uint32_t flags
#define MG_FLAGS(flags) , flags
#else
#define MG_FLAGS_PARAMETER
#define MG_FLAGS(flags)
#endif

/* The last parameter of a collective. */
#if MPICH_NUMVERSION < 40200000
typedef MPIR_Errflag_t *mg_mpich_coll_attr;
#define MG_MPICH_NO_COLL_ATTR (&(MPIR_Errflag_t){MPIR_ERR_NONE})
#elif MPICH_NUMVERSION < 50000000
typedef MPIR_Errflag_t mg_mpich_coll_attr;
#define MG_MPICH_NO_COLL_ATTR MPIR_ERR_NONE
#else
typedef int mg_mpich_coll_attr;
#define MG_MPICH_NO_COLL_ATTR 0
#endif

#ifdef MPIR_BYTE_INTERNAL
#define MG_MPICH_BYTE MPIR_BYTE_INTERNAL
#else
#define MG_MPICH_BYTE MPI_BYTE
#endif

/* Returns at least the number of blocks in one element. */
static inline MPI_Aint mg_mpich_count_blocks(const MPIR_Datatype *type)
{
    MPI_Aint blocks = 0;
#ifdef MPIR_Typerep_get_iov_len
    MPIR_Typerep_get_iov_len(1, type->handle, &blocks);
#else
    MPIR_Typerep_iov_len(1, type->handle, type->size, &blocks);
#endif
    return blocks;
}

/* Whether MPICH reaches all ranks of an intracommunicator through shared memory. */
static inline bool mg_mpich_is_within_node(MPIR_Comm *comm)
{
    bool is = true;
    for (int rank = 0; is && rank < comm->local_size; rank++)
        is = rank == comm->rank || MPIDI_rank_is_local(rank, comm);
    return is;
}

static inline bool mg_mpich_is_threadcomm(const MPIR_Comm *comm)
{
#ifdef ENABLE_THREADCOMM
    return comm->threadcomm != NULL;
#else
    return false;
#endif
}

/* From 5.0 on, a request holds an internal handle instead of a predefined datatype. */
static inline MPI_Datatype mg_mpich_public_type(MPI_Datatype type)
{
#ifdef MPIR_DATATYPE_GET_ORIG_BUILTIN
    if (HANDLE_IS_BUILTIN(type))
        return MPIR_DATATYPE_GET_ORIG_BUILTIN(type);
#endif
    return type;
}

#endif
