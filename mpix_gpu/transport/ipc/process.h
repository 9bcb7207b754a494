/* A process of this node, which all queues that have it as a rank share. It has a word in shared
 * memory for each line, on which its thread for that line sleeps. Any thread may call these. */
#pragma once

#include "transport/config.h"

typedef struct mg_process mg_process;

/* `name` is null for the calling process. mg_process_release must follow a success. */
int mg_process_acquire(const mg_region_name *name, mg_process **process);
/* Does nothing to null. */
void mg_process_release(mg_process *process);
const mg_region_name *mg_process_name(const mg_process *process);

/* A sleep ends when a wake has come since `seen` was read. */
uint32_t mg_process_wakeups(const mg_process *process, enum mg_ctrl_line line);
void mg_process_sleep(mg_process *process, enum mg_ctrl_line line, uint32_t seen, uint64_t most_ns);
void mg_process_wake(mg_process *process, enum mg_ctrl_line line);

/* A "no" may be 25 ms old, so that many queues cost no more system calls than one. */
bool mg_process_has_ended(mg_process *process);
