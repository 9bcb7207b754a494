/* The operations of transport.h on persistent pairs within a node. */
#pragma once

#include "transport/ipc/arena.h"

int mg_ipc_pair_open(mg_transport *self, mg_step *step, mg_side *mine, const mg_side *sender,
                     mg_pair_end **end);
int mg_ipc_pair_join(mg_pair_end *end, mg_step *step, const mg_side *theirs);
void mg_ipc_pair_release_buffer(mg_pair_end *end);
void mg_ipc_pair_close(mg_pair_end *end);
