#include "core/collective/errands.h"

#include <stdlib.h>

#include "core/enqueue.h"

static void append(mg_errands *errands, mg_message_spec spec)
{
    if (errands->status != MPI_SUCCESS)
        return;
    if (errands->count == errands->room) {
        const int room = 2 * errands->room + 4;
        mg_message_spec *grown = realloc(errands->specs, (size_t)room * sizeof *grown);
        if (!grown) {
            errands->status = MG_NO_MEMORY();
            return;
        }
        errands->specs = grown;
        errands->room = room;
    }
    errands->specs[errands->count++] = spec;
}

/* In the other calls every rank needs something of every other. */
static bool lets_senders_run_ahead(const mg_collective *call)
{
    return !call->pattern->reduces &&
           (call->pattern->varies || call->pattern->from_root || call->pattern->to_root);
}

/* A sender that ran ahead for many calls would fill its receiver's store of unmatched messages,
 * which is the program's. So it also waits for word that the receiver has got this far. */
void mg_errands_add(mg_errands *errands, enum mg_role role, int peer, mg_span span)
{
    const mg_collective *call = errands->call;
    const int tag = mg_collective_tag(call), word_tag = tag - (1 << MG_SIGNATURE_BITS);
    const bool paced = lets_senders_run_ahead(call) && peer != call->rank;
    if (!span.bytes && call->kind != MG_CALL_BARRIER)
        return;
    if (paced && role == MG_RECV)
        append(errands, (mg_message_spec){.role = MG_SEND, .peer = peer, .tag = word_tag});
    append(errands, (mg_message_spec){span, role, peer, tag});
    if (paced && role == MG_SEND)
        append(errands, (mg_message_spec){.role = MG_RECV, .peer = peer, .tag = word_tag});
}

void mg_errands_add_pieces(mg_errands *errands, enum mg_role role, int peer,
                           const mg_pieces *pieces, int index, MPI_Count elements)
{
    mg_span span = {0};
    if (errands->status == MPI_SUCCESS)
        errands->status = mg_pieces_span(pieces, index, elements, &span);
    mg_errands_add(errands, role, peer, span);
}

void mg_errands_copy(mg_errands *errands, mg_span to, mg_span from)
{
    mg_errands_add(errands, MG_SEND, errands->call->rank, from);
    mg_errands_add(errands, MG_RECV, errands->call->rank, to);
}

static int run_as_requests(mg_queue *queue, int count, const mg_message_spec specs[])
{
    mg_request **requests = (mg_request **)calloc((size_t)count, sizeof(mg_request *));
    int status = requests ? MPI_SUCCESS : MG_NO_MEMORY();
    for (int i = 0; status == MPI_SUCCESS && i < count; i++)
        status = mg_request_create(queue, &specs[i], false, &requests[i]);
    if (status == MPI_SUCCESS)
        status = mg_enqueue(queue, count, requests, MG_START | MG_WAIT, NULL);
    for (int i = 0; requests && i < count && requests[i]; i++) {
        requests[i]->active = false;
        mg_request_free(requests[i]);
    }
    free((void *)requests);
    return status;
}

int mg_errands_run(mg_errands *errands)
{
    mg_queue *queue = errands->call->queue;
    const mg_message_spec *specs = errands->specs;
    const int count = errands->count;
    int status = errands->status;
    if (status == MPI_SUCCESS && count)
        status = count == 1 || (count == 2 && specs[0].role == MG_SEND && specs[1].role == MG_RECV)
                     ? mg_enqueue_blocking(queue, count, specs, NULL)
                     : run_as_requests(queue, count, specs);
    free(errands->specs);
    *errands = (mg_errands){.call = errands->call};
    return status;
}
