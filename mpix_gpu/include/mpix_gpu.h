/* mpix-gpu: MPI messages in stream order, with no CPU on the path.
 *
 * MPI_X(..., comm, ...) becomes MPIX_GpuX(..., queue, ...). The call returns at once, and the
 * operation takes its place in the queue's stream, between the kernels before it and after it.
 *
 * Every call returns an MPI error class, after raising it through the error handler that the
 * communicator had when the queue was made. MPIX_GpuLast_error gives the cause. A call that fails
 * on its arguments changes nothing. An invalid queue gives MPI_ERR_COMM, an invalid request or halo
 * MPI_ERR_REQUEST, and a null output MPI_ERR_ARG. A call with no valid queue uses the handler of
 * MPI_COMM_WORLD, or that of MPI_COMM_SELF if only that one is not fatal.
 *
 * Every call that enqueues also reports earlier errors in the stream. On a queue that has failed,
 * it does nothing and returns the failure. After a truncated receive, the next call that starts an
 * operation does its work and returns MPI_ERR_TRUNCATE. If the handler is fatal and no call has
 * returned such an error within a second, the process ends.
 *
 * The first call that sends, receives, makes a request or a halo, or is a collective may block the
 * host to set up a lazy queue: see MPIX_GpuQueue_create.
 *
 * A call is local unless it says that it is collective. One thread at a time may use a queue and
 * its requests and halos. Argument arrays are copied before a call returns, and a datatype may be
 * freed then. */
#ifndef MPIX_GPU_H
#define MPIX_GPU_H

#include <mpi.h>

#define MPIX_GPU_VERSION_MAJOR 0
#define MPIX_GPU_VERSION_MINOR 1
#define MPIX_GPU_VERSION_PATCH 0
#define MPIX_GPU_VERSION                                                                           \
    (MPIX_GPU_VERSION_MAJOR * 10000 + MPIX_GPU_VERSION_MINOR * 100 + MPIX_GPU_VERSION_PATCH)

