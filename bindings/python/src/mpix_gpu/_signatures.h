/* The table of the library's calls. _calls.c explains the signatures, and expands each entry in a
 * function that has the converted arguments in `a`, and the buffers in `m`. */
#ifndef MPIX_GPU_SIGNATURES_H
#define MPIX_GPU_SIGNATURES_H

#define P(k) a[k].p
#define I(k) a[k].i
#define MESSAGE(k) m[k].address, m[k].count, m[k].datatype
#define PIECES(k) m[k].address, m[k].counts, m[k].displacements, m[k].datatype
#define TYPED(k) m[k].address, m[k].counts, m[k].displacements, m[k].datatypes
#define OPERANDS m[0].address, m[1].address, m[0].count, m[0].datatype
#define COUNTED(k) m[k].address, m[(k) + 1].address, m[k].count
#define INFO taken.next[-1].info
#define QUEUE taken.state->queue
#define STATUS taken.room
#define HANDLE ((void *)&out.handle)
#define FLAG (&out.flag)

/* Gives the entries of a collective's three forms. `c` is _c for large counts, or else empty. */
/* clang-format off */
#define FORMS(X, name, nonblocking, c, letters, ...)                                               \
    X(name, "+" letters, MPIX_Gpu##name##c(__VA_ARGS__))                                           \
    X(nonblocking, "+k" letters, MPIX_Gpu##nonblocking##c(__VA_ARGS__, HANDLE))                    \
    X(name##_init, "K" letters "I", MPIX_Gpu##name##_init##c(__VA_ARGS__, INFO, HANDLE))

/* Each entry has the name, the signature and the call. A call with HANDLE or FLAG returns it. */
#define CALLS(X)                                                                                   \
    X(Queue_create, "CipI", MPIX_GpuQueue_create(a[0].comm, I(1), P(2), a[3].info, HANDLE))        \
    X(Queue_free, "p", MPIX_GpuQueue_free(P(0)))                                                   \
    X(Queue_call, "=F", MPIX_GpuQueue_call(QUEUE, mg_python_run_in_stream, P(0)))                  \
    X(Queue_connect, "ip", MPIX_GpuQueue_connect(QUEUE, I(0), P(1)))                               \
    X(Queue_get_info, "i", get_info(QUEUE, I(0), FLAG))                                            \
    X(Queue_mark, "", MPIX_GpuQueue_mark(QUEUE))                                                   \
    X(Queue_await_stream, "p", MPIX_GpuQueue_await_stream(QUEUE, P(0)))                            \
    X(Alloc_mem, "n", MPIX_GpuAlloc_mem(a[0].n, QUEUE, HANDLE))                                    \
    X(Free_mem, "p", MPIX_GpuFree_mem(P(0), QUEUE))                                                \
    X(Send, "+uMii", MPIX_GpuSend(MESSAGE(0), I(0), I(1), QUEUE))                                  \
    X(Recv, "+uMiis", MPIX_GpuRecv(MESSAGE(0), I(0), I(1), QUEUE, STATUS))                         \
    X(Sendrecv, "+uMiiuMiis",                                                                      \
      MPIX_GpuSendrecv(MESSAGE(0), I(0), I(1), MESSAGE(1), I(2), I(3), QUEUE, STATUS))             \
    X(Isend, "+kuMii", MPIX_GpuIsend(MESSAGE(0), I(0), I(1), QUEUE, HANDLE))                       \
    X(Irecv, "+kuMii", MPIX_GpuIrecv(MESSAGE(0), I(0), I(1), QUEUE, HANDLE))                       \
    X(Send_init, "KuMii", MPIX_GpuSend_init(MESSAGE(0), I(0), I(1), QUEUE, HANDLE))                \
    X(Rsend_init, "KuMii", MPIX_GpuRsend_init(MESSAGE(0), I(0), I(1), QUEUE, HANDLE))              \
    X(Recv_init, "KuMii", MPIX_GpuRecv_init(MESSAGE(0), I(0), I(1), QUEUE, HANDLE))                \
    X(Request_import, "KRF", MPIX_GpuRequest_import(a[0].request, QUEUE, HANDLE))                  \
    X(Is_matched, "p", MPIX_GpuIs_matched(P(0), FLAG))                                             \
    X(Request_get_device, "p", MPIX_GpuRequest_get_device(P(0), HANDLE))                           \
    X(Halo_create_grid, "ipppippiTiI",                                                             \
      MPIX_GpuHalo_create_grid(I(0), P(1), P(2), P(3), I(4), P(5), P(6), I(7), a[8].type, I(9),    \
                               a[10].info, QUEUE, HANDLE))                                         \
    X(Halo_create_indexed, "ipppppTiI",                                                            \
      MPIX_GpuHalo_create_indexed(I(0), P(1), P(2), P(3), P(4), P(5), a[6].type, I(7), a[8].info,  \
                                  QUEUE, HANDLE))                                                  \
    X(Halo_create_pieces, "ipipiI",                                                                \
      MPIX_GpuHalo_create_pieces(I(0), P(1), I(2), P(3), I(4), INFO, QUEUE, HANDLE))               \
    X(Halo_join, "ipI", MPIX_GpuHalo_join(I(0), P(1), INFO, HANDLE))                               \
    X(Halo_query_field, "pipp", MPIX_GpuHalo_query_field(P(0), I(1), P(2), P(3)))                  \
    X(Halo_gather, "+pF", MPIX_GpuHalo_gather(P(0), P(1)))                                         \
    X(Halo_scatter, "+pFO", MPIX_GpuHalo_scatter(P(0), P(1), a[2].op))                             \
    X(Halo_start_gather, "+pF", MPIX_GpuHalo_start_gather(P(0), P(1)))                             \
    X(Halo_start_scatter, "+pFO", MPIX_GpuHalo_start_scatter(P(0), P(1), a[2].op))                 \
    X(Halo_wait, "=F", MPIX_GpuHalo_wait(P(0)))                                                    \
    X(Halo_free, "=F", MPIX_GpuHalo_free(P(0)))                                                    \
    X(Halo_get_device_gather, "pF", MPIX_GpuHalo_get_device_gather(P(0), P(1), HANDLE))            \
    X(Halo_get_device_scatter, "pFO", MPIX_GpuHalo_get_device_scatter(P(0), P(1), a[2].op, HANDLE))\
    X(Alltoallv_counted, "+uMuQuEuQ",                                                              \
      MPIX_GpuAlltoallv_counted(COUNTED(0), COUNTED(2), m[0].datatype, QUEUE))                     \
    X(Neighbor_alltoallv_counted, "+uMuQuEuQ",                                                     \
      MPIX_GpuNeighbor_alltoallv_counted(COUNTED(0), COUNTED(2), m[0].datatype, QUEUE))            \
    FORMS(X, Barrier, Ibarrier, , "", QUEUE)                                                       \
    FORMS(X, Bcast, Ibcast, , "uMi", MESSAGE(0), I(0), QUEUE)                                      \
    FORMS(X, Gather, Igather, , "uMuMi", MESSAGE(0), MESSAGE(1), I(0), QUEUE)                      \
    FORMS(X, Scatter, Iscatter, , "uMuMi", MESSAGE(0), MESSAGE(1), I(0), QUEUE)                    \
    FORMS(X, Allgather, Iallgather, , "uMuM", MESSAGE(0), MESSAGE(1), QUEUE)                       \
    FORMS(X, Alltoall, Ialltoall, , "uMuM", MESSAGE(0), MESSAGE(1), QUEUE)                         \
    FORMS(X, Gatherv, Igatherv, _c, "uMuVi", MESSAGE(0), PIECES(1), I(0), QUEUE)                   \
    FORMS(X, Scatterv, Iscatterv, _c, "uVuMi", PIECES(0), MESSAGE(1), I(0), QUEUE)                 \
    FORMS(X, Allgatherv, Iallgatherv, _c, "uMuV", MESSAGE(0), PIECES(1), QUEUE)                    \
    FORMS(X, Alltoallv, Ialltoallv, _c, "uVuV", PIECES(0), PIECES(1), QUEUE)                       \
    FORMS(X, Reduce, Ireduce, , "uMuNOi", OPERANDS, a[0].op, I(1), QUEUE)                          \
    FORMS(X, Allreduce, Iallreduce, , "uMuNO", OPERANDS, a[0].op, QUEUE)                           \
    FORMS(X, Alltoallw, Ialltoallw, _c, "uWuW", TYPED(0), TYPED(1), QUEUE)                         \
    FORMS(X, Scan, Iscan, , "uMuNO", OPERANDS, a[0].op, QUEUE)                                     \
    FORMS(X, Exscan, Iexscan, , "uMuNO", OPERANDS, a[0].op, QUEUE)                                 \
    FORMS(X, Reduce_scatter, Ireduce_scatter, _c, "ipuMuSO",                                       \
          m[0].address, m[1].address, P(1), m[0].datatype, a[2].op, QUEUE)                         \
    FORMS(X, Neighbor_allgather, Ineighbor_allgather, , "uMuM", MESSAGE(0), MESSAGE(1), QUEUE)     \
    FORMS(X, Neighbor_allgatherv, Ineighbor_allgatherv, _c, "uMuV", MESSAGE(0), PIECES(1), QUEUE)  \
    FORMS(X, Neighbor_alltoall, Ineighbor_alltoall, , "uMuM", MESSAGE(0), MESSAGE(1), QUEUE)       \
    FORMS(X, Neighbor_alltoallv, Ineighbor_alltoallv, _c, "uVuV", PIECES(0), PIECES(1), QUEUE)     \
    FORMS(X, Neighbor_alltoallw, Ineighbor_alltoallw, _c, "uWuW", TYPED(0), TYPED(1), QUEUE)       \
    FORMS(X, Reduce_scatter_block, Ireduce_scatter_block, , "uMuNO", OPERANDS, a[0].op, QUEUE)
/* clang-format on */

#endif
