/* Usage: mpiexec -n 2 finalize world|session|twice
 * Ends MPI with two queues that have not been freed, one of which waits for ever, and prints what
 * is left of them. "twice" does it all again in a second session. Only the patched MPICH's
 * mpicc builds it. */
#include <dirent.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static int count_in(const char *path, const char *words)
{
    char line[512];
    int count = 0;
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file))
        count += strstr(line, words) != NULL;
    if (file)
        fclose(file);
    return count;
}

static int count_threads(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/task");
    for (const struct dirent *each; folder && (each = readdir(folder));) {
        char path[300];
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", each->d_name);
        count += count_in(path, "mpix-gpu");
    }
    if (folder)
        closedir(folder);
    return count;
}

static int run(int sessions, int again)
{
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Comm comm = MPI_COMM_WORLD;
    if (sessions) {
        MPI_Group all;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
        MPI_Comm_create_from_group(all, "finalize", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Group_free(&all);
    } else {
        MPI_Init(NULL, NULL);
    }
    int rank, got = -1, never, key;
    /* In a second session, MPICH 4 gives a new datatype the handle of a predefined one. */
    const int derives = !again || MPICH_NUMVERSION >= 50000000;
    MPI_Datatype type = MPI_INT;
    if (again)
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    if (derives) {
        MPI_Type_contiguous(1, MPI_INT, &type);
        MPI_Type_commit(&type);
    }
    MPIX_GpuQueue queues[2];
    MPI_Comm_rank(comm, &rank);
    for (int i = 0; i < 2; i++)
        MPIX_GpuQueue_create(comm, MPIX_GPU_STREAM_HOST, NULL, MPI_INFO_NULL, &queues[i]);
    MPIX_GpuSendrecv(&rank, 1, type, !rank, 0, &got, 1, MPI_INT, !rank, 0, queues[0],
                     MPI_STATUS_IGNORE);
    MPIX_GpuQueue_wait(queues[0]);
    if (derives)
        MPI_Type_free(&type);
    MPIX_GpuRecv(&never, 1, MPI_INT, !rank, 0, queues[1], MPI_STATUS_IGNORE);
    const int before = count_threads();
    if (sessions) {
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
    } else {
        MPI_Finalize();
    }
    const int threads = count_threads(), segments = count_in("/proc/self/maps", "memfd:mpix-gpu");
    printf("rank %d got %d; %d of %d threads and %d segments are left\n", rank, got, threads,
           before, segments);
    return got != !rank || !before || threads || segments;
}

int main(int argc, char **argv)
{
    const char *model = argc == 2 ? argv[1] : "world";
    return run(strcmp(model, "world") != 0, 0) || (!strcmp(model, "twice") && run(1, 1));
}