#ifdef __cplusplus
extern "C" {
#endif

enum { MPIX_GPU_STREAM_HOST, MPIX_GPU_STREAM_CUDA, MPIX_GPU_STREAM_HIP };

typedef struct MPIX_GpuQueue_opaque *MPIX_GpuQueue;
typedef struct MPIX_GpuRequest_opaque *MPIX_GpuRequest;
typedef struct MPIX_GpuHalo_opaque *MPIX_GpuHalo;

#define MPIX_GPU_QUEUE_NULL ((MPIX_GpuQueue)0)
#define MPIX_GPU_REQUEST_NULL ((MPIX_GpuRequest)0)
#define MPIX_GPU_HALO_NULL ((MPIX_GpuHalo)0)

/* Returns the calling thread's last error message, or "". It is valid until the thread's next
 * call. */
const char *MPIX_GpuLast_error(void);

/* The datatypes of half precision: IEEE's binary16, and the upper half of a float. They are valid
 * while MPI runs, and must not be freed. MPI's own reductions do not take them. Within a node, a
 * reduction of this library's is made in float and rounded once. */
#define MPIX_GPU_FLOAT16 MPIX_GpuType_float16()
#define MPIX_GPU_BFLOAT16 MPIX_GpuType_bfloat16()
MPI_Datatype MPIX_GpuType_float16(void);
MPI_Datatype MPIX_GpuType_bfloat16(void);

/* ---- Queues ---- */

/* Binds an intracommunicator to a stream, with a matching context of its own. The call is
 * collective: if one rank fails, all do. `stream` is the cudaStream_t or hipStream_t itself, which
 * must live while the queue uses it, or NULL for a HOST queue, whose stream is a thread. Stream 0
 * is the legacy or the per-thread default stream, as the calling file is compiled. `info` may hold
 * settings. Errors: MPI_ERR_ARG for a bad kind, stream or environment variable; MPI_ERR_INFO_VALUE;
 * MPI_ERR_UNSUPPORTED_OPERATION for a back end or transport that this build or machine lacks, and
 * in a forked child; MPI_ERR_NO_MEM.
 *
 * A queue is lazy if it uses no network, and its ranks already share an open queue on the same
 * devices. It then takes its device memory on all ranks when one of them first uses it. That call
 * waits for the peers' library threads, but not for their programs. If any rank lacks the memory,
 * the queue fails on all with MPI_ERR_NO_MEM. */
int MPIX_GpuQueue_create(MPI_Comm comm, int kind, void *stream, MPI_Info info,
                         MPIX_GpuQueue *queue);

/* Collective. Waits as MPIX_GpuQueue_wait does, then frees the queue with its requests, halos and
 * memory and sets it to null, even when it returns an error that had not been reported yet. */
int MPIX_GpuQueue_free(MPIX_GpuQueue *queue);

/* Sends later calls to this stream, which is on the queue's GPU and may be under capture. The
 * queue's operations stay in the order of their calls, and MPIX_GpuQueue_wait covers all of them.
 * The call never blocks. The previous stream may then be destroyed, unless it has been under
 * capture ever since the queue last used it. In that case it must live until the queue's next call
 * outside a capture, and that call gives MPI_ERR_UNSUPPORTED_OPERATION if the capture has not
 * ended. Errors: MPI_ERR_ARG for a stream of another GPU, or for any but NULL on a HOST queue. */
int MPIX_GpuQueue_set_stream(MPIX_GpuQueue queue, void *stream);

/* Blocks the host until all enqueued work is complete, writes the statuses, and returns the first
 * error. MPI_ERR_TRUNCATE is returned once. A failed queue returns its error from then on:
 * MPI_ERR_OTHER after a timeout, a dead peer or a network error, and MPI_ERR_NO_MEM after a peer
 * beyond `max_peers`. A finding of MPIX_GPU_CHECK fails the queue too, with MPI_ERR_BUFFER for a
 * freed buffer. While the stream is being captured, the call gives
 * MPI_ERR_UNSUPPORTED_OPERATION. */
int MPIX_GpuQueue_wait(MPIX_GpuQueue queue);

/* Never blocks. If it sets the flag, it has written the statuses and reported any error, as
 * MPIX_GpuQueue_wait does. */
int MPIX_GpuQueue_test(MPIX_GpuQueue queue, int *flag);

/* Fails the queue permanently, as a timeout does. Its stream stops waiting, and so do the peers'
 * streams that wait for this rank. `reason` goes into the error message. Any thread may call it
 * until MPIX_GpuQueue_free begins, which then waits only a second for the other ranks. A host queue
 * sends nothing more, and may be aborted from a function of MPIX_GpuQueue_call. A GPU queue goes on
 * until it has to wait. */
int MPIX_GpuQueue_abort(MPIX_GpuQueue queue, const char *reason);

/* Runs fn(arg) on the host, in stream order. `fn` must not call MPI, CUDA or this library. */
int MPIX_GpuQueue_call(MPIX_GpuQueue queue, void (*fn)(void *), void *arg);

/* Sets up a lazy queue, and connects to peers on other nodes, before their first use. Peers on this
 * node need not be listed, and `count` may be 0. The call is not collective, and waits only for the
 * peers' library threads. Errors: MPI_ERR_RANK; MPI_ERR_NO_MEM if this rank or the peer has reached
 * `max_peers`, or if any rank lacks the memory; MPI_ERR_OTHER after the timeout. */
int MPIX_GpuQueue_connect(MPIX_GpuQueue queue, int count, const int peers[]);

/* Describes the path to a peer in a new info object, which the caller frees. The keys are
 * `transport`, `cpu_free`, `wait`, `blocks`, `device`, `device_memory`, `launches` and
 * `last_kernel`. A peer on the node has `link` and `push_only` too, and a queue that uses the
 * network has more. `device_memory` is the bytes that the set-up has taken, and 0 until a lazy
 * queue is used. Errors: MPI_ERR_RANK. */
int MPIX_GpuQueue_get_info(MPIX_GpuQueue queue, int peer, MPI_Info *info);

/* Allocates zeroed memory that the queue's peers can map, so that persistent requests move it with
 * one copy. On a GPU, cudaMalloc or hipMalloc does too. `baseptr` points to the pointer to be set.
 * The memory is freed with the queue at the latest. Errors: MPI_ERR_SIZE, MPI_ERR_NO_MEM. */
int MPIX_GpuAlloc_mem(MPI_Aint size, MPIX_GpuQueue queue, void *baseptr);

/* Requests on the memory must have been freed, and its enqueued uses completed. Errors:
 * MPI_ERR_BASE. */
int MPIX_GpuFree_mem(void *base, MPIX_GpuQueue queue);

/* ---- Direct calls ----
 *
 * These calls match as MPI's do. Send and Recv block the stream as MPI_Send and MPI_Recv block a
 * thread. A send of up to 16 KiB is eager: it completes without its receive, for at least 16 such
 * messages to a peer. Once both sides have started, either side's wait completes, wherever the
 * other rank is. A status is written by the next Queue_wait, Queue_test that sets its flag, or
 * Queue_free. Until then it holds a marker pattern; if the program changes that or frees the
 * memory, nothing is written. Errors: MPI_ERR_BUFFER, MPI_ERR_COUNT, MPI_ERR_TYPE, MPI_ERR_RANK,
 * MPI_ERR_TAG; MPI_ERR_NO_MEM beyond `max_peers`, or beyond 16,384 Isend and Irecv requests that
 * have not been waited for. */

int MPIX_GpuSend(const void *buf, MPI_Count count, MPI_Datatype type, int dest, int tag,
                 MPIX_GpuQueue queue);
int MPIX_GpuRecv(void *buf, MPI_Count count, MPI_Datatype type, int source, int tag,
                 MPIX_GpuQueue queue, MPI_Status *status);
int MPIX_GpuIsend(const void *buf, MPI_Count count, MPI_Datatype type, int dest, int tag,
                  MPIX_GpuQueue queue, MPIX_GpuRequest *request);
int MPIX_GpuIrecv(void *buf, MPI_Count count, MPI_Datatype type, int source, int tag,
                  MPIX_GpuQueue queue, MPIX_GpuRequest *request);
int MPIX_GpuSendrecv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, int dest,
                     int sendtag, void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                     int source, int recvtag, MPIX_GpuQueue queue, MPI_Status *status);

