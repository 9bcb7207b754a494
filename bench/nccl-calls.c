/* Loads NCCL, and keeps the process's one communicator. */
#include "nccl-calls.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* Values of NCCL's binary interface. A version is 10000 * major + 100 * minor + patch. */
enum { TYPE_BYTE = 1, TYPE_FLOAT = 7, TYPE_DOUBLE = 8, TYPE_BFLOAT16 = 9 };
enum { OP_SUM = 0, OP_MAX = 2, ID_BYTES = 128 };
enum { OLDEST_VERSION = 23000 };

typedef struct unique_id {
    char bytes[ID_BYTES];
} unique_id;

static struct {
    int (*GetVersion)(int *version);
    const char *(*GetErrorString)(int result);
    int (*GetUniqueId)(unique_id *id);
    int (*CommInitRank)(void **comm, int size, unique_id id, int rank);
    int (*CommDestroy)(void *comm);
    int (*GroupStart)(void);
    int (*GroupEnd)(void);
    int (*Send)(const void *in, size_t count, int type, int peer, void *comm, void *stream);
    int (*Recv)(void *out, size_t count, int type, int peer, void *comm, void *stream);
    int (*AllReduce)(const void *in, void *out, size_t count, int type, int op, void *comm,
                     void *stream);
    int (*Broadcast)(const void *in, void *out, size_t count, int type, int root, void *comm,
                     void *stream);
    int (*AllGather)(const void *in, void *out, size_t count, int type, void *comm, void *stream);
    void *comm, *stream;
    int size;
    char obstacle[512];
} nccl;

#define FIND(library, name) find(library, "nccl" #name, (void *)&nccl.name)
#define GIVE_UP(...) (snprintf(nccl.obstacle, sizeof nccl.obstacle, __VA_ARGS__), false)
#define MUST(name, ...) must(nccl.name(__VA_ARGS__), "nccl" #name)

static void must(int result, const char *call)
{
    if (result)
        harness_die("mpix-gpu-bench: %s: %s", call, nccl.GetErrorString(result));
}

static bool find(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    memcpy(function, (void *)&symbol, sizeof symbol);
    return symbol || GIVE_UP("libnccl.so.2 has no %s", name);
}

static bool load(void)
{
    int version = 0;
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return GIVE_UP("%s", dlerror());
    if (!FIND(library, GetVersion))
        return false;
    if (nccl.GetVersion(&version) || version < OLDEST_VERSION)
        return GIVE_UP("it needs NCCL 2.30 or later, but libnccl.so.2 is %d.%d", version / 10000,
                       version / 100 % 100);
    return FIND(library, GetErrorString) && FIND(library, GetUniqueId) &&
           FIND(library, CommInitRank) && FIND(library, CommDestroy) && FIND(library, GroupStart) &&
           FIND(library, GroupEnd) && FIND(library, Send) && FIND(library, Recv) &&
           FIND(library, AllReduce) && FIND(library, Broadcast) && FIND(library, AllGather);
}

static bool join(void)
{
    unique_id id = {{0}};
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &nccl.size);
    int result = rank ? 0 : nccl.GetUniqueId(&id);
    MPI_Bcast(&result, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (result)
        return GIVE_UP("ncclGetUniqueId: %s", nccl.GetErrorString(result));
    MPI_Bcast(&id, ID_BYTES, MPI_BYTE, 0, MPI_COMM_WORLD);
    result = nccl.CommInitRank(&nccl.comm, nccl.size, id, rank);
    if (!result)
        return true;
    nccl.comm = NULL;
    return GIVE_UP("ncclCommInitRank: %s. Ranks that share a GPU need "
                   "NCCL_MULTI_RANK_GPU_ENABLE=1 in the environment",
                   nccl.GetErrorString(result));
}

/* Collective. All ranks get the obstacle of the first one that has any. */
static bool all_succeeded(bool succeeded)
{
    int first = INT32_MAX;
    if (!succeeded)
        MPI_Comm_rank(MPI_COMM_WORLD, &first);
    harness_allreduce(&first, 1, MPI_INT, MPI_MIN);
    if (first != INT32_MAX)
        MPI_Bcast(nccl.obstacle, sizeof nccl.obstacle, MPI_CHAR, first, MPI_COMM_WORLD);
    return first == INT32_MAX;
}

const char *nccl_open(const harness *stream)
{
    if (stream->kind != MPIX_GPU_STREAM_CUDA)
        return "it needs a CUDA GPU";
    nccl.stream = stream->stream;
    return all_succeeded(load()) && all_succeeded(join()) ? NULL : nccl.obstacle;
}

void nccl_close(void)
{
    if (nccl.comm)
        MUST(CommDestroy, nccl.comm);
    nccl.comm = NULL;
}

void nccl_group_start(void)
{
    must(nccl.GroupStart(), "ncclGroupStart");
}

void nccl_group_end(void)
{
    must(nccl.GroupEnd(), "ncclGroupEnd");
}

void nccl_send(const char *buffer, size_t bytes, int peer)
{
    MUST(Send, buffer, bytes, TYPE_BYTE, peer, nccl.comm, nccl.stream);
}

void nccl_recv(char *buffer, size_t bytes, int peer)
{
    MUST(Recv, buffer, bytes, TYPE_BYTE, peer, nccl.comm, nccl.stream);
}

void nccl_allreduce(const char *in, char *out, size_t bytes, MPI_Op op)
{
    MUST(AllReduce, in, out, bytes / sizeof(double), TYPE_DOUBLE, op == MPI_MAX ? OP_MAX : OP_SUM,
         nccl.comm, nccl.stream);
}

void nccl_sum(const char *in, char *out, size_t count, MPI_Datatype type)
{
    MUST(AllReduce, in, out, count, type == MPI_FLOAT ? TYPE_FLOAT : TYPE_BFLOAT16, OP_SUM,
         nccl.comm, nccl.stream);
}

void nccl_bcast(char *buffer, size_t bytes, int root)
{
    MUST(Broadcast, buffer, buffer, bytes, TYPE_BYTE, root, nccl.comm, nccl.stream);
}

void nccl_allgather(const char *in, char *out, size_t piece)
{
    MUST(AllGather, in, out, piece, TYPE_BYTE, nccl.comm, nccl.stream);
}

void nccl_alltoall(const char *in, char *out, size_t piece)
{
    nccl_group_start();
    for (int peer = 0; peer < nccl.size; peer++) {
        nccl_recv(out + (size_t)peer * piece, piece, peer);
        nccl_send(in + (size_t)peer * piece, piece, peer);
    }
    nccl_group_end();
}
