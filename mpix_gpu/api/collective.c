/* The public collectives. Each has one description, which gives its three forms. */
#include "core/coll/collective.h"
#include "api/call.h"
#include "core/coll/counted.h"
#include "core/queue/nonblocking.h"

static mg_pieces even(const void *base, MPI_Count count, MPI_Datatype type)
{
    return (mg_pieces){.base = base, .type = type, .count = count};
}

static mg_pieces varied(const void *base, const void *counts, const void *displacements,
                        MPI_Datatype type, bool large)
{
    return (mg_pieces){.base = base,
                       .type = type,
                       .varies = true,
                       .large_counts = large,
                       .large_displacements = large,
                       .counts = counts,
                       .displacements = displacements};
}

static mg_pieces typed(const void *base, const void *counts, const void *displacements,
                       const MPI_Datatype types[], bool large)
{
    mg_pieces pieces = varied(base, counts, displacements, MPI_DATATYPE_NULL, large);
    pieces.has_types = true;
    pieces.types = types;
    return pieces;
}

/* Its counts are int, and its displacements MPI_Aint. */
static mg_pieces typed_for_neighbours(const void *base, const int counts[],
                                      const MPI_Aint displacements[], const MPI_Datatype types[])
{
    mg_pieces pieces = typed(base, counts, displacements, types, true);
    pieces.large_counts = false;
    return pieces;
}

static int begin(MPIX_GpuQueue handle, mg_queue **queue)
{
    MG_TRY(mg_check_queue(handle, queue));
    MG_TRY(mg_queue_require_setup(*queue));
    return mg_begin_call(*queue);
}

static int run(const char *name, MPIX_GpuQueue handle, mg_collective *call)
{
    MG_TRACE(name);
    mg_queue *queue;
    int status = begin(handle, &queue);
    MG_THEN(status, mg_collective_run(&queue->colls, call));
    MG_THEN(status, mg_end_call(queue));
    return mg_raise(queue, name, status);
}

static int make_request(const char *name, MPIX_GpuQueue handle, const mg_collective *call,
                        bool persistent, MPIX_GpuRequest *request)
{
    MG_TRACE(name);
    mg_queue *queue;
    mg_request *made = NULL;
    int status = begin(handle, &queue);
    MG_THEN(status, mg_check_pointer(request, "request"));
    MG_THEN(status, mg_collective_request_create(queue, call, persistent, &made));
    if (status == MPI_SUCCESS && request)
        *request = made->handle;
    if (!persistent)
        MG_THEN(status, mg_end_call(queue));
    return mg_raise(queue, name, status);
}

#define LIST(...) __VA_ARGS__

/* `parameters` is a list in parentheses. The further arguments initialise an mg_collective. */
#define COLLECTIVE(blocking, nonblocking, persistent, parameters, ...)                             \
    int blocking(LIST parameters)                                                                  \
    {                                                                                              \
        return run(__func__, queue, &(mg_collective){__VA_ARGS__});                                \
    }                                                                                              \
    int nonblocking(LIST parameters, MPIX_GpuRequest *request)                                     \
    {                                                                                              \
        return make_request(__func__, queue, &(mg_collective){__VA_ARGS__}, false, request);       \
    }                                                                                              \
    int persistent(LIST parameters, MPI_Info info, MPIX_GpuRequest *request)                       \
    {                                                                                              \
        (void)info;                                                                                \
        return make_request(__func__, queue, &(mg_collective){__VA_ARGS__}, true, request);        \
    }

COLLECTIVE(MPIX_GpuBarrier, MPIX_GpuIbarrier, MPIX_GpuBarrier_init, (MPIX_GpuQueue queue),
           .kind = MG_CALL_BARRIER)

COLLECTIVE(MPIX_GpuBcast, MPIX_GpuIbcast, MPIX_GpuBcast_init,
           (void *buffer, MPI_Count count, MPI_Datatype type, int root, MPIX_GpuQueue queue),
           .kind = MG_CALL_BCAST, .out = even(buffer, count, type), .root = root)