/* ---- Persistent requests: the fastest path ----
 *
 * A persistent send is matched once, for life, with a persistent receive, and never with a direct
 * call. The init calls give the same errors as the direct calls. All requests in an array must
 * belong to one queue, and none may appear twice. Null requests are skipped. */

int MPIX_GpuSend_init(const void *buf, MPI_Count count, MPI_Datatype type, int dest, int tag,
                      MPIX_GpuQueue queue, MPIX_GpuRequest *request);

/* The program guarantees that the receiver's stream reaches each start before the sender's does. */
int MPIX_GpuRsend_init(const void *buf, MPI_Count count, MPI_Datatype type, int dest, int tag,
                       MPIX_GpuQueue queue, MPIX_GpuRequest *request);
int MPIX_GpuRecv_init(void *buf, MPI_Count count, MPI_Datatype type, int source, int tag,
                      MPIX_GpuQueue queue, MPIX_GpuRequest *request);

/* Makes a request with the arguments of one from MPI_Send_init, MPI_Rsend_init or MPI_Recv_init.
 * The program still owns the MPI request, and may free it at once. Errors: MPI_ERR_REQUEST for any
 * other request; MPI_ERR_COMM unless its communicator has the queue's ranks in the same order;
 * MPI_ERR_UNSUPPORTED_OPERATION except in the patched MPICH. */
int MPIX_GpuRequest_import(MPI_Request persistent, MPIX_GpuQueue queue, MPIX_GpuRequest *request);

/* Blocks the host until each request is matched. Requests match by source and tag, in the order of
 * the match calls and of their arrays. A receive that is too small gives MPI_ERR_TRUNCATE on both
 * sides, and that pair can only be freed; the others are still matched. The call gives
 * MPI_ERR_OTHER after the timeout. */
int MPIX_GpuMatchall(int count, MPIX_GpuRequest requests[]);

/* Starts matching as MPIX_GpuMatchall does, and returns. Matching goes on in the background. */
int MPIX_GpuImatchall(int count, MPIX_GpuRequest requests[]);

/* Never blocks. Returns the error of a match that has failed. */
int MPIX_GpuIs_matched(MPIX_GpuRequest request, int *flag);

/* A start never waits for the peer. Once both sides have started, either side's wait completes with
 * no further call from the other. Errors: MPI_ERR_REQUEST if a request is unmatched or active. */
int MPIX_GpuStart(MPIX_GpuRequest *request);
int MPIX_GpuStartall(int count, MPIX_GpuRequest requests[]);

/* The stream waits, not the host. An Isend or Irecv request is freed and set to null. A null or
 * inactive request gets an empty status, at once if all requests are null. (`statuses` is an array,
 * but declaring it as one makes GCC warn about MPI_STATUSES_IGNORE.) */
int MPIX_GpuWait(MPIX_GpuRequest *request, MPI_Status *status);
int MPIX_GpuWaitall(int count, MPIX_GpuRequest requests[], MPI_Status *statuses);

/* Does the work of MPIX_GpuStartall and MPIX_GpuWaitall in one kernel launch. */
int MPIX_GpuExchange(int count, MPIX_GpuRequest requests[], MPI_Status *statuses);

/* Sets the request to null; its enqueued uses still complete. An active request is complete only
 * after the next Queue_wait or Queue_free, which waits for it. The buffer may be freed once the
 * uses are complete. */
int MPIX_GpuRequest_free(MPIX_GpuRequest *request);

/* ---- Halos ----
 *
 * A gather copies owned cells into the neighbours' ghost cells. A scatter combines ghost cells into
 * their owners, and leaves the ghosts as they are. Neighbours must make the same calls on a halo,
 * in the same order. A field is an array of cells, and a cell is a predefined type or a contiguous
 * run of one. A rank may be its own neighbour, or have the same one on both sides.
 *
 * Creation is collective and blocks the host; if one rank fails, all do. `cell` and `nfields` (1 to
 * 256) must be the same on all ranks. No key of `info` is used. Errors: MPI_ERR_ARG for bad
 * extents, widths or indices, and if the ranks' descriptions disagree; MPI_ERR_TYPE; MPI_ERR_COUNT;
 * MPI_ERR_NO_MEM; MPI_ERR_UNSUPPORTED_OPERATION during a capture; MPI_ERR_OTHER after the
 * timeout. */

