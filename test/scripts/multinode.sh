#!/usr/bin/env bash
# Usage: test/scripts/multinode.sh host|gpu [CASE]..., from the build directory
# The network's tests that need more than a setting: namespaces, faults, and many ranks.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

backend=$1
mpiexec=$PWD/src/layer/mpiexec
checker=$PWD/test/checker/.libs/checker.so
checked=(env MPIX_GPU_LIBFABRIC="$checker" MPIX_GPU_TRANSPORT=dwq)
export XDG_STATE_HOME=$scratch/state

# Usage: on_two_nodes PATTERN COMMAND...  The suite's ranks go into two namespaces with one link.
on_two_nodes() {
    local enter=(unshare --net)
    ((EUID == 0)) || enter+=(--map-root-user)
    "${enter[@]}" ip link add one type veth peer name other || skip "no network namespace can be made"
    expect 0 "$1" "${enter[@]}" "$source_dir/test/two-nodes" "${@:2}"
}

a_halo_runs_across_two_namespaces() {
    on_two_nodes '^ok 1' "$mpiexec" -n 4 test/suite "$backend" 'multinode/a_halo_mixes*'
    on_two_nodes '^ok 1' env MPIX_GPU_LIBFABRIC="$checker" "$mpiexec" -n 4 test/suite "$backend" \
        'multinode/a_halo_mixes*'
}

collectives_cross_nodes_whose_ranks_only_push() {
    on_two_nodes '# ok - coll_reductions' env MPIX_GPU_LINK=pcie TEST_PROGRAMS=10 "$mpiexec" -n 4 test/suite \
        "$backend" coll_movement coll_reductions
}

intra_node_and_inter_node_messages_mix() {
    on_two_nodes '# ok - meshes' "$mpiexec" -n 4 test/suite "$backend" matching pairing graphs \
        random scale grids meshes halo_pieces halo_joins
}

collectives_run_on_nodes_of_several_ranks() {
    on_two_nodes '# ok - coll_errors' "$mpiexec" -n 4 test/suite "$backend" coll_movement coll_reductions \
        coll_neighbours coll_nonblocking coll_counted halves coll_progress coll_ipc_cache coll_errors
    on_two_nodes '# ok - net_plans' env MPIX_GPU_LIBFABRIC="$checker" "$mpiexec" -n 4 test/suite "$backend" \
        'net_plans/*collective*'
    on_two_nodes '# ok - coll_reductions' env TEST_INTERLEAVE=1 "$mpiexec" -n 5 test/suite "$backend" \
        coll_movement coll_reductions
}

a_cut_link_gives_an_error_and_no_wrong_data() {
    local size
    for size in small large; do
        on_two_nodes '^ok 1' "$mpiexec" -n 4 test/suite "$backend" "multinode/a_cut_link_fails_$size*"
        on_two_nodes '^ok 1' env MPIX_GPU_LIBFABRIC="$checker" "$mpiexec" -n 4 test/suite "$backend" \
            "multinode/a_cut_link_fails_$size*"
    done
}

a_failed_write_is_reported_though_its_signal_fires() {
    expect 0 'a deferred entry has failed' "${checked[@]}" CHECKER_FAULT=lost-write \
        "$mpiexec" -n 2 test/suite "$backend" 'multinode/a_signal_without*'
    [[ $backend != host ]] || expect 0 'a deferred entry has failed' "${checked[@]}" CHECKER_FAULT=lost-write \
        "$mpiexec" -n 2 test/suite host 'multinode/a_zero_copy_flag*'
}

too_few_slots_or_counters_only_cost_the_cpu() {
    local lack
    for lack in CHECKER_SLOTS=0 CHECKER_COUNTERS=3 CHECKER_FAULT=no-doorbell CHECKER_FAULT=deaf; do
        expect 0 'need a host thread' "${checked[@]}" "$lack" "$mpiexec" -n 2 test/suite "$backend" \
            'persistent/every_size*' 'direct/every_size*'
    done
    [[ $backend != host ]] ||
        expect 0 'further collectives get none' "${checked[@]}" "$mpiexec" -n 8 test/suite host 'net_plans/collectives_leave*'
}

