/* The public collectives. */
#include "core/coll/collective.h"
#include "api/call.h"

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

static int run(const char *name, MPIX_GpuQueue handle, mg_collective *call)
{
    MG_TRACE(name);
    mg_queue *queue;
    int status = mg_check_queue(handle, &queue);
    MG_THEN(status, mg_queue_require_setup(queue));
    MG_THEN(status, mg_begin_call(queue));
    MG_THEN(status, mg_collective_run(&queue->colls, call));
    MG_THEN(status, mg_end_call(queue));
    return mg_raise(queue, name, status);
}

int MPIX_GpuBarrier(MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_BARRIER};
    return run(__func__, queue, &call);
}

int MPIX_GpuBcast(void *buffer, MPI_Count count, MPI_Datatype type, int root, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_BCAST, .out = even(buffer, count, type), .root = root};
    return run(__func__, queue, &call);
}

int MPIX_GpuGather(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                   MPI_Count recvcount, MPI_Datatype recvtype, int root, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_GATHER,
                          .in = even(sendbuf, sendcount, sendtype),
                          .out = even(recvbuf, recvcount, recvtype),
                          .root = root};
    return run(__func__, queue, &call);
}

int MPIX_GpuGatherv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                    const int recvcounts[], const int displs[], MPI_Datatype recvtype, int root,
                    MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_GATHERV,
                          .in = even(sendbuf, sendcount, sendtype),
                          .out = varied(recvbuf, recvcounts, displs, recvtype, false),
                          .root = root};
    return run(__func__, queue, &call);
}

int MPIX_GpuGatherv_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                      void *recvbuf, const MPI_Count recvcounts[], const MPI_Aint displs[],
                      MPI_Datatype recvtype, int root, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_GATHERV,
                          .in = even(sendbuf, sendcount, sendtype),
                          .out = varied(recvbuf, recvcounts, displs, recvtype, true),
                          .root = root};
    return run(__func__, queue, &call);
}

int MPIX_GpuScatter(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                    MPI_Count recvcount, MPI_Datatype recvtype, int root, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_SCATTER,
                          .in = even(sendbuf, sendcount, sendtype),
                          .out = even(recvbuf, recvcount, recvtype),
                          .root = root};
    return run(__func__, queue, &call);
}

int MPIX_GpuScatterv(const void *sendbuf, const int sendcounts[], const int displs[],
                     MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount,
                     MPI_Datatype recvtype, int root, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_SCATTERV,
                          .in = varied(sendbuf, sendcounts, displs, sendtype, false),
                          .out = even(recvbuf, recvcount, recvtype),
                          .root = root};
    return run(__func__, queue, &call);
}

int MPIX_GpuScatterv_c(const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint displs[],
                       MPI_Datatype sendtype, void *recvbuf, MPI_Count recvcount,
                       MPI_Datatype recvtype, int root, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_SCATTERV,
                          .in = varied(sendbuf, sendcounts, displs, sendtype, true),
                          .out = even(recvbuf, recvcount, recvtype),
                          .root = root};
    return run(__func__, queue, &call);
}

int MPIX_GpuAllgather(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                      void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                      MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_ALLGATHER,
                          .in = even(sendbuf, sendcount, sendtype),
                          .out = even(recvbuf, recvcount, recvtype)};
    return run(__func__, queue, &call);
}

int MPIX_GpuAllgatherv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                       void *recvbuf, const int recvcounts[], const int displs[],
                       MPI_Datatype recvtype, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_ALLGATHERV,
                          .in = even(sendbuf, sendcount, sendtype),
                          .out = varied(recvbuf, recvcounts, displs, recvtype, false)};
    return run(__func__, queue, &call);
}

int MPIX_GpuAllgatherv_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                         void *recvbuf, const MPI_Count recvcounts[], const MPI_Aint displs[],
                         MPI_Datatype recvtype, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_ALLGATHERV,
                          .in = even(sendbuf, sendcount, sendtype),
                          .out = varied(recvbuf, recvcounts, displs, recvtype, true)};
    return run(__func__, queue, &call);
}