COLLECTIVE(MPIX_GpuGather, MPIX_GpuIgather, MPIX_GpuGather_init,
           (const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
            MPI_Count recvcount, MPI_Datatype recvtype, int root, MPIX_GpuQueue queue),
           .kind = MG_CALL_GATHER, .in = even(sendbuf, sendcount, sendtype),
           .out = even(recvbuf, recvcount, recvtype), .root = root)

COLLECTIVE(MPIX_GpuGatherv, MPIX_GpuIgatherv, MPIX_GpuGatherv_init,
           (const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
            const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root,
            MPIX_GpuQueue queue),
           .kind = MG_CALL_GATHERV, .in = even(sendbuf, sendcount, sendtype),
           .out = varied(recvbuf, recvcounts, displs, recvtype, false), .root = root)

COLLECTIVE(MPIX_GpuGatherv_c, MPIX_GpuIgatherv_c, MPIX_GpuGatherv_init_c,
           (const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
            const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype, int root,
            MPIX_GpuQueue queue),
           .kind = MG_CALL_GATHERV, .in = even(sendbuf, sendcount, sendtype),
           .out = varied(recvbuf, recvcounts, displs, recvtype, true), .root = root)

COLLECTIVE(MPIX_GpuScatter, MPIX_GpuIscatter, MPIX_GpuScatter_init,
           (const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
            MPI_Count recvcount, MPI_Datatype recvtype, int root, MPIX_GpuQueue queue),
           .kind = MG_CALL_SCATTER, .in = even(sendbuf, sendcount, sendtype),
           .out = even(recvbuf, recvcount, recvtype), .root = root)

COLLECTIVE(MPIX_GpuScatterv, MPIX_GpuIscatterv, MPIX_GpuScatterv_init,
           (const void *sendbuf, const int sendcounts[], const int displs[], MPI_Datatype sendtype,
            void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int root,
            MPIX_GpuQueue queue),
           .kind = MG_CALL_SCATTERV, .in = varied(sendbuf, sendcounts, displs, sendtype, false),
           .out = even(recvbuf, recvcount, recvtype), .root = root)

COLLECTIVE(MPIX_GpuScatterv_c, MPIX_GpuIscatterv_c, MPIX_GpuScatterv_init_c,
           (const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint displs[],
            MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
            int root, MPIX_GpuQueue queue),
           .kind = MG_CALL_SCATTERV, .in = varied(sendbuf, sendcounts, displs, sendtype, true),
           .out = even(recvbuf, recvcount, recvtype), .root = root)

COLLECTIVE(MPIX_GpuAllgather, MPIX_GpuIallgather, MPIX_GpuAllgather_init,
           (const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
            MPI_Count recvcount, MPI_Datatype recvtype, MPIX_GpuQueue queue),
           .kind = MG_CALL_ALLGATHER, .in = even(sendbuf, sendcount, sendtype),
           .out = even(recvbuf, recvcount, recvtype))

COLLECTIVE(MPIX_GpuAllgatherv, MPIX_GpuIallgatherv, MPIX_GpuAllgatherv_init,
           (const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
            const int recvcounts[], const int displs[], MPI_Datatype recvtype, MPIX_GpuQueue queue),
           .kind = MG_CALL_ALLGATHERV, .in = even(sendbuf, sendcount, sendtype),
           .out = varied(recvbuf, recvcounts, displs, recvtype, false))

COLLECTIVE(MPIX_GpuAllgatherv_c, MPIX_GpuIallgatherv_c, MPIX_GpuAllgatherv_init_c,
           (const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
            const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype,
            MPIX_GpuQueue queue),
           .kind = MG_CALL_ALLGATHERV, .in = even(sendbuf, sendcount, sendtype),
           .out = varied(recvbuf, recvcounts, displs, recvtype, true))

