/* User-defined operations. Only MPI can call one, and only the calling thread may call MPI. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "core/coll/algorithms.h"
#include "core/context/host_wait.h"
#include "core/datatype/decode.h"

enum { BATCH_BYTES = 1 << 20 };

/* For an address in one of the workspaces, as the stream has it. */
static char *on_host(const mg_collective *call, const char *address)
{
    const mg_piece *piece = call->workspaces;
    piece += (uintptr_t)address - (uintptr_t)piece->address >= piece->bytes;
    return piece->host + (address - piece->address);
}

/* MPICH 4.0's MPI_Pack drops bytes of a contiguous datatype once a program has made some hundreds.
 */
static int pack(const mg_collective *call, const char *from, int count, char *to)
{
    mg_span span;
    MG_TRY(mg_datatype_span(from, count, call->in.type, &span));
    if (span.layout_table)
        return MPI_Pack(from, count, call->in.type, to, (int)span.bytes, &(int){0},
                        call->context->comm);
    memcpy(to, span.start, span.bytes);
    return MPI_SUCCESS;
}

/* The workspaces hold packed elements, and the operation wants them as the datatype lays them out.
 */
static int apply(const mg_collective *call, const mg_combination *job, uint64_t offset, int count,
                 char *const laid_out[2])
{
    const int bytes = count * (int)call->element_bytes;
    MPI_Datatype type = call->in.type;
    MPI_Comm comm = call->context->comm;
    int positions[2] = {0};
    if (MPI_Unpack(on_host(call, job->in[0]) + offset, bytes, &positions[0], laid_out[0], count,
                   type, comm) ||
        MPI_Unpack(on_host(call, job->in[1]) + offset, bytes, &positions[1], laid_out[1], count,
                   type, comm) ||
        MPI_Reduce_local(laid_out[0], laid_out[1], count, type, call->op) ||
        pack(call, laid_out[1], count, on_host(call, job->out[0]) + offset))
        return MG_FAIL(MPI_ERR_OP, "MPI cannot apply the operation to the datatype");
    return MPI_SUCCESS;
}

int mg_collective_apply(const mg_collective *call, const mg_combination *job)
{
    const int64_t extent = mg_type_extent(call->in.type);
    const uint64_t element = call->element_bytes;
    const uint64_t batch =
        extent > 0 ? mg_max(1, BATCH_BYTES / mg_max((uint64_t)extent, element)) : 1;
    MPI_Count low, reach;
    if (element > INT_MAX)
        return MG_FAIL(MPI_ERR_TYPE, "a user-defined operation takes elements of up to 2 GiB");
    MPI_Type_get_true_extent_x(call->in.type, &low, &reach);
    const uint64_t room = mg_round_up((batch - 1) * (uint64_t)extent + (uint64_t)reach + 16, 16);
    char *memory = calloc(2, room);
    if (!memory)
        return MG_NO_MEMORY();
    const uintptr_t origin = (uintptr_t)memory - ((uint64_t)low & ~UINT64_C(15));
    char *const laid_out[2] = {mg_pointer(origin), mg_pointer(origin + room)};
    int status = mg_host_await_stream(call->context);
    MG_THEN(status, mg_health_report(call->context));
    for (uint64_t at = 0; status == MPI_SUCCESS && at < job->bytes; at += batch * element)
        status = apply(call, job, at, (int)mg_min(batch, (job->bytes - at) / element), laid_out);
    free(memory);
    return status;
}
