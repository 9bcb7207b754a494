#!/usr/bin/env bash
# Usage: test/scripts/pool.sh [CASE]..., from the build directory
# The CXL pool's command, its flushes, and in the patched MPICH whole jobs over it.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

tool=$PWD/src/cxl/mpix-cxl-pool units=$PWD/test/cxl/units windows=$PWD/test/cxl/windows
bench=$PWD/bench/mpix-gpu-bench hosts=$source_dir/test/pool-hosts pool=$scratch/pool
export FI_PROVIDER_PATH=$PWD/src/cxl/.libs MPIX_CXL_POOL=$pool

# Usage: refused PATTERN COMMAND...  The pool's file stays as it is.
refused() {
    local before
    before=$(cksum <"$pool")
    expect failure "$@"
    [[ $(cksum <"$pool") == "$before" ]]
}

new_pool() {
    rm -f "$pool"
    "$tool" format "$pool" "${1:-32M}"
}

# Usage: poke OFFSET BYTES
poke() {
    printf '%b' "$2" | dd of="$pool" bs=1 seek="$1" conv=notrunc status=none
}

is_empty() {
    expect 0 '^0 objects' "$tool" list "$pool"
}

# Usage: with_each_bad_pool COMMAND...
with_each_bad_pool() {
    rm -f "$pool"
    expect failure 'cannot be opened.*mpix-cxl-pool format' "$@"
    [[ ! -e $pool ]]
    echo short >"$pool"
    refused 'too small to be a pool' "$@"
    seq 100000 >"$pool"
    refused 'holds other data' "$@"
    head -c 4M /dev/zero >"$pool"
    refused 'is not formatted' "$@"
    new_pool 4M
    truncate -s 3M "$pool"
    refused 'too small: it has 3145728' "$@"
    poke 24 '\01'
    refused 'header .* is damaged' "$@"
    poke 16 '\02'
    refused 'has format version 2, but' "$@"
}

the_command_says_what_is_wrong_with_a_pool() {
    with_each_bad_pool "$tool" list "$pool"
    with_each_bad_pool "$tool" reclaim "$pool"
    expect 1 'neither a dax device nor' "$tool" list "$scratch"
    expect 1 'neither a dax device nor' "$tool" format /dev/null 4M
}

format_overwrites_only_zeros_unless_forced() {
    new_pool 4M
    refused 'is a pool already' "$tool" format "$pool" 4M
    poke 16 '\02'
    refused 'other data, or a pool of another version' "$tool" format "$pool" 4M
    head -c 4M /dev/zero >"$pool"
    poke 4000000 x
    refused 'other data' "$tool" format "$pool" 2M
    expect 0 ' 2097152 bytes, 3 seats' "$tool" format "$pool" '2 MiB' --hosts 3 --force
    for size in '' 4X -4M 1.5G 99999999999999999999 99999999T; do
        refused 'must be a whole number' "$tool" format --force -- "$pool" "$size"
    done
    refused 'too small' "$tool" format "$pool" 1M --force
    refused 'too large' "$tool" format "$pool" 9T --force
    refused 'from 1 to 255 hosts' "$tool" format "$pool" 4M --force --hosts 0
    refused 'must be software, hardware or' env MPIX_CXL_COHERENCE=no "$tool" list "$pool"
    expect 2 'the command is' "$tool"
}