a_dead_peer_is_noticed() {
    # shellcheck disable=SC2016
    expect 0 '' env MPIX_GPU_TIMEOUT=0 MPIX_GPU_TRANSPORT=proxy "$mpiexec" -n 2 sh -c \
        'test/dead-peer "$0" >>"$1"; until grep -q freed "$1"; do sleep 0.1; done' \
        "$backend" "$scratch/told" || true
    grep 'MPI_ERR_OTHER.*rank 1' "$scratch/told"
    grep freed "$scratch/told"
}

# Usage: footprint RANKS COMMAND...
footprint() {
    expect 0 '# footprint' "${@:2}" "$mpiexec" -n "$1" test/suite host multinode/print_the_footprint >&2
    grep '# footprint' "$scratch/output"
}

# Only the heap may grow: by an address and a pointer for each rank, and by what the MPI allocates.
expect_flat() {
    local few many
    few=$(footprint 8 "$@") many=$(footprint 64 "$@")
    [[ ${few% heap *} == "${many% heap *}" ]]
    ((${many##* } - ${few##* } < 56 * 1024))
}

a_rank_holds_as_much_among_64_as_among_8() {
    [[ $backend == host ]] || skip "it runs on host queues"
    expect_flat "${checked[@]}"
    expect_flat env MPIX_GPU_TRANSPORT=proxy
}

selftest() {
    expect "$1" "$2" env MPIX_GPU_TIMEOUT=2 MPIX_GPU_HMEM=off "${@:3}" "$mpiexec" -n 2 \
        bench/mpix-gpu-info --backend "$backend" --selftest=0.2
}

the_selftest_passes_where_all_is_well() {
    selftest 0 'holds +a store to a doorbell fires' "${checked[@]}"
    selftest 0 'holds +data is visible before its signal' env MPIX_GPU_TRANSPORT=proxy
    selftest 0 'unused +the network reaches'
}

# Usage: expect_order true|false SETTING...
expect_order() {
    expect 0 "ordered=$1" "${checked[@]}" MPIX_GPU_HMEM=off "${@:2}" "$mpiexec" -n 2 bench/mpix-gpu-info --backend "$backend"
}

writes_count_as_ordered_only_while_the_selftest_has_proved_it() {
    rm -rf "$XDG_STATE_HOME"
    expect_order false
    selftest 0 'holds +a signal right behind its data' "${checked[@]}" CHECKER_FAULT=late-data
    expect_order true
    expect_order false MPIX_GPU_ORDERED=off
    expect_order false FI_CXI_MR_TARGET_ORDERING=relaxed
    selftest 0 'unused +a signal right behind its data .*it does not' "${checked[@]}" CHECKER_FAULT=unordered
    expect_order false
}

a_rank_takes_an_adapter_of_the_main_fabric() {
    expect 0 '' env MPIX_GPU_LIBFABRIC="$checker" MPIX_GPU_TRANSPORT=proxy CHECKER_PROVIDER=verbs "$mpiexec" -n 3 \
        bench/mpix-gpu-info --backend "$backend"
    [[ $(grep -o 'nic=[^ ]*' "$scratch/output" | xargs) == 'nic=mlx5_1 nic=mlx5_2 nic=mlx5_1' ]]
}

# Usage: warns_once TEXT
warns_once() {
    [[ $(grep -c -- "$1" "$scratch/output") == 1 ]]
}

slower_ways_are_warned_of_once() {
    on_two_nodes 'set MPIX_GPU_PROVIDER=tcp' "$mpiexec" -n 4 test/suite "$backend" scale
    warns_once 'go over IP'
    (($(nproc) > 1)) || return 0
    expect 0 'srun -c 2' env MPIX_GPU_TRANSPORT=proxy "$mpiexec" -n 1 taskset -c "$(
        taskset -cp $$ | grep -Eo '[0-9]+$')" test/suite "$backend" scale
    warns_once 'no core of its own'
}

# Prints the model's two changes against the paper, in per cent, after each row's first cell.
changes_in_model() {
    expect 0 '^Model' "$source_dir/bench/mpix-gpu-model" "$@" >&2
    sed -nE 's/^\| ([0-9]+) .*\(([-+][0-9]+)%\).*\(([-+][0-9]+)%\).*/\1 \2 \3/p' "$scratch/output"
}

# The model's figures follow from the entries alone, so nothing is timed here.
the_model_has_no_size_slower_than_the_papers() {
    [[ $backend == host ]] || skip "it runs on host queues"
    changes_in_model pingpong | awk '$2 > 0 || $3 > ($1 <= 131072 ? -20 : 0) { bad = 1 } END { exit bad || NR < 10 }'
    expect 2 'not a positive' "$source_dir/bench/mpix-gpu-model" pingpong --link 0
}

a_halo_of_26_neighbours_takes_32_entries() {
    [[ $backend == host ]] || skip "it runs on host queues"
    expect 0 '26 peers: 32 entries' "${checked[@]}" "$mpiexec" -n 27 test/suite host 'net_plans/a_halo_takes*'
}

one_command_writes_a_sites_report() {
    local report="$scratch/a report.txt" command=$PWD/bench/mpix-gpu-report
    [[ $backend == host ]] || skip "it takes the GPU by itself"
    [[ -e $command ]] || { command=$scratch/mpix-gpu-report && cp "$source_dir/bench/mpix-gpu-report" "$command"; }
    ln -sf "$PWD"/bench/mpix-gpu-{info,bench} "$scratch"
    expect 0 'All parts have passed' env MPIX_GPU_TRANSPORT=proxy "$command" --seconds 1 --output "$report" "$mpiexec" -n 3
    grep -E 'self-test has passed' "$report"
    grep -E '^ *4 MiB +exchange' "$report"
    expect 2 'exists' "$command" --output "$report" "$mpiexec"
    expect 1 'FAILED: Self-test' "$command" --output "$scratch/failed" false
}

the_selftest_names_what_fails() {
    selftest 1 'FAILS +a queue can be made' env MPIX_GPU_TRANSPORT=dwq MPIX_GPU_LIBFABRIC=/nowhere
    selftest 1 'FAILS +each process has trigger slots' "${checked[@]}" CHECKER_SLOTS=3
    selftest 1 'FAILS +the stream can map' "${checked[@]}" CHECKER_FAULT=no-doorbell
    selftest 1 'does not reach its counter' "${checked[@]}" CHECKER_FAULT=deaf
    selftest 1 'FAILS +the data is read when' "${checked[@]}" CHECKER_FAULT=early
}

(($# > 1)) || set -- "$1" a_halo_runs_across_two_namespaces intra_node_and_inter_node_messages_mix \
    collectives_run_on_nodes_of_several_ranks \
    a_cut_link_gives_an_error_and_no_wrong_data a_failed_write_is_reported_though_its_signal_fires \
    too_few_slots_or_counters_only_cost_the_cpu a_dead_peer_is_noticed \
    collectives_cross_nodes_whose_ranks_only_push \
    a_rank_holds_as_much_among_64_as_among_8 the_selftest_passes_where_all_is_well \
    the_selftest_names_what_fails writes_count_as_ordered_only_while_the_selftest_has_proved_it \
    a_rank_takes_an_adapter_of_the_main_fabric slower_ways_are_warned_of_once \
    the_model_has_no_size_slower_than_the_papers a_halo_of_26_neighbours_takes_32_entries \
    one_command_writes_a_sites_report
run_cases "${@:2}"
