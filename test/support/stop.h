/* CPU-free: with all work enqueued behind a gate, every rank is stopped. A child of rank 0 opens
 * the gate, sees the streams finish, and only then lets the ranks go on. */
#ifndef TEST_STOP_H
#define TEST_STOP_H

/* Collective, and only on a GPU. */
void run_while_stopped(void (*enqueue)(void *), void *context);

#endif
