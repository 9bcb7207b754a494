/* MPICH matches a large message, and the receiver sends a CTS. If the send buffer is device memory,
 * the sender then offers the message's parts (transfer.h), and the receiver answers each. If it
 * refuses them, MPICH gets its CTS after all. So matching, probes and cancels stay MPICH's. */
#include "mpich/versions.h"

#include "mpich/gpu/rendezvous.h"
#include "mpich/gpu/transfer.h"
#include "mpich/gpu/types.h"
#include "mpich/insides.h"

typedef struct sending {
    MPIDIG_send_cts_msg_t cts;
    mg_plain_transfer transfer;
} sending;

typedef struct offer_msg {
    mg_part_offer part;
    sending *sender;
    MPIR_Request *receive;
    int rank, process; /* the sender's, in the communicator and on the node */
    bool is_last;
} offer_msg;

typedef struct answer_msg {
    sending *sender;
    bool is_taken;
} answer_msg;

enum { OFFER_HANDLER = MPIDI_AM_HANDLERS_MAX - 2, ANSWER_HANDLER };

static MPIDIG_am_target_msg_cb mpich_on_cts;

static int send_header(MPIR_Request *request, int rank, int handler, const void *header,
                       size_t bytes)
{
    int code = MPI_SUCCESS;
    CH4_CALL(am_send_hdr_reply(request->comm, rank, handler, header, (MPI_Aint)bytes,
                               MPIDIG_REQUEST(request, req->local_vci),
                               MPIDIG_REQUEST(request, req->remote_vci)),
             true, code);
    return code;
}

static int span_of(MPIR_Request *request, uint64_t bytes, mg_span *span)
{
    return mg_typed_span(MPIDIG_REQUEST(request, buffer), MPIDIG_REQUEST(request, count),
                         MPIDIG_REQUEST(request, datatype), bytes, span);
}

static int offer(sending *self)
{
    MPIR_Request *send = self->cts.sreq_ptr;
    const mg_part_offer *part = &self->transfer.part;
    const offer_msg msg = {*part,
                           self,
                           self->cts.rreq_ptr,
                           send->comm->rank,
                           MPIR_Process.local_rank,
                           part->offset + part->bytes == self->transfer.span.bytes};
    return send_header(send, MPIDIG_REQUEST(send, u.send.dest), OFFER_HANDLER, &msg, sizeof msg);
}

static int end_sending(sending *self, bool is_done, uint32_t attr)
{
    MPIDIG_send_cts_msg_t cts = self->cts;
    MPIR_Request *none;
    mg_plain_transfer_end(&self->transfer);
    free(self);
    return is_done ? MPIDIG_global.origin_cbs[MPIDIG_SEND_DATA](cts.sreq_ptr)
                   : mpich_on_cts(&cts, NULL, 0, attr, &none);
}

static int offer_anew(sending *self, uint32_t attr)
{
    bool has_offer;
    mg_mpich_require(mg_plain_transfer_begin(&self->transfer, &has_offer));
    return has_offer ? offer(self) : end_sending(self, false, attr);
}

/* The transport goes on with a request that a handler gives it. */
static void give_no_request(uint32_t attr, MPIR_Request **request)
{
    if (attr & MPIDIG_AM_ATTR__IS_ASYNC)
        *request = NULL;
}

static int on_cts(void *header, void *data, MPI_Aint bytes, uint32_t attr, MPIR_Request **request)
{
    const MPIDIG_send_cts_msg_t *cts = header;
    MPIR_Request *send = cts->sreq_ptr;
    sending *self = NULL;
    if (attr & MPIDIG_AM_ATTR__IS_LOCAL &&
        mg_typed_is_on_device(MPIDIG_REQUEST(send, buffer), MPIDIG_REQUEST(send, count),
                              MPIDIG_REQUEST(send, datatype)))
        self = calloc(1, sizeof *self);
    if (!self)
        return mpich_on_cts(header, data, bytes, attr, request);
    give_no_request(attr, request);
    self->cts = *cts;
    mg_mpich_require(span_of(send, UINT64_MAX, &self->transfer.span));
    return self->transfer.span.bytes ? offer_anew(self, attr) : end_sending(self, false, attr);
}

/* A receive that fails takes the message all the same, so that its sender goes on. */
static int on_offer(void *header, void *data, MPI_Aint bytes, uint32_t attr, MPIR_Request **request)
{
    offer_msg msg;
    mg_span span;
    memcpy(&msg, header, sizeof msg);
    answer_msg answer = {msg.sender, true};
    MPIR_Request *receive = msg.receive;
    const uint64_t end = msg.part.offset + msg.part.bytes;
    give_no_request(attr, request);
    int status = span_of(receive, end, &span);
    MG_THEN(status, mg_plain_transfer_take(&msg.part,
                                           msg.process == MPIR_Process.local_rank ? MG_OWN_LOAN
                                                                                  : msg.process,
                                           &span, &answer.is_taken));
    if (status != MPI_SUCCESS && receive->status.MPI_ERROR == MPI_SUCCESS)
        receive->status.MPI_ERROR = mg_mpich_error(status, __func__);
    const int code = send_header(receive, msg.rank, ANSWER_HANDLER, &answer, sizeof answer);
    if (code != MPI_SUCCESS || !answer.is_taken || !msg.is_last)
        return code;
    MPIR_STATUS_SET_COUNT(receive->status, mg_min(end, span.bytes));
    return MPIDIG_REQUEST(receive, req->target_cmpl_cb)(receive);
}

static int on_answer(void *header, void *data, MPI_Aint bytes, uint32_t attr,
                     MPIR_Request **request)
{
    answer_msg answer;
    bool has_offer;
    memcpy(&answer, header, sizeof answer);
    give_no_request(attr, request);
    if (!answer.is_taken)
        return offer_anew(answer.sender, attr);
    mg_mpich_require(mg_plain_transfer_continue(&answer.sender->transfer, &has_offer));
    return has_offer ? offer(answer.sender) : end_sending(answer.sender, true, attr);
}

void mg_rendezvous_start(void)
{
    mpich_on_cts = MPIDIG_global.target_msg_cbs[MPIDIG_SEND_CTS];
    MPIDIG_global.target_msg_cbs[MPIDIG_SEND_CTS] = on_cts;
    MPIDIG_am_reg_cb(OFFER_HANDLER, NULL, on_offer);
    MPIDIG_am_reg_cb(ANSWER_HANDLER, NULL, on_answer);
}