int MPIX_GpuAlltoall(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype, void *recvbuf,
                     MPI_Count recvcount, MPI_Datatype recvtype, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_ALLTOALL,
                          .in = even(sendbuf, sendcount, sendtype),
                          .out = even(recvbuf, recvcount, recvtype)};
    return run(__func__, queue, &call);
}

int MPIX_GpuAlltoallv(const void *sendbuf, const int sendcounts[], const int sdispls[],
                      MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                      const int rdispls[], MPI_Datatype recvtype, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_ALLTOALLV,
                          .in = varied(sendbuf, sendcounts, sdispls, sendtype, false),
                          .out = varied(recvbuf, recvcounts, rdispls, recvtype, false)};
    return run(__func__, queue, &call);
}

int MPIX_GpuAlltoallv_c(const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
                        MPI_Datatype sendtype, void *recvbuf, const MPI_Count recvcounts[],
                        const MPI_Aint rdispls[], MPI_Datatype recvtype, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_ALLTOALLV,
                          .in = varied(sendbuf, sendcounts, sdispls, sendtype, true),
                          .out = varied(recvbuf, recvcounts, rdispls, recvtype, true)};
    return run(__func__, queue, &call);
}

int MPIX_GpuAlltoallw(const void *sendbuf, const int sendcounts[], const int sdispls[],
                      const MPI_Datatype sendtypes[], void *recvbuf, const int recvcounts[],
                      const int rdispls[], const MPI_Datatype recvtypes[], MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_ALLTOALLW,
                          .in = typed(sendbuf, sendcounts, sdispls, sendtypes, false),
                          .out = typed(recvbuf, recvcounts, rdispls, recvtypes, false)};
    return run(__func__, queue, &call);
}

int MPIX_GpuAlltoallw_c(const void *sendbuf, const MPI_Count sendcounts[], const MPI_Aint sdispls[],
                        const MPI_Datatype sendtypes[], void *recvbuf, const MPI_Count recvcounts[],
                        const MPI_Aint rdispls[], const MPI_Datatype recvtypes[],
                        MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_ALLTOALLW,
                          .in = typed(sendbuf, sendcounts, sdispls, sendtypes, true),
                          .out = typed(recvbuf, recvcounts, rdispls, recvtypes, true)};
    return run(__func__, queue, &call);
}

int MPIX_GpuReduce(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype type,
                   MPI_Op op, int root, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_REDUCE,
                          .in = even(sendbuf, count, type),
                          .out = even(recvbuf, count, type),
                          .root = root,
                          .op = op};
    return run(__func__, queue, &call);
}

int MPIX_GpuAllreduce(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype type,
                      MPI_Op op, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_ALLREDUCE,
                          .in = even(sendbuf, count, type),
                          .out = even(recvbuf, count, type),
                          .op = op};
    return run(__func__, queue, &call);
}

int MPIX_GpuReduce_scatter_block(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                                 MPI_Datatype type, MPI_Op op, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_REDUCE_SCATTER_BLOCK,
                          .in = even(sendbuf, recvcount, type),
                          .out = even(recvbuf, recvcount, type),
                          .op = op};
    return run(__func__, queue, &call);
}

int MPIX_GpuReduce_scatter(const void *sendbuf, void *recvbuf, const int recvcounts[],
                           MPI_Datatype type, MPI_Op op, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_REDUCE_SCATTER,
                          .in = even(sendbuf, 0, type),
                          .out = even(recvbuf, 0, type),
                          .shares = varied(NULL, recvcounts, NULL, type, false),
                          .op = op};
    return run(__func__, queue, &call);
}

int MPIX_GpuReduce_scatter_c(const void *sendbuf, void *recvbuf, const MPI_Count recvcounts[],
                             MPI_Datatype type, MPI_Op op, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_REDUCE_SCATTER,
                          .in = even(sendbuf, 0, type),
                          .out = even(recvbuf, 0, type),
                          .shares = varied(NULL, recvcounts, NULL, type, true),
                          .op = op};
    return run(__func__, queue, &call);
}

int MPIX_GpuScan(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype type, MPI_Op op,
                 MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_SCAN,
                          .in = even(sendbuf, count, type),
                          .out = even(recvbuf, count, type),
                          .op = op};
    return run(__func__, queue, &call);
}

