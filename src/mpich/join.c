/* api/join.h for the patched MPICH.
 * graft.mk compiles it with MPICH's flags. */
#include "versions.h"

#include "api/join.h"

static const MPIR_Request *find_request(MPI_Request handle)
{
    MPIR_Request *request = NULL;
    if (HANDLE_GET_MPI_KIND(handle) == MPIR_REQUEST &&
        HANDLE_GET_KIND(handle) != HANDLE_KIND_INVALID)
        MPIR_Request_get_ptr(handle, request);
    return request && request->handle == handle && MPIR_Object_get_ref(request) > 0 ? request
                                                                                    : NULL;
}

int mg_join_describe(MPI_Request handle, mg_persistent *found)
{
    const MPIR_Request *request = find_request(handle);
    if (!request || (request->kind != MPIR_REQUEST_KIND__PREQUEST_SEND &&
                     request->kind != MPIR_REQUEST_KIND__PREQUEST_RECV))
        return MG_FAIL(MPI_ERR_REQUEST,
                       "the request is not from MPI_Send_init, MPI_Rsend_init or MPI_Recv_init");
#ifdef MPIDI_PREQUEST
    /* MPICH stores a ready send as a standard one, which is always correct. */
    const MPIDI_ptype mode = MPIDI_PREQUEST(request, p_type);
    if (mode != MPIDI_PTYPE_SEND && mode != MPIDI_PTYPE_RECV)
        return MG_FAIL(MPI_ERR_REQUEST, "a buffered or synchronous send cannot be imported");
    *found = (mg_persistent){MPIDI_PREQUEST(request, buffer),
                             MPIDI_PREQUEST(request, count),
                             mg_mpich_public_type(MPIDI_PREQUEST(request, datatype)),
                             MPIDI_PREQUEST(request, rank),
                             MPIDI_PREQUEST(request, tag),
                             request->comm->handle,
                             mode == MPIDI_PTYPE_RECV};
    return MPI_SUCCESS;
#else
    (void)found;
    return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                   "only MPICH's ch4 device keeps a request's arguments");
#endif
}

bool mg_join_is_running(void)
{
    return MPIR_Errutil_is_initialized();
}

static void (*at_end)(void);

static int run_at_end(void *unused)
{
    (void)unused;
    __atomic_exchange_n(&at_end, NULL, __ATOMIC_ACQ_REL)();
    return MPI_SUCCESS;
}

/* MPICH calls it at the last MPI_Finalize or MPI_Session_finalize. A later session registers
 * again. */
void mg_join_at_end(void (*function)(void))
{
    if (!__atomic_exchange_n(&at_end, function, __ATOMIC_ACQ_REL))
        MPIR_Add_finalize(run_at_end, NULL, MPIR_FINALIZE_CALLBACK_MAX_PRIO);
}