/* Dimension d of the field is dimension d of the queue's Cartesian communicator. `sizes`, `owned`,
 * `starts` and `order` place the owned cells in a field, as in MPI_Type_create_subarray. `below`
 * and `above` are the ghost widths on each side. A width may not exceed the owned extent, and is
 * the same on all ranks that have a neighbour there. Ghosts beyond a non-periodic boundary are left
 * alone. If `corners` is 0, only faces are exchanged. Errors: MPI_ERR_TOPOLOGY; MPI_ERR_DIMS unless
 * `ndims` is the communicator's, and from 1 to 4. */
int MPIX_GpuHalo_create_grid(int ndims, const int sizes[], const int owned[], const int starts[],
                             int order, const int below[], const int above[], int corners,
                             MPI_Datatype cell, int nfields, MPI_Info info, MPIX_GpuQueue queue,
                             MPIX_GpuHalo *halo);

/* Makes a halo for a mesh or particles. The lists are host arrays of cell indices, grouped by
 * neighbour. A's k-th owned index for B pairs with B's k-th ghost index for A. A rank may be listed
 * more than once, and MPI_PROC_NULL is skipped. A scatter combines in list order, so with
 * MPI_REPLACE the last wins. For a gather, no cell may be a ghost twice, or both owned and a ghost.
 * Errors: MPI_ERR_RANK. */
int MPIX_GpuHalo_create_indexed(int nneighbors, const int ranks[], const int owned_counts[],
                                const MPI_Aint owned_indices[], const int ghost_counts[],
                                const MPI_Aint ghost_indices[], MPI_Datatype cell, int nfields,
                                MPI_Info info, MPIX_GpuQueue queue, MPIX_GpuHalo *halo);

/* A piece is one element of `type`, counted from the start of that field. With field -1 the type
 * holds addresses, as with MPI_BOTTOM, which the stream must be able to reach. */
typedef struct MPIX_GpuHaloPiece {
    int rank, field;
    MPI_Datatype type;
} MPIX_GpuHaloPiece;

/* Makes a halo for a block-structured or adaptive grid. A's k-th owned piece for B pairs with B's
 * k-th ghost piece for A, and has as many bytes. `nfields` may be 0, and may differ among the
 * ranks. Pieces for MPI_PROC_NULL are skipped. A scatter combines in list order, and its operation
 * must suit each piece. Errors: MPI_ERR_RANK, MPI_ERR_BUFFER. A scatter gives MPI_ERR_TYPE if the
 * numbers of two owned pieces overlap in part, or overlap and differ in kind. */
int MPIX_GpuHalo_create_pieces(int nowned, const MPIX_GpuHaloPiece owned[], int nghost,
                               const MPIX_GpuHaloPiece ghost[], int nfields, MPI_Info info,
                               MPIX_GpuQueue queue, MPIX_GpuHalo *halo);

/* Makes one exchange of several halos of one queue, which may differ in shape, width and cell. It
 * is still one launch, and the parts share their messages. Its fields are those of the parts, in
 * order, and at most 256. All ranks name the same parts, and may free them afterwards. */
int MPIX_GpuHalo_join(int count, const MPIX_GpuHalo parts[], MPI_Info info, MPIX_GpuHalo *halo);

/* The stream waits for the neighbours; the host does not. The fields' addresses may differ from
 * call to call, but not their shapes. A null field is left out, and neighbours must leave out the
 * same ones. `op` is MPI_SUM, MPI_MIN, MPI_MAX or MPI_REPLACE, and sums are bitwise reproducible.
 * Errors: MPI_ERR_BUFFER; MPI_ERR_REQUEST if the halo is active; MPI_ERR_OP for an operation that
 * does not suit the cell; MPI_ERR_TYPE for arithmetic with long double on a GPU. The first scatter,
 * and the first call that leaves out certain fields, builds a plan and may give MPI_ERR_NO_MEM. */
int MPIX_GpuHalo_gather(MPIX_GpuHalo halo, void *const fields[]);
int MPIX_GpuHalo_scatter(MPIX_GpuHalo halo, void *const fields[], MPI_Op op);

/* These split a gather or scatter in two. The start sends and never waits. The wait writes the
 * fields, and does nothing if the halo is not active. Kernels in between may use the interior. */