# Usage: sites FOLDER
sites() {
    cat "$source_dir/$1"/*.c | tr '\n' ' ' |
        grep -oE '(mg_lines_(publish|refresh)|sync_window|mg_window_sync)\([^";{]*"[a-z ]+"' | cut -d'"' -f2 | sort -u
}

no_flush_of_the_pool_can_be_left_out() {
    expect 0 '^ok 6' "$units" flushes
    (($(sites src/cxl | wc -l) >= 15))
    sites src/cxl | while read -r site; do
        MPIX_CXL_OMIT=$site expect failure '^not ok' "$units" flushes
    done
}

the_units_pass_with_evictions_and_with_real_flushes() {
    for seed in 1 2 3; do
        MPIX_CXL_SEED=$seed expect 0 '# ok - provider' "$units"
    done
    for mode in software hardware; do
        MPIX_CXL_COHERENCE=$mode expect 0 '# ok - flushes' "$units" flushes
        MPIX_CXL_COHERENCE=$mode expect 0 '# ok - provider' "$units" provider
    done
}

the_flushes_compile_for_aarch64() {
    local include
    command -v aarch64-linux-gnu-gcc || skip "no cross compiler"
    include=$(sed -n 's/^MPI_CFLAGS = //p' Makefile)
    # shellcheck disable=SC2086
    aarch64-linux-gnu-gcc -D_GNU_SOURCE -O2 -Wall -Wextra -Werror -I"$source_dir"/{src,mpix_gpu} $include \
        -shared -fPIC "$source_dir"/src/cxl/{medium,ring,window}.c -o "$scratch/arm.so"
    aarch64-linux-gnu-objdump -d "$scratch/arm.so" >"$scratch/arm.s"
    grep -E 'dc\s+civac' "$scratch/arm.s"
    grep -E 'dsb\s+sy' "$scratch/arm.s"
}

# The installed library finds the installed provider.
need_patched() {
    [[ -e ../base.done ]] || skip "this is the layer"
    unset FI_PROVIDER_PATH
    TEST_MPIEXEC=$(sed -n 's/^prefix = //p' Makefile)/bin/mpiexec
    export TEST_MPIEXEC FI_PROVIDER=cxlpool
    new_pool
}

a_job_says_what_is_wrong_with_its_pool() {
    need_patched
    MPIX_CXL_POOL='' expect failure 'MPIX_CXL_POOL must name' "$hosts" -n 2 "$windows"
    MPIX_CXL_RING=1 expect failure 'MPIX_CXL_RING is "1"' "$hosts" -n 2 "$windows"
    MPIX_CXL_RING=30000000 expect failure 'pool .* is full' "$hosts" -n 2 "$windows"
    expect failure '^mpix-gpu.*MPI_Win_allocate: .*is full' "$hosts" -n 2 "$windows" overfill
    expect failure '^mpix-gpu.*MPI_Put: .*outside the 4 bytes' "$hosts" -n 2 "$windows" overrun
    "$tool" format "$pool.other" 4M
    expect failure 'in another pool' "$TEST_MPIEXEC" -n 1 "$windows" : -n 1 \
        env MPIX_CXL_POOL="$pool.other" "$windows"
    with_each_bad_pool "$hosts" -n 2 "$windows"
}

windows_are_right_in_every_mode() {
    need_patched
    for mode in software hardware simulated; do
        MPIX_CXL_COHERENCE=$mode expect 0 'all is right' "$hosts" -n 3 "$windows"
    done
    MPIX_CXL_COHERENCE=simulated MPIX_CXL_EDGES=lock expect 0 'all is right' "$hosts" -n 3 "$windows"
    TEST_HOSTS=2 expect 0 'all is right' "$hosts" -n 4 "$windows"
    MPIX_CXL_WINDOWS=off expect 0 'all is right' "$hosts" -n 2 "$windows" epochs
    is_empty
}

no_flush_of_an_epoch_can_be_left_out() {
    need_patched
    export MPIX_CXL_COHERENCE=simulated MPIX_CXL_SEED=0
    expect 0 'all is right' "$hosts" -n 2 "$windows" epochs
    local all
    mapfile -t all < <(sites src/mpich/rma)
    ((${#all[@]} >= 9))
    for site in "${all[@]}"; do
        MPIX_CXL_OMIT=$site expect failure '^wrong on rank' "$hosts" -n 2 "$windows" epochs
    done
}

jobs_share_a_pool_and_a_killed_one_leaves_nothing() {
    need_patched
    # shellcheck disable=SC2016
    timeout 100 "$hosts" -n 2 sh -c 'echo $$ >>"$0"; exec "$@"' "$scratch/processes" "$bench" host \
        --cases put --sizes 1M --steps 1000000 --samples 1000 &
    local launcher=$! processes
    until "$tool" list "$pool" | grep 'object window-.*,'; do
        kill -0 $launcher
        sleep 0.05
    done
    expect 0 '^put +4 KiB' "$hosts" -n 2 "$bench" host --sizes 8,4K --steps 50 --samples 2
    expect 1 'is in use' "$tool" format "$pool" 32M --force
    mapfile -t processes <"$scratch/processes"
    kill -KILL "${processes[@]}"
    wait $launcher || true
    expect 0 'object window-.*abandoned' "$tool" list "$pool"
    expect 0 'all is right' "$hosts" -n 2 "$windows" epochs
    is_empty
}

(($#)) || set -- the_command_says_what_is_wrong_with_a_pool format_overwrites_only_zeros_unless_forced \
    no_flush_of_the_pool_can_be_left_out the_units_pass_with_evictions_and_with_real_flushes \
    the_flushes_compile_for_aarch64 a_job_says_what_is_wrong_with_its_pool \
    windows_are_right_in_every_mode no_flush_of_an_epoch_can_be_left_out \
    jobs_share_a_pool_and_a_killed_one_leaves_nothing
run_cases "$@"
