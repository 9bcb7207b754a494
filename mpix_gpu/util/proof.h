/* Where the self-test records that a machine's network keeps the order of writes. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* Gives the file for the hardware and software that have this key. False if the user has no home.
 */
bool mg_proof_path(uint64_t key, char path[PATH_MAX]);
