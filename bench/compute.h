/* Work that only computes, outside the queue's stream. On a GPU it is a kernel that fills the card.
 */
#ifndef BENCH_COMPUTE_H
#define BENCH_COMPUTE_H

#ifdef __cplusplus
extern "C" {
#endif

typedef struct compute {
    void *stream; /* null on the host, where the calling thread computes */
    int blocks, shared_bytes;
} compute;

/* `kind` is the queue's. A failure ends the job. */
compute compute_open(int kind);
/* It returns when the work is done. */
void compute_run(const compute *self, int repeats);
void compute_close(const compute *self);

/* The same on a GPU. They return the runtime's error. */
int compute_gpu_open(compute *self);
int compute_gpu_run(const compute *self, int repeats);
int compute_gpu_close(const compute *self);

#ifdef __cplusplus
}
#endif

#endif