COLLECTIVE(MPIX_GpuAlltoall, MPIX_GpuIalltoall, MPIX_GpuAlltoall_init,
           (const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
            MPI_Count recvcount, MPI_Datatype recvtype, MPIX_GpuQueue queue),
           .kind = MG_CALL_ALLTOALL, .in = even(sendbuf, sendcount, sendtype),
           .out = even(recvbuf, recvcount, recvtype))

COLLECTIVE(MPIX_GpuAlltoallv, MPIX_GpuIalltoallv, MPIX_GpuAlltoallv_init,
           (const void *sendbuf, const int sendcounts[], const int sdispls[], MPI_Datatype sendtype,
            void *recvbuf, const int recvcounts[], const int rdispls[], MPI_Datatype recvtype,
            MPIX_GpuQueue queue),
           .kind = MG_CALL_ALLTOALLV, .in = varied(sendbuf, sendcounts, sdispls, sendtype, false),
           .out = varied(recvbuf, recvcounts, rdispls, recvtype, false))

COLLECTIVE(MPIX_GpuAlltoallv_c, MPIX_GpuIalltoallv_c, MPIX_GpuAlltoallv_init_c,
           (const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
            MPI_Datatype sendtype, void *recvbuf, const MPI_Count recvcounts[],
            const MPI_Aint rdispls[], MPI_Datatype recvtype, MPIX_GpuQueue queue),
           .kind = MG_CALL_ALLTOALLV, .in = varied(sendbuf, sendcounts, sdispls, sendtype, true),
           .out = varied(recvbuf, recvcounts, rdispls, recvtype, true))

COLLECTIVE(MPIX_GpuAlltoallw, MPIX_GpuIalltoallw, MPIX_GpuAlltoallw_init,
           (const void *sendbuf, const int sendcounts[], const int sdispls[],
            const MPI_Datatype sendtypes[], void *recvbuf, const int recvcounts[],
            const int rdispls[], const MPI_Datatype recvtypes[], MPIX_GpuQueue queue),
           .kind = MG_CALL_ALLTOALLW, .in = typed(sendbuf, sendcounts, sdispls, sendtypes, false),
           .out = typed(recvbuf, recvcounts, rdispls, recvtypes, false))

COLLECTIVE(MPIX_GpuAlltoallw_c, MPIX_GpuIalltoallw_c, MPIX_GpuAlltoallw_init_c,
           (const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
            const MPI_Datatype sendtypes[], void *recvbuf, const MPI_Count recvcounts[],
            const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPIX_GpuQueue queue),
           .kind = MG_CALL_ALLTOALLW, .in = typed(sendbuf, sendcounts, sdispls, sendtypes, true),
           .out = typed(recvbuf, recvcounts, rdispls, recvtypes, true))

COLLECTIVE(MPIX_GpuReduce, MPIX_GpuIreduce, MPIX_GpuReduce_init,
           (const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype type, MPI_Op op,
            int root, MPIX_GpuQueue queue),
           .kind = MG_CALL_REDUCE, .in = even(sendbuf, count, type),
           .out = even(recvbuf, count, type), .root = root, .op = op)

COLLECTIVE(MPIX_GpuAllreduce, MPIX_GpuIallreduce, MPIX_GpuAllreduce_init,
           (const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype type, MPI_Op op,
            MPIX_GpuQueue queue),
           .kind = MG_CALL_ALLREDUCE, .in = even(sendbuf, count, type),
           .out = even(recvbuf, count, type), .op = op)

COLLECTIVE(MPIX_GpuReduce_scatter_block, MPIX_GpuIreduce_scatter_block,
           MPIX_GpuReduce_scatter_block_init,
           (const void *sendbuf, void *recvbuf, MPI_Count recvcount, MPI_Datatype type, MPI_Op op,
            MPIX_GpuQueue queue),
           .kind = MG_CALL_REDUCE_SCATTER_BLOCK, .in = even(sendbuf, recvcount, type),
           .out = even(recvbuf, recvcount, type), .op = op)

