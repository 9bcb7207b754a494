/* Finds out in which call of the GPU's driver a thread of the program is, from its stack. */
#pragma once

#include <sys/types.h>

typedef struct mg_driver_call {
    char name[40]; /* such as cuMemFree_v2; empty for none */
} mg_driver_call;

/* It sends the thread a SIGURG, at most once a second. It does not if the program handles that
 * signal, or if the thread is in a system call that a signal would cut short. */
mg_driver_call mg_driver_call_of(pid_t thread);
