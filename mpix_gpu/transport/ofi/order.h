/* Decides whether a flag may leave right behind its data, with no round trip between them. */
#pragma once

#include "transport/ofi/nic/nic.h"

/* A hash of the hardware and software that the order depends on. It names the self-test's proof. */
uint64_t mg_order_key(const mg_nic *nic, const mg_identity *device, const mg_config *config);
/* This rank's vote. Only rank 0 looks for the proof, to spare the file system. */
bool mg_order_is_allowed(const mg_nic *nic, const mg_settings *settings, int rank, uint64_t key);
