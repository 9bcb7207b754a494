/* Reads a queue's settings from the environment, and then from the info object that overrides
 * it. */
#pragma once

#include <stdio.h>

#include "util/error.h"

enum mg_transport_choice { MG_TRANSPORT_AUTO, MG_TRANSPORT_DWQ, MG_TRANSPORT_PROXY };
enum mg_wait_choice { MG_WAIT_AUTO, MG_WAIT_SPIN, MG_WAIT_STREAM };
enum mg_switch_choice { MG_AUTO, MG_OFF, MG_ON };

enum { MG_TEXT_BYTES = 256 };

typedef struct mg_settings {
    int transport, log, wait, ipc, push_only;
    int check, stats, wrap, unmappable, unreachable, simulated_link;
    int blocks, threads; /* 0 leaves them to the back end */
    int max_peers, max_mappings, slots, hmem, ordered, zero_copy;
    int max_lent;          /* MiB */
    int copy_engine;       /* bytes; 0 is never */
    double timeout, stall; /* seconds */
    char provider[MG_TEXT_BYTES], nic[MG_TEXT_BYTES], libfabric[MG_TEXT_BYTES]; /* empty is auto */
    char name[MG_TEXT_BYTES];
} mg_settings;

int mg_settings_read(MPI_Info info, mg_settings *settings);
/* Warns of info keys that look like misspelt settings. The first call checks the environment
 * too. */
void mg_settings_check_spelling(MPI_Info info);

/* Prints each variable with its value and meaning. */
void mg_settings_print(FILE *to);