int MPIX_GpuHalo_start_gather(MPIX_GpuHalo halo, void *const fields[]);
int MPIX_GpuHalo_start_scatter(MPIX_GpuHalo halo, void *const fields[], MPI_Op op);
int MPIX_GpuHalo_wait(MPIX_GpuHalo halo);

/* Collective, but never blocks. Sets the halo to null; its enqueued uses still complete, and an
 * active one is waited for in the stream. MPI_ERR_UNSUPPORTED_OPERATION during a capture. */
int MPIX_GpuHalo_free(MPIX_GpuHalo *halo);

/* ---- Collectives ----
 *
 * The stream waits for the other ranks; the host does not. All ranks make the same calls on a queue
 * in the same order, and any call may hold a stream until the others have entered it. MPI_IN_PLACE
 * works where MPI allows it. These errors enqueue nothing: MPI_ERR_ROOT, MPI_ERR_COUNT,
 * MPI_ERR_TYPE, MPI_ERR_BUFFER; MPI_ERR_ARG for a null array; MPI_ERR_TRUNCATE if a rank sends
 * itself more than it receives. MPI_ERR_NO_MEM in the middle of a call fails the queue.
 *
 * Each has a blocking, a nonblocking and a persistent form. The last two give a request for
 * MPIX_GpuStart, MPIX_GpuWait and the array calls. It needs no match, and no key of `info` is used.
 * A start waits for no other rank, and the kernels between it and its wait overlap with the
 * collective. Several may be active, and all ranks start them in the same order. A start in a
 * capture needs its wait in the same one. Making a persistent request is collective, and may block
 * the host until the others make theirs. The first request of a queue may wait for the peers'
 * library threads, which give it device memory for these forms. */

#define MPIX_GPU_COLLECTIVE(blocking, nonblocking, persistent, ...)                                \
    int blocking(__VA_ARGS__);                                                                     \
    int nonblocking(__VA_ARGS__, MPIX_GpuRequest *request);                                        \
    int persistent(__VA_ARGS__, MPI_Info info, MPIX_GpuRequest *request)

MPIX_GPU_COLLECTIVE(MPIX_GpuBarrier, MPIX_GpuIbarrier, MPIX_GpuBarrier_init, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuBcast, MPIX_GpuIbcast, MPIX_GpuBcast_init, void *buffer,
                    MPI_Count count, MPI_Datatype type, int root, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuGather, MPIX_GpuIgather, MPIX_GpuGather_init, const void *sendbuf,
                    MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount,
                    MPI_Datatype recvtype, int root, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuScatter, MPIX_GpuIscatter, MPIX_GpuScatter_init, const void *sendbuf,
                    MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount,
                    MPI_Datatype recvtype, int root, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuAllgather, MPIX_GpuIallgather, MPIX_GpuAllgather_init,
                    const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                    MPI_Count recvcount, MPI_Datatype recvtype, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuAlltoall, MPIX_GpuIalltoall, MPIX_GpuAlltoall_init, const void *sendbuf,
                    MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount,
                    MPI_Datatype recvtype, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuAllgatherv, MPIX_GpuIallgatherv, MPIX_GpuAllgatherv_init,
                    const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                    const int recvcounts[], const int displs[], MPI_Datatype recvtype,
                    MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuAllgatherv_c, MPIX_GpuIallgatherv_c, MPIX_GpuAllgatherv_init_c,
                    const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                    const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype,
                    MPIX_GpuQueue queue);

/* Each non-empty block goes straight to its rank, whatever `max_peers` is. */
MPIX_GPU_COLLECTIVE(MPIX_GpuGatherv, MPIX_GpuIgatherv, MPIX_GpuGatherv_init, const void *sendbuf,
                    MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                    const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root,
                    MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuGatherv_c, MPIX_GpuIgatherv_c, MPIX_GpuGatherv_init_c,
                    const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                    const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype,
                    int root, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuScatterv, MPIX_GpuIscatterv, MPIX_GpuScatterv_init, const void *sendbuf,
                    const int sendcounts[], const int displs[], MPI_Datatype sendtype,
                    void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int root,
                    MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuScatterv_c, MPIX_GpuIscatterv_c, MPIX_GpuScatterv_init_c,
                    const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint displs[],
                    MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount,
                    MPI_Datatype recvtype, int root, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuAlltoallv, MPIX_GpuIalltoallv, MPIX_GpuAlltoallv_init,
                    const void *sendbuf, const int sendcounts[], const int sdispls[],
                    MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                    const int rdispls[], MPI_Datatype recvtype, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuAlltoallv_c, MPIX_GpuIalltoallv_c, MPIX_GpuAlltoallv_init_c,
                    const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
                    MPI_Datatype sendtype, void *recvbuf, const MPI_Count recvcounts[],
                    const MPI_Aint rdispls[], MPI_Datatype recvtype, MPIX_GpuQueue queue);

