/* Replaces MPI's RMA communication calls.
 * For a window in the pool, MPICH's own call runs with MPI_PROC_NULL as its target, which checks
 * the arguments and gives a completed request. An empty get then checks the target and the
 * epoch. */
#include "mpich/rma/access.h"

extern __typeof__(PMPI_Get) mg_stock_Get;

static int finish(mg_pooled *window, const char *call, MPI_Request *request,
                  const mg_access *access)
{
    if (access->rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    int code = mg_stock_Get(NULL, 0, MPI_BYTE, access->rank, access->displacement, 0, MPI_BYTE,
                            window->handle);
    if (code == MPI_SUCCESS)
        code = mg_pooled_raise(window, call, mg_access_run(window, access));
    if (request)
        mg_pooled_poll(window);
    if (code != MPI_SUCCESS && request)
        PMPI_Wait(request, MPI_STATUS_IGNORE);
    return code;
}

/* `arguments` has RANK for the target. The rest are mg_access's fields after the displacement. */
#define RANK (window ? MPI_PROC_NULL : target_rank)
#define ACCESS(name, parameters, arguments, request, ...)                                          \
    MG_STAND_IN(name)                                                                              \
    int PMPI_##name(MG_LIST parameters)                                                            \
    {                                                                                              \
        mg_pooled *window = mg_pooled_find(win);                                                   \
        const int code = mg_stock_##name(MG_LIST arguments);                                       \
        return !window || code != MPI_SUCCESS                                                      \
                   ? code                                                                          \
                   : finish(window, "MPI_" #name, request,                                         \
                            &(mg_access){target_rank, target_disp, __VA_ARGS__});                  \
    }

/* Defines a call, its request-based form, and the large-count forms of both. */
#define FOUR(name, request_name, parameters, arguments, ...)                                       \
    ACCESS(name, (parameters(int), MPI_Win win), (arguments, win), NULL, __VA_ARGS__)              \
    ACCESS(name##_c, (parameters(MPI_Count), MPI_Win win), (arguments, win), NULL, __VA_ARGS__)    \
    ACCESS(request_name, (parameters(int), MPI_Win win, MPI_Request * request),                    \
           (arguments, win, request), request, __VA_ARGS__)                                        \
    ACCESS(request_name##_c, (parameters(MPI_Count), MPI_Win win, MPI_Request * request),          \
           (arguments, win, request), request, __VA_ARGS__)

/* NOLINTBEGIN(bugprone-macro-parentheses): types */
#define BUFFER_OF(side, Count) void *side##_addr, Count side##_count, MPI_Datatype side##_datatype
#define TARGET_OF(Count)                                                                           \
    int target_rank, MPI_Aint target_disp, Count target_count, MPI_Datatype target_datatype
#define PUT_OF(Count) const BUFFER_OF(origin, Count), TARGET_OF(Count)
#define GET_OF(Count) BUFFER_OF(origin, Count), TARGET_OF(Count)
#define ACCUMULATE_OF(Count) PUT_OF(Count), MPI_Op op
#define GET_ACCUMULATE_OF(Count)                                                                   \
    const BUFFER_OF(origin, Count), BUFFER_OF(result, Count), TARGET_OF(Count), MPI_Op op
/* NOLINTEND(bugprone-macro-parentheses) */

#define ORIGIN origin_addr, origin_count, origin_datatype
#define RESULT result_addr, result_count, result_datatype
#define TARGET target_count, target_datatype
#define PLAIN ORIGIN, RANK, target_disp, TARGET
#define BUFFER(...)                                                                                \
    &(mg_buffer)                                                                                   \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define UNLESS_NO_OP(...) op == MPI_NO_OP ? NULL : BUFFER(__VA_ARGS__)

FOUR(Put, Rput, PUT_OF, PLAIN, TARGET, .source = BUFFER(ORIGIN))
FOUR(Get, Rget, GET_OF, PLAIN, TARGET, .result = BUFFER(ORIGIN))
FOUR(Accumulate, Raccumulate, ACCUMULATE_OF, MG_LIST(PLAIN, op), TARGET, UNLESS_NO_OP(ORIGIN),
     .op = op)
FOUR(Get_accumulate, Rget_accumulate, GET_ACCUMULATE_OF,
     MG_LIST(ORIGIN, RESULT, RANK, target_disp, TARGET, op), TARGET, UNLESS_NO_OP(ORIGIN),
     BUFFER(RESULT), .op = op)

ACCESS(Fetch_and_op,
       (const void *origin_addr, void *result_addr, MPI_Datatype datatype, int target_rank,
        MPI_Aint target_disp, MPI_Op op, MPI_Win win),
       (origin_addr, result_addr, datatype, RANK, target_disp, op, win), NULL, 1, datatype,
       UNLESS_NO_OP(origin_addr, 1, datatype), BUFFER(result_addr, 1, datatype), .op = op)
ACCESS(Compare_and_swap,
       (const void *origin_addr, const void *compare_addr, void *result_addr, MPI_Datatype datatype,
        int target_rank, MPI_Aint target_disp, MPI_Win win),
       (origin_addr, compare_addr, result_addr, datatype, RANK, target_disp, win), NULL, 1,
       datatype, BUFFER(origin_addr, 1, datatype), BUFFER(result_addr, 1, datatype), MPI_REPLACE,
       BUFFER(compare_addr, 1, datatype))
