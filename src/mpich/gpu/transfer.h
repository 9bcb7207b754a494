/* Moves a large plain message from device memory to another process of the node, once MPICH has
 * matched it. The sender lends its buffer, or packs one part after the other into its staging
 * buffer. The receiver copies from there. These functions take the copiers' lock. */
#pragma once

#include "mpich/gpu/lending.h"

/* It is sent as plain bytes. */
typedef struct mg_part_offer {
    mg_loan loan;
    uint64_t offset, bytes;
} mg_part_offer;

typedef struct mg_plain_transfer {
    mg_span span;
    mg_part_offer part; /* all zero at first */
} mg_plain_transfer;

/* Makes the first offer, or another after a refusal. `*has_offer` is false if there is no way left,
 * and MPICH must move the message. */
int mg_plain_transfer_begin(mg_plain_transfer *transfer, bool *has_offer);
/* The receiver has taken the part. `*has_offer` is false if that was the last. */
int mg_plain_transfer_continue(mg_plain_transfer *transfer, bool *has_offer);
void mg_plain_transfer_end(mg_plain_transfer *transfer);

/* Copies the part, or as much of it as lies within `to`. The receiver refuses a part that it cannot
 * map, and any if it does not use a GPU. */
int mg_plain_transfer_take(const mg_part_offer *part, int lender, const mg_span *to,
                           bool *is_taken);
