#include "core/loans.h"

#include "core/allocation.h"
#include "core/operand.h"
#include "util/log.h"

static uint64_t take_fingerprint(const mg_queue *queue, const char *address)
{
    mg_remote remote;
    return mg_allocation_find(queue, address, 1, &remote)
               ? ~remote.region.id
               : queue->device->ops->identify(queue->device, address);
}

/* A letter names its loan by the place, in `tag`. One that is lost only leaves the calls staged. */
static void tell_team(mg_queue *queue, enum mg_memo_kind kind, const mg_loan *loan,
                      const mg_remote *remote)
{
    const mg_terms *terms = &queue->peers.terms;
    const mg_side side = {
        .id = loan->id, .tag = (int32_t)(loan - queue->matcher.loans.lent), .buffer = *remote};
    for (int member = 0; member < terms->near_count; member++)
        if (terms->near[member] != terms->rank)
            mg_memo_send(&queue->peers, terms->near[member], kind, 0, &side);
    mg_mail_wake(queue->peers.node.mail, MG_LINE_SERVICE);
}

/* No peer reads a freed buffer, since its owner's stream has waited for them. After a failure it
 * has not. */
void mg_loans_review(mg_queue *queue)
{
    mg_loan *lent = queue->matcher.loans.lent;
    for (mg_loan *loan = lent; loan < lent + MG_MOST_LOANS; loan++) {
        if (!loan->id || take_fingerprint(queue, loan->start) == loan->fingerprint ||
            mg_health_failure(queue))
            continue;
        pthread_mutex_lock(&queue->matcher.lock);
        tell_team(queue, MG_LOAN_RECALL, loan, &(mg_remote){0});
        *loan = (mg_loan){0};
        pthread_mutex_unlock(&queue->matcher.lock);
    }
}

static void note_first_use(mg_queue *queue, const char *address, uint64_t fingerprint)
{
    mg_loans *loans = &queue->matcher.loans;
    mg_loans_review(queue);
    for (int tries = 0; tries < MG_MOST_LOANS; tries++) {
        mg_loan *loan = &loans->lent[loans->turn++ % MG_MOST_LOANS];
        if (!loan->id) {
            loan->start = address;
            loan->fingerprint = fingerprint;
            return;
        }
    }
}

/* The peers' mappings hold memory that the program has freed, until the loan is recalled. */
static bool is_within_limit(const mg_queue *queue, uint64_t bytes)
{
    for (int place = 0; place < MG_MOST_LOANS; place++)
        bytes += queue->matcher.loans.lent[place].bytes;
    return bytes <= (uint64_t)queue->settings.max_lent << 20;
}

static void offer(mg_queue *queue, mg_loan *loan, const mg_operand *buffer)
{
    mg_remote remote;
    if (!mg_buffer_name(queue, buffer->view.base, buffer->span.bytes, buffer->reach, &remote))
        return;
    /* Its export would keep it from ever being freed. */
    if (remote.region.by_descriptor)
        queue->device->ops->unexport(queue->device, &remote.region);
    if (remote.region.by_descriptor || !mg_node_can_share(&queue->peers.node, &remote.region) ||
        !is_within_limit(queue, remote.region.bytes))
        return;
    pthread_mutex_lock(&queue->matcher.lock);
    loan->start = loan->addresses[queue->peers.node.rank] = buffer->view.base - remote.offset;
    loan->bytes = remote.region.bytes;
    loan->answers = 1;
    loan->id = ++queue->matcher.last_id;
    remote.offset = 0;
    tell_team(queue, MG_LOAN_OFFER, loan, &remote);
    pthread_mutex_unlock(&queue->matcher.lock);
}

void mg_loans_use(mg_queue *queue, const mg_operand *buffer, const char *addresses[])
{
    const char *address = buffer->view.base;
    const uint64_t fingerprint = take_fingerprint(queue, address);
    const uint32_t members = (uint32_t)queue->peers.node.size;
    mg_loan *loan = queue->matcher.loans.lent, *end = loan + MG_MOST_LOANS;
    while (loan < end && !(loan->start && loan->fingerprint == fingerprint))
        loan++;
    if (loan == end) {
        note_first_use(queue, address, fingerprint);
        return;
    }
    if (!loan->id)
        offer(queue, loan, buffer);
    if (loan->answers < members ||
        (uint64_t)(address - loan->start) + buffer->span.bytes > loan->bytes)
        return;
    for (uint32_t member = 0; member < members; member++)
        addresses[member] = loan->addresses[member] + (address - loan->start);
}

/* Returns whether it is mapped now. The stream reads it only after the lender has heard so, and the
 * lender recalls it only after the stream has said that it has read. .ci/tsan.supp names this. */
static bool map_borrowed(mg_node *node, int member, enum mg_memo_kind kind, mg_side *side,
                         mg_mapping **mapping)
{
    if (kind == MG_LOAN_RECALL) {
        mg_mapping_release(&node->mappings, mapping);
        return false;
    }
    if (mg_node_map(node, member, &side->buffer, true, mapping, &side->buffer_address) ==
        MPI_SUCCESS)
        return true;
    mg_log(MG_LOG_INFO, "a collective's buffer goes through staging: %s", mg_message());
    return false;
}

/* A GPU's process unmaps a recalled buffer only when its host next waits for idle queues, and until
 * then the lender's freed memory stays taken. So that counts towards the limit too. */
static bool may_borrow(const mg_loans *loans, const mg_node *node, int member, uint64_t bytes)
{
    const uint64_t put_off = node->device->ops->count_put_off(node->device).bytes;
    for (int place = 0; place < MG_MOST_LOANS; place++)
        bytes += loans->borrowed[member][place] ? loans->borrowed_bytes[member][place] : 0;
    return !put_off || put_off + bytes <= node->mappings.most_put_off_bytes;
}

int mg_loans_hear(mg_loans *loans, mg_peers *peers, int rank, const mg_memo *memo)
{
    const int member = mg_terms_find_near(&peers->terms, rank);
    mg_side side = memo->side;
    mg_loan *loan = &loans->lent[side.tag];
    if (memo->kind == MG_LOAN_OFFER) {
        if (!may_borrow(loans, &peers->node, member, side.buffer.region.bytes))
            return MPI_SUCCESS;
        loans->borrowed_bytes[member][side.tag] = side.buffer.region.bytes;
    }
    if (memo->kind != MG_LOAN_ANSWER)
        return map_borrowed(&peers->node, member, memo->kind, &side,
                            &loans->borrowed[member][side.tag])
                   ? mg_memo_send(peers, rank, MG_LOAN_ANSWER, 0, &side)
                   : MPI_SUCCESS;
    if (loan->id == side.id) {
        loan->addresses[member] = side.buffer_address;
        if (++loan->answers == (uint32_t)peers->node.size)
            mg_log(MG_LOG_DEBUG, "collectives read the buffer at %p in place",
                   (const void *)loan->start);
    }
    return MPI_SUCCESS;
}

void mg_loans_destroy(mg_loans *loans, mg_node *node)
{
    for (int member = 0; member < MG_MOST_BORROWERS; member++)
        for (int place = 0; place < MG_MOST_LOANS; place++)
            mg_mapping_release(&node->mappings, &loans->borrowed[member][place]);
}
