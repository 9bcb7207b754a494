/* Tries the link to each peer's GPU. A mapping may succeed and yet carry nothing, as where ACS or
 * an IOMMU sends writes between two PCIe devices astray. The first message would then wait for
 * ever.
 *
 * Each rank sets a word for each peer in its arena, and the peer clears that word over the link.
 * All ranks must have finished a step before any takes the next. */
#pragma once

#include "transport/ipc/arena.h"

/* After this rank's arena is created. */
int mg_link_test_prepare(const mg_ipc *node);
/* After the arenas are imported. */
int mg_link_test_write(const mg_ipc *node);
/* Refuses IPC with each peer whose write has not come, and then fails. */
int mg_link_test_check(const mg_ipc *node);
