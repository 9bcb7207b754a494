#include "core/collective/errands.h"

#include <stdlib.h>

#include "core/enqueue.h"

void mg_errands_add(mg_errands *errands, enum mg_role role, int peer, mg_span span)
{
    if (errands->status != MPI_SUCCESS || (!span.bytes && errands->call->kind != MG_CALL_BARRIER))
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
    errands->specs[errands->count++] =
        (mg_message_spec){span, role, peer, mg_collective_tag(errands->call)};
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