int MPIX_GpuExscan(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype type,
                   MPI_Op op, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_EXSCAN,
                          .in = even(sendbuf, count, type),
                          .out = even(recvbuf, count, type),
                          .op = op};
    return run(__func__, queue, &call);
}

int MPIX_GpuNeighbor_allgather(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                               void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                               MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_NEIGHBOR_ALLGATHER,
                          .in = even(sendbuf, sendcount, sendtype),
                          .out = even(recvbuf, recvcount, recvtype)};
    return run(__func__, queue, &call);
}

int MPIX_GpuNeighbor_allgatherv(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                void *recvbuf, const int recvcounts[], const int displs[],
                                MPI_Datatype recvtype, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_NEIGHBOR_ALLGATHERV,
                          .in = even(sendbuf, sendcount, sendtype),
                          .out = varied(recvbuf, recvcounts, displs, recvtype, false)};
    return run(__func__, queue, &call);
}

int MPIX_GpuNeighbor_allgatherv_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                                  void *recvbuf, const MPI_Count recvcounts[],
                                  const MPI_Aint displs[], MPI_Datatype recvtype,
                                  MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_NEIGHBOR_ALLGATHERV,
                          .in = even(sendbuf, sendcount, sendtype),
                          .out = varied(recvbuf, recvcounts, displs, recvtype, true)};
    return run(__func__, queue, &call);
}

int MPIX_GpuNeighbor_alltoall(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                              void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                              MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_NEIGHBOR_ALLTOALL,
                          .in = even(sendbuf, sendcount, sendtype),
                          .out = even(recvbuf, recvcount, recvtype)};
    return run(__func__, queue, &call);
}

int MPIX_GpuNeighbor_alltoallv(const void *sendbuf, const int sendcounts[], const int sdispls[],
                               MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                               const int rdispls[], MPI_Datatype recvtype, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_NEIGHBOR_ALLTOALLV,
                          .in = varied(sendbuf, sendcounts, sdispls, sendtype, false),
                          .out = varied(recvbuf, recvcounts, rdispls, recvtype, false)};
    return run(__func__, queue, &call);
}

int MPIX_GpuNeighbor_alltoallv_c(const void *sendbuf, const MPI_Count sendcounts[],
                                 const MPI_Aint sdispls[], MPI_Datatype sendtype, void *recvbuf,
                                 const MPI_Count recvcounts[], const MPI_Aint rdispls[],
                                 MPI_Datatype recvtype, MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_NEIGHBOR_ALLTOALLV,
                          .in = varied(sendbuf, sendcounts, sdispls, sendtype, true),
                          .out = varied(recvbuf, recvcounts, rdispls, recvtype, true)};
    return run(__func__, queue, &call);
}

int MPIX_GpuNeighbor_alltoallw(const void *sendbuf, const int sendcounts[],
                               const MPI_Aint sdispls[], const MPI_Datatype sendtypes[],
                               void *recvbuf, const int recvcounts[], const MPI_Aint rdispls[],
                               const MPI_Datatype recvtypes[], MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_NEIGHBOR_ALLTOALLW,
                          .in = typed(sendbuf, sendcounts, sdispls, sendtypes, false),
                          .out = typed(recvbuf, recvcounts, rdispls, recvtypes, false)};
    call.in.large_displacements = call.out.large_displacements = true;
    return run(__func__, queue, &call);
}

int MPIX_GpuNeighbor_alltoallw_c(const void *sendbuf, const MPI_Count sendcounts[],
                                 const MPI_Aint sdispls[], const MPI_Datatype sendtypes[],
                                 void *recvbuf, const MPI_Count recvcounts[],
                                 const MPI_Aint rdispls[], const MPI_Datatype recvtypes[],
                                 MPIX_GpuQueue queue)
{
    mg_collective call = {.kind = MG_CALL_NEIGHBOR_ALLTOALLW,
                          .in = typed(sendbuf, sendcounts, sdispls, sendtypes, true),
                          .out = typed(recvbuf, recvcounts, rdispls, recvtypes, true)};
    return run(__func__, queue, &call);
}