COLLECTIVE(MPIX_GpuReduce_scatter, MPIX_GpuIreduce_scatter, MPIX_GpuReduce_scatter_init,
           (const void *sendbuf, void *recvbuf, const int recvcounts[], MPI_Datatype type,
            MPI_Op op, MPIX_GpuQueue queue),
           .kind = MG_CALL_REDUCE_SCATTER, .in = even(sendbuf, 0, type),
           .out = even(recvbuf, 0, type), .shares = varied(NULL, recvcounts, NULL, type, false),
           .op = op)

COLLECTIVE(MPIX_GpuReduce_scatter_c, MPIX_GpuIreduce_scatter_c, MPIX_GpuReduce_scatter_init_c,
           (const void *sendbuf, void *recvbuf, const MPI_Count recvcounts[], MPI_Datatype type,
            MPI_Op op, MPIX_GpuQueue queue),
           .kind = MG_CALL_REDUCE_SCATTER, .in = even(sendbuf, 0, type),
           .out = even(recvbuf, 0, type), .shares = varied(NULL, recvcounts, NULL, type, true),
           .op = op)

COLLECTIVE(MPIX_GpuScan, MPIX_GpuIscan, MPIX_GpuScan_init,
           (const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype type, MPI_Op op,
            MPIX_GpuQueue queue),
           .kind = MG_CALL_SCAN, .in = even(sendbuf, count, type),
           .out = even(recvbuf, count, type), .op = op)

COLLECTIVE(MPIX_GpuExscan, MPIX_GpuIexscan, MPIX_GpuExscan_init,
           (const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype type, MPI_Op op,
            MPIX_GpuQueue queue),
           .kind = MG_CALL_EXSCAN, .in = even(sendbuf, count, type),
           .out = even(recvbuf, count, type), .op = op)

COLLECTIVE(MPIX_GpuNeighbor_allgather, MPIX_GpuIneighbor_allgather, MPIX_GpuNeighbor_allgather_init,
           (const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
            MPI_Count recvcount, MPI_Datatype recvtype, MPIX_GpuQueue queue),
           .kind = MG_CALL_NEIGHBOR_ALLGATHER, .in = even(sendbuf, sendcount, sendtype),
           .out = even(recvbuf, recvcount, recvtype))

COLLECTIVE(MPIX_GpuNeighbor_allgatherv, MPIX_GpuIneighbor_allgatherv,
           MPIX_GpuNeighbor_allgatherv_init,
           (const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
            const int recvcounts[], const int displs[], MPI_Datatype recvtype, MPIX_GpuQueue queue),
           .kind = MG_CALL_NEIGHBOR_ALLGATHERV, .in = even(sendbuf, sendcount, sendtype),
           .out = varied(recvbuf, recvcounts, displs, recvtype, false))

COLLECTIVE(MPIX_GpuNeighbor_allgatherv_c, MPIX_GpuIneighbor_allgatherv_c,
           MPIX_GpuNeighbor_allgatherv_init_c,
           (const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
            const MPI_Count recvcounts[], const MPI_Aint displs[], MPI_Datatype recvtype,
            MPIX_GpuQueue queue),
           .kind = MG_CALL_NEIGHBOR_ALLGATHERV, .in = even(sendbuf, sendcount, sendtype),
           .out = varied(recvbuf, recvcounts, displs, recvtype, true))

COLLECTIVE(MPIX_GpuNeighbor_alltoall, MPIX_GpuIneighbor_alltoall, MPIX_GpuNeighbor_alltoall_init,
           (const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
            MPI_Count recvcount, MPI_Datatype recvtype, MPIX_GpuQueue queue),
           .kind = MG_CALL_NEIGHBOR_ALLTOALL, .in = even(sendbuf, sendcount, sendtype),
           .out = even(recvbuf, recvcount, recvtype))

