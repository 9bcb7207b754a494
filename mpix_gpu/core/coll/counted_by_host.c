/* Reads the counts of a counted exchange on the host, and runs it as an alltoallv. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/coll/collective.h"
#include "core/coll/counted.h"
#include "core/coll/round.h"
#include "core/context/host_wait.h"

/* The counts and the displacements of one side. */
typedef struct side {
    MPI_Count *counts;
    MPI_Aint *displacements;
    uint64_t total;
} side;

static int read_counts(const mg_collective *call, const MPI_Count *counts, side *self)
{
    const uint64_t bytes = (uint64_t)call->size * sizeof *counts;
    self->counts = calloc((size_t)call->size, sizeof *self->counts);
    self->displacements = calloc((size_t)call->size, sizeof *self->displacements);
    if (!self->counts || !self->displacements)
        return MG_NO_MEMORY();
    const int status =
        mg_round_of_copy(call, (mg_span){.start = (char *)self->counts, .bytes = bytes},
                         (mg_span){.start = (char *)counts, .bytes = bytes});
    MG_TRY(mg_host_await_stream(call->context));
    for (int rank = 0; rank < call->size; rank++) {
        self->displacements[rank] = (MPI_Aint)self->total;
        self->total = mg_min(self->total + mg_min((uint64_t)self->counts[rank], MG_LAYOUT_REACH),
                             MG_LAYOUT_REACH);
    }
    return status == MPI_SUCCESS ? mg_health_report(call->context) : status;
}

static int check_sends(const mg_collective *call, const side *sends, MPI_Count capacity)
{
    char cause[MG_MESSAGE_BYTES];
    mg_wait_record record = {.tag = (uint64_t)(MG_COLLECTIVE_TAG - MG_CALL_ALLTOALLV_COUNTED),
                             .length = sends->total,
                             .capacity = (uint64_t)capacity};
    if (record.length <= record.capacity)
        return MPI_SUCCESS;
    for (int rank = call->size; rank--;)
        if (sends->counts[rank] < 0) {
            record.length = (uint64_t)sends->counts[rank];
            record.number = (uint64_t)rank;
        }
    mg_describe_bad_counts(&record, cause);
    mg_health_fail_as(call->context, MPI_ERR_COUNT, cause);
    return mg_health_report(call->context);
}

/* The sender of an impossible count has failed, so this rank does too. */
static int check_receives(const mg_collective *call, const side *receives, uint64_t element_bytes)
{
    char cause[MG_MESSAGE_BYTES];
    int worst = 0;
    if (receives->total < MG_LAYOUT_REACH / element_bytes)
        return MPI_SUCCESS;
    for (int rank = 0; rank < call->size; rank++)
        worst = (uint64_t)receives->counts[rank] > (uint64_t)receives->counts[worst] ? rank : worst;
    snprintf(cause, sizeof cause, "the send counts of rank %d are invalid", worst);
    mg_health_fail_as(call->context, MPI_ERR_OTHER, cause);
    return mg_health_report(call->context);
}

static mg_pieces pieces_of(const void *base, MPI_Datatype type, const side *self)
{
    return (mg_pieces){base,
                       type,
                       .varies = true,
                       .large_counts = true,
                       .large_displacements = true,
                       .counts = self->counts,
                       .displacements = self->displacements};
}

/* Too much data goes into a workspace, and the buffer gets as much of that as it has room for. */
static int exchange_and_truncate(mg_collective *holder, const mg_counted_call *given,
                                 uint64_t element_bytes, mg_collective *exchange, side *receives)
{
    const mg_counted_side *target = &given->sides[1];
    mg_span all, out;
    MG_TRY(check_receives(holder, receives, element_bytes));
    for (int rank = 0; rank < holder->size; rank++) {
        receives->counts[rank] *= (MPI_Count)element_bytes;
        receives->displacements[rank] *= (MPI_Aint)element_bytes;
    }
    MG_TRY(mg_datatype_span(target->buffer, target->capacity, given->type, &out));
    MG_TRY(mg_collective_workspace(holder, receives->total * element_bytes, &all));
    exchange->out = pieces_of(all.start, MPI_BYTE, receives);
    MG_TRY(mg_collective_run(holder->colls, exchange));
    return mg_round_of_copy(holder, out, mg_span_part(all, 0, out.bytes));
}

int mg_counted_run_by_host(const mg_collective *counts, const mg_counted_call *given,
                           uint64_t element_bytes)
{
    mg_collective holder = *counts;
    side sends = {0}, receives = {0};
    int status = read_counts(counts, given->sides[0].counts, &sends);
    MG_THEN(status, read_counts(counts, given->sides[1].counts, &receives));
    MG_THEN(status, check_sends(counts, &sends, given->sides[0].capacity));
    mg_collective exchange = {MG_CALL_ALLTOALLV,
                              pieces_of(given->sides[0].buffer, given->type, &sends),
                              .out = pieces_of(given->sides[1].buffer, given->type, &receives)};
    const bool truncates = element_bytes && receives.total > (uint64_t)given->sides[1].capacity;
    MG_THEN(status, truncates
                        ? exchange_and_truncate(&holder, given, element_bytes, &exchange, &receives)
                        : mg_collective_run(counts->colls, &exchange));
    mg_collective_give_workspaces(&holder);
    free(sends.counts);
    free(sends.displacements);
    free(receives.counts);
    free(receives.displacements);
    MG_TRY(mg_health_check_launches(counts->context, status));
    return truncates ? MG_FAIL(MPI_ERR_TRUNCATE,
                               "the ranks have sent %" PRIu64
                               " elements, but recvcapacity is %lld, so they were truncated",
                               receives.total, (long long)given->sides[1].capacity)
                     : MPI_SUCCESS;
}