/* As Alltoallv, but each block has a type of its own, and the displacements are in bytes. The type
 * of an empty block is ignored. */
MPIX_GPU_COLLECTIVE(MPIX_GpuAlltoallw, MPIX_GpuIalltoallw, MPIX_GpuAlltoallw_init,
                    const void *sendbuf, const int sendcounts[], const int sdispls[],
                    const MPI_Datatype sendtypes[], void *recvbuf, const int recvcounts[],
                    const int rdispls[], const MPI_Datatype recvtypes[], MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuAlltoallw_c, MPIX_GpuIalltoallw_c, MPIX_GpuAlltoallw_init_c,
                    const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
                    const MPI_Datatype sendtypes[], void *recvbuf, const MPI_Count recvcounts[],
                    const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPIX_GpuQueue queue);

/* The result is bitwise the same on every rank, and on every run with the same count, placement and
 * settings. A predefined operation takes the types that MPI allows, and contiguous runs of numbers.
 * Other predefined types give MPI_ERR_OP, and other derived types MPI_ERR_TYPE. If any rank has a
 * GPU stream, long double gives MPI_ERR_TYPE. The calling thread applies a user-defined operation,
 * in the blocking call or in the request's wait. So that waits for the stream and the other ranks,
 * and in a capture it gives MPI_ERR_UNSUPPORTED_OPERATION. The operation must outlive the request.
 */
MPIX_GPU_COLLECTIVE(MPIX_GpuReduce, MPIX_GpuIreduce, MPIX_GpuReduce_init, const void *sendbuf,
                    void *recvbuf, MPI_Count count, MPI_Datatype type, MPI_Op op, int root,
                    MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuAllreduce, MPIX_GpuIallreduce, MPIX_GpuAllreduce_init,
                    const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype type,
                    MPI_Op op, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuReduce_scatter_block, MPIX_GpuIreduce_scatter_block,
                    MPIX_GpuReduce_scatter_block_init, const void *sendbuf, void *recvbuf,
                    MPI_Count recvcount, MPI_Datatype type, MPI_Op op, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuReduce_scatter, MPIX_GpuIreduce_scatter, MPIX_GpuReduce_scatter_init,
                    const void *sendbuf, void *recvbuf, const int recvcounts[], MPI_Datatype type,
                    MPI_Op op, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuReduce_scatter_c, MPIX_GpuIreduce_scatter_c,
                    MPIX_GpuReduce_scatter_init_c, const void *sendbuf, void *recvbuf,
                    const MPI_Count recvcounts[], MPI_Datatype type, MPI_Op op,
                    MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuScan, MPIX_GpuIscan, MPIX_GpuScan_init, const void *sendbuf,
                    void *recvbuf, MPI_Count count, MPI_Datatype type, MPI_Op op,
                    MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuExscan, MPIX_GpuIexscan, MPIX_GpuExscan_init, const void *sendbuf,
                    void *recvbuf, MPI_Count count, MPI_Datatype type, MPI_Op op,
                    MPIX_GpuQueue queue);

/* These exchange blocks with the neighbours in the topology of the queue's communicator, in MPI's
 * order of neighbours. In a periodic Cartesian dimension, the block that is sent downwards arrives
 * from above, even with one or two ranks. The two ends must agree on each block's size. Errors:
 * MPI_ERR_TOPOLOGY if there is no topology; MPI_ERR_BUFFER for MPI_IN_PLACE. */
MPIX_GPU_COLLECTIVE(MPIX_GpuNeighbor_allgather, MPIX_GpuIneighbor_allgather,
                    MPIX_GpuNeighbor_allgather_init, const void *sendbuf, MPI_Count sendcount,
                    MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount,
                    MPI_Datatype recvtype, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuNeighbor_allgatherv, MPIX_GpuIneighbor_allgatherv,
                    MPIX_GpuNeighbor_allgatherv_init, const void *sendbuf, MPI_Count sendcount,
                    MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                    const int displs[], MPI_Datatype recvtype, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuNeighbor_allgatherv_c, MPIX_GpuIneighbor_allgatherv_c,
                    MPIX_GpuNeighbor_allgatherv_init_c, const void *sendbuf, MPI_Count sendcount,
                    MPI_Datatype sendtype, void *recvbuf, const MPI_Count recvcounts[],
                    const MPI_Aint displs[], MPI_Datatype recvtype, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuNeighbor_alltoall, MPIX_GpuIneighbor_alltoall,
                    MPIX_GpuNeighbor_alltoall_init, const void *sendbuf, MPI_Count sendcount,
                    MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount,
                    MPI_Datatype recvtype, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuNeighbor_alltoallv, MPIX_GpuIneighbor_alltoallv,
                    MPIX_GpuNeighbor_alltoallv_init, const void *sendbuf, const int sendcounts[],
                    const int sdispls[], MPI_Datatype sendtype, void *recvbuf,
                    const int recvcounts[], const int rdispls[], MPI_Datatype recvtype,
                    MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuNeighbor_alltoallv_c, MPIX_GpuIneighbor_alltoallv_c,
                    MPIX_GpuNeighbor_alltoallv_init_c, const void *sendbuf,
                    const MPI_Count sendcounts[], const MPI_Aint sdispls[], MPI_Datatype sendtype,
                    void *recvbuf, const MPI_Count recvcounts[], const MPI_Aint rdispls[],
                    MPI_Datatype recvtype, MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuNeighbor_alltoallw, MPIX_GpuIneighbor_alltoallw,
                    MPIX_GpuNeighbor_alltoallw_init, const void *sendbuf, const int sendcounts[],
                    const MPI_Aint sdispls[], const MPI_Datatype sendtypes[], void *recvbuf,
                    const int recvcounts[], const MPI_Aint rdispls[],
                    const MPI_Datatype recvtypes[], MPIX_GpuQueue queue);
