/* Usage: mpiexec -n N suite host|gpu [GROUP[/CASE]]...
 * Rank 0 prints the results as TAP. Only the datatypes, halos and collectives run on one rank. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

extern const group direct_group, matching_group, persistent_group, pairing_group, queues_group,
    errors_group, faults_group, memory_group, graphs_group, stopped_group, random_group,
    scale_group, datatypes_group, grids_group, meshes_group, halo_errors_group, imports_group,
    network_group, stalls_group, checks_group, stats_group, limits_group, field_group, soak_group,
    scenes_group, hazards_group, movements_group, reductions_group, meetings_group, kernels_group,
    engines_group, bindings_group, process_group, streams_group, leaks_group;
/* Those from the stalls on run only by name. */
static const group *const groups[] = {
    &direct_group,     &matching_group, &persistent_group,  &pairing_group,
    &imports_group,    &queues_group,   &errors_group,      &faults_group,
    &memory_group,     &graphs_group,   &streams_group,     &stopped_group,
    &random_group,     &scale_group,    &network_group,     &datatypes_group,
    &grids_group,      &meshes_group,   &halo_errors_group, &movements_group,
    &reductions_group, &meetings_group, &kernels_group,     &engines_group,
    &bindings_group,   &stalls_group,   &checks_group,      &stats_group,
    &limits_group,     &process_group,  &leaks_group,       &field_group,
    &soak_group,       &scenes_group,   &hazards_group,     NULL};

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
    rig_die("there is no group %s", name);
}

/* Half of the ranks go into each of the namespaces of test/two-nodes. With TEST_DEAL, every third
 * goes into the second. */
static void enter_node(void)
{
    char *nodes = getenv("TEST_NODES"), path[48];
    if (!nodes)
        return;
    const long first = strtol(nodes, &nodes, 10), second = strtol(nodes, NULL, 10);
    snprintf(path, sizeof path, "/proc/%ld/ns/net",
             (getenv("TEST_DEAL") ? rank % 3 != 1 : 2 * rank < size) ? first : second);
    barrier();
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || setns(fd, CLONE_NEWNET) || close(fd))
        rig_die("cannot enter %s", path);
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
    kind = argc > 1 ? rig_kind_named(argv[1]) : -1;
    if (kind < 0 || (size < 2 && argc == 2))
        rig_die("usage: mpiexec -n 2 suite host|gpu [GROUP[/CASE]]...");

    enter_node();
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    cmocka_set_message_output(CM_OUTPUT_TAP);
    if (rank != 0 && !freopen("/dev/null", "w", stdout))
        rig_die("cannot open /dev/null");
    const bool available = !on_gpu() || rig_best_kind() == kind;
    for (int i = 2; i < argc; i++)
        failed += run_named(argv[i], available);
    for (int i = 0; argc == 2 && groups[i] != &stalls_group; i++)
        failed += run_group(groups[i], available);
    barrier();
    MPI_Finalize();
    return failed != 0;
}
