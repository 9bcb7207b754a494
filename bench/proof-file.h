/* Keeps the self-test's proof that the network keeps the order of writes. */
#ifndef BENCH_PROOF_FILE_H
#define BENCH_PROOF_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Writes the proof for a queue's `order_key`, or else removes it. It says what it has done. */
void proof_file_update(uint64_t key, bool is_proved, uint64_t rounds, char *said, size_t room);

#endif