MPIX_GPU_COLLECTIVE(MPIX_GpuNeighbor_alltoallw_c, MPIX_GpuIneighbor_alltoallw_c,
                    MPIX_GpuNeighbor_alltoallw_init_c, const void *sendbuf,
                    const MPI_Count sendcounts[], const MPI_Aint sdispls[],
                    const MPI_Datatype sendtypes[], void *recvbuf, const MPI_Count recvcounts[],
                    const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPIX_GpuQueue queue);

#undef MPIX_GPU_COLLECTIVE

/* For counts that only the stream knows, as of particles. `sendcounts` is read and `recvcounts` is
 * written in stream order, one for each rank or neighbour, in memory that the stream reaches. On
 * both sides the pieces lie back to back in that order. MPI_PROC_NULL gets nothing, and sends 0
 * elements. The capacities are in elements, and nothing past them is touched. A count below zero,
 * or a sum above `sendcapacity`, fails the queue with MPI_ERR_COUNT. More than `recvcapacity` is
 * MPI_ERR_TRUNCATE at the receiver, whose `recvcounts` still say what was sent. Ranks on other
 * nodes count towards `max_peers`. With more ranks than that, MPIX_GpuAlltoallv_counted has the
 * host wait for the counts, and cannot be captured. */
int MPIX_GpuAlltoallv_counted(const void *sendbuf, const MPI_Count sendcounts[],
                              MPI_Count sendcapacity, void *recvbuf, MPI_Count recvcounts[],
                              MPI_Count recvcapacity, MPI_Datatype type, MPIX_GpuQueue queue);
int MPIX_GpuNeighbor_alltoallv_counted(const void *sendbuf, const MPI_Count sendcounts[],
                                       MPI_Count sendcapacity, void *recvbuf,
                                       MPI_Count recvcounts[], MPI_Count recvcapacity,
                                       MPI_Datatype type, MPIX_GpuQueue queue);

/* ---- Handles for kernels ----
 *
 * A running kernel passes such a handle to the start, test and wait calls of mpix_gpu_device.h. It
 * is a plain value, and is valid until its request or halo is freed. These calls enqueue nothing.
 * Errors: MPI_ERR_REQUEST if the request or halo is active; MPI_ERR_BUFFER for pageable memory on a
 * GPU queue; MPI_ERR_NO_MEM. */

#ifndef MPIX_GPU_HAS_DEVICE_REQUEST
#define MPIX_GPU_HAS_DEVICE_REQUEST
typedef struct MPIX_GpuDeviceRequest_opaque *MPIX_GpuDeviceRequest;
#endif

/* The request must be a matched persistent message, a persistent barrier, or a persistent allreduce
 * of up to 8 KiB with a predefined operation. It always gives the same handle. */
int MPIX_GpuRequest_get_device(MPIX_GpuRequest request, MPIX_GpuDeviceRequest *device_request);

/* The handle is for these fields. The same arguments give the same handle, and each new handle
 * takes about 8 KiB. The errors of MPIX_GpuHalo_gather and MPIX_GpuHalo_scatter apply too. */
int MPIX_GpuHalo_get_device_gather(MPIX_GpuHalo halo, void *const fields[],
                                   MPIX_GpuDeviceRequest *device_request);
int MPIX_GpuHalo_get_device_scatter(MPIX_GpuHalo halo, void *const fields[], MPI_Op op,
                                    MPIX_GpuDeviceRequest *device_request);

/* ---- For libraries and bindings ----
 *
 * None of these calls blocks. */

/* Raises an error as the other calls do, and returns it. MPIX_GpuLast_error then gives "call:
 * cause". The queue may be null. */
