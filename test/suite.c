/* Usage: mpiexec -n N suite host|gpu [FILTER]...
 *        suite --list [FILTER]...
 * A filter is GROUP or GROUP/PATTERN, with the shell's wildcards, and each must match some case.
 * Rank 0 prints the results as TAP. Only the datatypes, halos and collectives run on one rank. */
#include <fcntl.h>
#include <fnmatch.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device-memory.h"

extern const group direct_group, batches_group, gets_group, progress_group, matching_group,
    persistent_group, pairing_group, request_import_group, queues_group, errors_group,
    timeouts_group, memory_group, graphs_group, streams_group, cpu_free_group, random_group,
    scale_group, network_group, zero_copy_group, net_plans_group, datatypes_group, grids_group,
    meshes_group, halo_errors_group, coll_movement_group, coll_reductions_group,
    coll_progress_group, coll_ipc_cache_group, coll_errors_group, coll_neighbours_group,
    coll_nonblocking_group, coll_counted_group, halves_group, halo_pieces_group, halo_joins_group,
    device_calls_group, copy_engines_group, binding_calls_group, kernels_group, stalls_group,
    check_mode_group, stats_group, limits_group, process_group, leaks_group, allocations_group,
    pending_waits_group, further_queues_group, paths_group, soak_group, multinode_group,
    gpu_runtime_group;
extern const group plain_messages_group, plain_collectives_group, plain_windows_group,
    stream_comms_group;
/* The groups from `stalls` on run only when they are named. */
static const group *const groups[] = {&direct_group,
                                      &matching_group,
                                      &batches_group,
                                      &gets_group,
                                      &progress_group,
                                      &persistent_group,
                                      &pairing_group,
                                      &request_import_group,
                                      &queues_group,
                                      &further_queues_group,
                                      &paths_group,
                                      &errors_group,
                                      &timeouts_group,
                                      &memory_group,
                                      &graphs_group,
                                      &streams_group,
                                      &cpu_free_group,
                                      &random_group,
                                      &scale_group,
                                      &network_group,
                                      &zero_copy_group,
                                      &net_plans_group,
                                      &datatypes_group,
                                      &grids_group,
                                      &meshes_group,
                                      &halo_pieces_group,
                                      &halo_joins_group,
                                      &halo_errors_group,
                                      &coll_movement_group,
                                      &coll_reductions_group,
                                      &coll_neighbours_group,
                                      &coll_nonblocking_group,
                                      &coll_counted_group,
                                      &halves_group,
                                      &coll_progress_group,
                                      &coll_ipc_cache_group,
                                      &coll_errors_group,
                                      &device_calls_group,
                                      &copy_engines_group,
                                      &binding_calls_group,
                                      &kernels_group,
                                      &stalls_group,
                                      &check_mode_group,
                                      &stats_group,
                                      &limits_group,
                                      &process_group,
                                      &leaks_group,
                                      &allocations_group,
                                      &pending_waits_group,
                                      &soak_group,
                                      &multinode_group,
                                      &gpu_runtime_group,
#ifdef MG_GRAFT
                                      &plain_messages_group,
                                      &plain_collectives_group,
                                      &plain_windows_group,
                                      &stream_comms_group,
#endif
                                      NULL};

/* Returns the cases of one group that the filter matches, which may be none. The caller frees them.
 */
static group select_cases(const char *filter)
{
    const size_t length = strcspn(filter, "/");
    const char *pattern = filter[length] ? filter + length + 1 : "*";
    for (const group *const *each = groups; *each; each++) {
        const group all = **each;
        if (strlen(all.name) != length || strncmp(all.name, filter, length) != 0)
            continue;
        struct CMUnitTest *cases = host_memory((size_t)all.count * sizeof *cases);
        int count = 0;
        for (int i = 0; i < all.count; i++)
            if (!fnmatch(pattern, all.cases[i].name, 0))
                cases[count++] = all.cases[i];
        return (group){all.name, cases, count};
    }
    return (group){0};
}

typedef int group_action(const group *chosen);

/* Applies the action to what each filter matches or, with no filter, to the groups before `end`.
 * Returns the number of failures, and a filter that matches nothing is one. */
static int for_each_group(int count, char **filters, const group *end, group_action *action)
{
    int failed = 0;
    for (int i = 0; count == 0 && groups[i] != end; i++)
        failed += action(groups[i]);
    for (int i = 0; i < count; i++) {
        const group chosen = select_cases(filters[i]);
        if (chosen.count == 0)
            fprintf(stderr, "suite: no case matches \"%s\"; `suite --list` shows them all\n",
                    filters[i]);
        failed += chosen.count == 0 ? 1 : action(&chosen);
        free((void *)chosen.cases);
    }
    return failed;
}

static int ignore_cases(const group *chosen)
{
    (void)chosen;
    return 0;
}

static int list_cases(const group *chosen)
{
    for (int i = 0; i < chosen->count; i++)
        printf("%s/%s\n", chosen->name, chosen->cases[i].name);
    return 0;
}

static int skip_cases(const group *chosen)
{
    for (int i = 0; i < chosen->count; i++)
        printf("ok %d # SKIP %s: no GPU\n", i + 1, chosen->cases[i].name);
    return 0;
}

static int run_cases(const group *chosen)
{
    return _cmocka_run_group_tests(chosen->name, chosen->cases, (size_t)chosen->count, NULL, NULL);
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
    if (argc > 1 && !strcmp(argv[1], "--list"))
        return for_each_group(argc - 2, argv + 2, NULL, list_cases) != 0;
    /* A wrong filter fails at once, and not after the cases before it. */
    if (argc > 2 && for_each_group(argc - 2, argv + 2, NULL, ignore_cases))
        return EXIT_FAILURE;

#ifdef MG_GRAFT
    if (argc > 1 && !strcmp(argv[1], "host"))
        device_memory_declare();
#endif
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    kind = argc > 1 ? harness_kind_named(argv[1]) : -1;
    if (kind < 0 || (size < 2 && argc == 2))
        harness_die("usage: mpiexec -n 2 suite host|gpu [GROUP[/PATTERN]]...");

    enter_node();
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    cmocka_set_message_output(CM_OUTPUT_TAP);
    if (rank != 0 && !freopen("/dev/null", "w", stdout))
        harness_die("cannot open /dev/null");
    const bool available = !on_gpu() || harness_best_kind() == kind;
    harness first = {0};
    const bool keeps_first = available && has_first_queue();
    if (keeps_first)
        OK(harness_open(&first, kind, MPI_COMM_WORLD, MPI_INFO_NULL));
    const int failed =
        for_each_group(argc - 2, argv + 2, &stalls_group, available ? run_cases : skip_cases);
    if (keeps_first)
        harness_close(&first);
    barrier();
    MPI_Finalize();
    return failed != 0;
}
