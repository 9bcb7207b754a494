#!/usr/bin/env bash
# Usage: test/scripts/links.sh host|gpu [CASE]..., from the build directory
# What mpix-gpu-info says of the links between GPUs, which are simulated here.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

backend=$1

# Usage: info STATUS PATTERN OPTION SETTING...
info() {
    expect "$1" "$2" env "${@:4}" src/layer/mpiexec -n 3 bench/mpix-gpu-info --backend "$backend" ${3:+"$3"}
}

each_pair_shows_its_link_and_its_way() {
    info 0 'to ranks 1-2: transport=ipc link=nvlink way=push\+pull ' '' MPIX_GPU_LINK=nvlink
    info 0 'to ranks 1-2: transport=ipc link=pcie way=push ' '' MPIX_GPU_LINK=pcie
    info 0 'to rank 1: transport=shm link=xgmi way=host ' '' MPIX_GPU_LINK=xgmi MPIX_GPU_UNREACHABLE=1
    grep 'to rank 2: transport=ipc link=xgmi' "$scratch/output"
}

an_unknown_link_only_pushes_and_is_warned_of_once() {
    info 0 'link=unknown way=push ' '' MPIX_GPU_LINK=unknown
    [[ $(grep -c 'is unknown, .*MPIX_GPU_PUSH_ONLY=off' "$scratch/output") == 1 ]]
}

the_selftest_loads_every_link() {
    info 0 'holds +each GPU maps .*\(nvlink\)' --selftest=0.2 MPIX_GPU_LINK=nvlink
    grep -E 'holds +of two GPUs that start at once' "$scratch/output"
    grep -E 'holds +collectives cross the links' "$scratch/output"
}

the_selftest_names_a_link_that_is_not_used() {
    info 1 'FAILS +each GPU maps' --selftest=0.2 MPIX_GPU_LINK=pcie MPIX_GPU_UNREACHABLE=2
    grep 'writes to that of rank 2 is lost' "$scratch/output"
    grep 'on rank 0: messages to rank 2 go through host memory' "$scratch/output"
}

(($# > 1)) || set -- "$1" each_pair_shows_its_link_and_its_way the_selftest_loads_every_link \
    an_unknown_link_only_pushes_and_is_warned_of_once the_selftest_names_a_link_that_is_not_used
run_cases "${@:2}"
