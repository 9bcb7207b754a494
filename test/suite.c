/* Usage: mpiexec -n N suite host|gpu [GROUP[/CASE]]...
 * Rank 0 prints the results as TAP. Only the datatypes, halos and collectives run on one rank. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

extern const group direct_group, matching_group, persistent_group, pairing_group,
    request_import_group, queues_group, errors_group, timeouts_group, memory_group, graphs_group,
    streams_group, cpu_free_group, random_group, scale_group, network_group, datatypes_group,
    grids_group, meshes_group, halo_errors_group, coll_movement_group, coll_reductions_group,
    coll_progress_group, coll_ipc_cache_group, coll_errors_group, device_calls_group,
    copy_engines_group, binding_calls_group, stalls_group, check_mode_group, stats_group,
    limits_group, process_group, leaks_group, allocations_group, pending_waits_group, soak_group,
    multinode_group, gpu_runtime_group;
/* The groups from `stalls` on run only when they are named. */
static const group *const groups[] = {
    &direct_group,        &matching_group,       &persistent_group,
    &pairing_group,       &request_import_group, &queues_group,
    &errors_group,        &timeouts_group,       &memory_group,
    &graphs_group,        &streams_group,        &cpu_free_group,
    &random_group,        &scale_group,          &network_group,
    &datatypes_group,     &grids_group,          &meshes_group,
    &halo_errors_group,   &coll_movement_group,  &coll_reductions_group,
    &coll_progress_group, &coll_ipc_cache_group, &coll_errors_group,
    &device_calls_group,  &copy_engines_group,   &binding_calls_group,
    &stalls_group,        &check_mode_group,     &stats_group,
    &limits_group,        &process_group,        &leaks_group,
    &allocations_group,   &pending_waits_group,  &soak_group,
    &multinode_group,     &gpu_runtime_group,    NULL};

static int run_group(const group *chosen, bool available)
{
    if (available)
        return _cmocka_run_group_tests(chosen->name, chosen->cases, (size_t)chosen->count, NULL,
                                       NULL);
    for (int i = 0; i < chosen->count; i++)
        printf("ok %d # SKIP %s: no GPU\n", i + 1, chosen->cases[i].name);
    return 0;
}

static int run_named(const char *name, bool available)
{
    const size_t length = strcspn(name, "/");
    cmocka_set_test_filter(name[length] ? name + length + 1 : NULL);
    for (int i = 0; groups[i]; i++)
        if (strlen(groups[i]->name) == length && !strncmp(groups[i]->name, name, length))
            return run_group(groups[i], available);
    harness_die("there is no group %s", name);
}

/* Half of the ranks go into each of the namespaces of test/two-nodes. With TEST_INTERLEAVE, every
 * third goes into the second. */
static void enter_node(void)
{
    char *nodes = getenv("TEST_NODES"), path[48];
    if (!nodes)
        return;
    const long first = strtol(nodes, &nodes, 10), second = strtol(nodes, NULL, 10);
    snprintf(path, sizeof path, "/proc/%ld/ns/net",
             (getenv("TEST_INTERLEAVE") ? rank % 3 != 1 : 2 * rank < size) ? first : second);
    barrier();
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || setns(fd, CLONE_NEWNET) || close(fd))
        harness_die("cannot enter %s", path);
}

int main(int argc, char **argv)
{
    int provided, failed = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    kind = argc > 1 ? harness_kind_named(argv[1]) : -1;
    if (kind < 0 || (size < 2 && argc == 2))
        harness_die("usage: mpiexec -n 2 suite host|gpu [GROUP[/CASE]]...");

    enter_node();
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    cmocka_set_message_output(CM_OUTPUT_TAP);
    if (rank != 0 && !freopen("/dev/null", "w", stdout))
        harness_die("cannot open /dev/null");
    const bool available = !on_gpu() || harness_best_kind() == kind;
    for (int i = 2; i < argc; i++)
        failed += run_named(argv[i], available);
    for (int i = 0; argc == 2 && groups[i] != &stalls_group; i++)
        failed += run_group(groups[i], available);
    barrier();
    MPI_Finalize();
    return failed != 0;
}