COLLECTIVE(MPIX_GpuNeighbor_alltoallv, MPIX_GpuIneighbor_alltoallv, MPIX_GpuNeighbor_alltoallv_init,
           (const void *sendbuf, const int sendcounts[], const int sdispls[], MPI_Datatype sendtype,
            void *recvbuf, const int recvcounts[], const int rdispls[], MPI_Datatype recvtype,
            MPIX_GpuQueue queue),
           .kind = MG_CALL_NEIGHBOR_ALLTOALLV,
           .in = varied(sendbuf, sendcounts, sdispls, sendtype, false),
           .out = varied(recvbuf, recvcounts, rdispls, recvtype, false))

COLLECTIVE(MPIX_GpuNeighbor_alltoallv_c, MPIX_GpuIneighbor_alltoallv_c,
           MPIX_GpuNeighbor_alltoallv_init_c,
           (const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
            MPI_Datatype sendtype, void *recvbuf, const MPI_Count recvcounts[],
            const MPI_Aint rdispls[], MPI_Datatype recvtype, MPIX_GpuQueue queue),
           .kind = MG_CALL_NEIGHBOR_ALLTOALLV,
           .in = varied(sendbuf, sendcounts, sdispls, sendtype, true),
           .out = varied(recvbuf, recvcounts, rdispls, recvtype, true))

COLLECTIVE(MPIX_GpuNeighbor_alltoallw, MPIX_GpuIneighbor_alltoallw, MPIX_GpuNeighbor_alltoallw_init,
           (const void *sendbuf, const int sendcounts[], const MPI_Aint sdispls[],
            const MPI_Datatype sendtypes[], void *recvbuf, const int recvcounts[],
            const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPIX_GpuQueue queue),
           .kind = MG_CALL_NEIGHBOR_ALLTOALLW,
           .in = typed_for_neighbours(sendbuf, sendcounts, sdispls, sendtypes),
           .out = typed_for_neighbours(recvbuf, recvcounts, rdispls, recvtypes))

COLLECTIVE(MPIX_GpuNeighbor_alltoallw_c, MPIX_GpuIneighbor_alltoallw_c,
           MPIX_GpuNeighbor_alltoallw_init_c,
           (const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
            const MPI_Datatype sendtypes[], void *recvbuf, const MPI_Count recvcounts[],
            const MPI_Aint rdispls[], const MPI_Datatype recvtypes[], MPIX_GpuQueue queue),
           .kind = MG_CALL_NEIGHBOR_ALLTOALLW,
           .in = typed(sendbuf, sendcounts, sdispls, sendtypes, true),
           .out = typed(recvbuf, recvcounts, rdispls, recvtypes, true))

static int run_counted(const char *name, MPIX_GpuQueue handle, const mg_counted_call *call)
{
    MG_TRACE(name);
    mg_queue *queue;
    int status = begin(handle, &queue);
    MG_THEN(status, mg_counted_run(&queue->colls, call));
    MG_THEN(status, mg_end_call(queue));
    return mg_raise(queue, name, status);
}

int MPIX_GpuAlltoallv_counted(const void *sendbuf, const MPI_Count sendcounts[],
                              MPI_Count sendcapacity, void *recvbuf, MPI_Count recvcounts[],
                              MPI_Count recvcapacity, MPI_Datatype type, MPIX_GpuQueue queue)
{
    const mg_counted_call call = {
        false, {{sendbuf, sendcounts, sendcapacity}, {recvbuf, recvcounts, recvcapacity}}, type};
    return run_counted(__func__, queue, &call);
}

int MPIX_GpuNeighbor_alltoallv_counted(const void *sendbuf, const MPI_Count sendcounts[],
                                       MPI_Count sendcapacity, void *recvbuf,
                                       MPI_Count recvcounts[], MPI_Count recvcapacity,
                                       MPI_Datatype type, MPIX_GpuQueue queue)
{
    const mg_counted_call call = {
        true, {{sendbuf, sendcounts, sendcapacity}, {recvbuf, recvcounts, recvcapacity}}, type};
    return run_counted(__func__, queue, &call);
}