int MPIX_GpuQueue_call_errhandler(MPIX_GpuQueue queue, int error_class, const char *call,
                                  const char *cause);

/* A queue has one mark, which MPIX_GpuQueue_mark moves behind all enqueued work. Once the stream
 * has passed it, the buffers of operations that were complete by then may be freed. The test writes
 * no status, and reports no error of those operations. Marking during a capture gives
 * MPI_ERR_UNSUPPORTED_OPERATION. */
int MPIX_GpuQueue_mark(MPIX_GpuQueue queue);
int MPIX_GpuQueue_test_mark(MPIX_GpuQueue queue, int *flag);

/* Sets the flag if the queue's stream is being captured into a graph. */
int MPIX_GpuQueue_is_capturing(MPIX_GpuQueue queue, int *flag);

/* Has fn(arg) called once the graph that is being captured has been destroyed and its last run has
 * ended. `fn` runs within a later call on the queue, MPIX_GpuQueue_free at the latest, and must not
 * call this library. Errors: MPI_ERR_UNSUPPORTED_OPERATION outside a capture. */
int MPIX_GpuQueue_call_after_graph(MPIX_GpuQueue queue, void (*fn)(void *), void *arg);

/* Makes the queue's later operations wait for the work that is now in `stream`, on the same GPU. It
 * does nothing if only one of the two streams is being captured. The errors are those of
 * MPIX_GpuQueue_set_stream. */
int MPIX_GpuQueue_await_stream(MPIX_GpuQueue queue, void *stream);

/* Gives a queue's number of ranks, and this rank's numbers of neighbours, which are the lengths of
 * a collective's arrays. Without a topology there are no neighbours. */
int MPIX_GpuQueue_query(MPIX_GpuQueue queue, int *size, int *indegree, int *outdegree);

/* Gives this process's rank in the queue's communicator. */
int MPIX_GpuQueue_get_rank(MPIX_GpuQueue queue, int *rank);

/* Describes a strided array as consecutive rows, each of which is `items` of the contiguous
 * datatype `item`. The dimensions are listed slowest first, and the strides are in bytes. A row is
 * one index of the slowest dimension, after evenly spaced dimensions have been joined. If the array
 * is contiguous, `row` is MPI_DATATYPE_NULL and `items` is 1. The library owns `row`, and caches
 * the last 256. Release it after the call that uses it has returned. No error handler is called.
 * Errors: MPI_ERR_BUFFER if the array `is_written` and its elements may overlap; MPI_ERR_TYPE if
 * `item` has gaps or does not divide a row; MPI_ERR_COUNT if a row's dimension exceeds an int. */
int MPIX_GpuType_acquire_row(int ndims, const MPI_Aint extents[], const MPI_Aint strides[],
                             MPI_Aint element_bytes, int is_written, MPI_Datatype item,
                             MPI_Datatype *row, MPI_Count *items);
void MPIX_GpuType_release_row(MPI_Datatype row);

/* Gives the queue of a request. A null request has a null queue. */
int MPIX_GpuRequest_get_queue(MPIX_GpuRequest request, MPIX_GpuQueue *queue);

/* Gives a halo's queue, its number of fields, and how many bytes from a field's start it may access
 * on this rank. */
int MPIX_GpuHalo_query(MPIX_GpuHalo halo, MPIX_GpuQueue *queue, int *nfields, MPI_Aint *bytes);

/* Gives the bytes from `low` up to `high` that hold all the cells of one field. */
int MPIX_GpuHalo_query_field(MPIX_GpuHalo halo, int field, MPI_Aint *low, MPI_Aint *high);

#ifdef __cplusplus
}
#endif

/* The meaning of stream 0 is fixed when a file is compiled (--default-stream per-thread), so only
 * this header can tell the library. The value is cudaStreamPerThread and hipStreamPerThread. */
#define MPIX_GPU_PER_THREAD_STREAM ((void *)2) /* NOLINT(performance-no-int-to-ptr) */
#if defined CUDA_API_PER_THREAD_DEFAULT_STREAM || defined HIP_API_PER_THREAD_DEFAULT_STREAM
static inline void *mpix_gpu_stream_meant(void *stream)
{
    return stream ? stream : MPIX_GPU_PER_THREAD_STREAM;
}
#define MPIX_GpuQueue_create(comm, kind, stream, info, queue)                                      \
    MPIX_GpuQueue_create(comm, kind, mpix_gpu_stream_meant(stream), info, queue)
#define MPIX_GpuQueue_set_stream(queue, stream)                                                    \
    MPIX_GpuQueue_set_stream(queue, mpix_gpu_stream_meant(stream))
#define MPIX_GpuQueue_await_stream(queue, stream)                                                  \
    MPIX_GpuQueue_await_stream(queue, mpix_gpu_stream_meant(stream))
#endif

#endif
