/* The two sides' steps of a transfer. rendezvous.c carries their messages. */
#include "mpich/gpu/transfer.h"

enum { SMALLEST_PART_BYTES = 256 << 10, LARGEST_PART_BYTES = 16 << 20 };

static int stage_part(mg_copier *copier, mg_plain_transfer *self, uint64_t offset)
{
    mg_part_offer *part = &self->part;
    part->offset = offset;
    part->bytes = mg_min(self->span.bytes - offset, part->loan.staged_bytes);
    return mg_copier_copy(copier, mg_contiguous_side(part->loan.address, part->bytes, true),
                          (mg_copy_side){self->span, offset, false}, part->bytes);
}

static int begin(mg_plain_transfer *self, bool *has_offer)
{
    const mg_span *span = &self->span;
    mg_part_offer *part = &self->part;
    const bool is_first = !part->bytes;
    mg_copier *copier;
    if (part->loan.staged_bytes)
        return MPI_SUCCESS;
    MG_TRY(mg_copier_for_span(span, &copier));
    if (!copier)
        return MPI_SUCCESS;
    part->bytes = span->bytes;
    *has_offer = is_first && !span->layout_table &&
                 mg_lend_buffer(copier, span->start, span->bytes, &part->loan);
    if (*has_offer)
        return MPI_SUCCESS;
    *has_offer = mg_lend_staging(copier, mg_min(span->bytes, SMALLEST_PART_BYTES),
                                 mg_min(span->bytes, LARGEST_PART_BYTES), &part->loan);
    return *has_offer ? stage_part(copier, self, 0) : MPI_SUCCESS;
}

int mg_plain_transfer_begin(mg_plain_transfer *transfer, bool *has_offer)
{
    *has_offer = false;
    mg_copiers_lock();
    const int status = begin(transfer, has_offer);
    mg_copiers_unlock();
    return status;
}

int mg_plain_transfer_continue(mg_plain_transfer *transfer, bool *has_offer)
{
    const uint64_t offset = transfer->part.offset + transfer->part.bytes;
    *has_offer = offset < transfer->span.bytes;
    if (!*has_offer)
        return MPI_SUCCESS;
    mg_copier *copier;
    mg_copiers_lock();
    int status = mg_copier_for_span(&transfer->span, &copier);
    MG_THEN(status, stage_part(copier, transfer, offset));
    mg_copiers_unlock();
    return status;
}

void mg_plain_transfer_end(mg_plain_transfer *transfer)
{
    mg_copiers_lock();
    mg_loan_end(&transfer->part.loan);
    mg_copiers_unlock();
}

static int take(const mg_part_offer *part, int lender, const mg_span *to, bool *is_taken)
{
    mg_copier *copier;
    mg_mapping *mapping = NULL;
    char *address;
    MG_TRY(mg_copier_for_span(to, &copier));
    *is_taken = copier && mg_borrow(copier, lender, &part->loan, &mapping, &address);
    if (!*is_taken)
        return MPI_SUCCESS;
    const uint64_t bytes = mg_min(part->bytes, to->bytes - part->offset);
    const int status = mg_copier_copy(copier, (mg_copy_side){*to, part->offset, false},
                                      mg_contiguous_side(address, bytes, true), bytes);
    mg_borrow_end(copier, &mapping);
    return status;
}

int mg_plain_transfer_take(const mg_part_offer *part, int lender, const mg_span *to, bool *is_taken)
{
    *is_taken = true;
    if (part->offset >= to->bytes)
        return MPI_SUCCESS;
    mg_copiers_lock();
    const int status = take(part, lender, to, is_taken);
    mg_copiers_unlock();
    return status;
}
