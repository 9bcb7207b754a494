/* NCCL as a peer of the benchmarks. It is found at run time, so the build does not need it. */
#ifndef BENCH_NCCL_CALLS_H
#define BENCH_NCCL_CALLS_H

#include "harness/harness.h"

/* Collective, over MPI_COMM_WORLD, whose ranks NCCL gets. The calls below go into this stream.
 * Returns why NCCL cannot be used, or null; either all ranks get a reason or none does. */
const char *nccl_open(const harness *stream);
/* It does nothing if NCCL is not open. */
void nccl_close(void);

/* A failure ends the job. */
void nccl_group_start(void);
void nccl_group_end(void);
void nccl_send(const char *buffer, size_t bytes, int peer);
void nccl_recv(char *buffer, size_t bytes, int peer);
/* Of doubles, with MPI_SUM or MPI_MAX. */
void nccl_allreduce(const char *in, char *out, size_t bytes, MPI_Op op);
/* Of MPI_FLOAT or MPIX_GPU_BFLOAT16. */
void nccl_sum(const char *in, char *out, size_t count, MPI_Datatype type);
void nccl_bcast(char *buffer, size_t bytes, int root);
void nccl_allgather(const char *in, char *out, size_t piece);
/* One group of sends and receives. */
void nccl_alltoall(const char *in, char *out, size_t piece);

#endif
