#!/usr/bin/env bash
# Ranks that are killed or end, from the build directory. TEST_KILLS is the number of random ones.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

mpiexec=$PWD/src/layer/mpiexec

# Usage: lose_a_peer BACKEND [unused]
lose_a_peer() {
    local output=$scratch/survivor-$1${2-}
    # The shells keep the launcher from ending the survivor early.
    # shellcheck disable=SC2016
    MPIX_GPU_TIMEOUT=0 timeout 60 "$mpiexec" -n 2 sh -c \
        'test/dead-peer "$@" >>"$0"; until grep -q freed "$0"; do sleep 0.1; done' \
        "$output" "$@" || true
    grep 'MPI_ERR_OTHER: .*rank 1 has died' "$output"
    grep freed "$output"
}

a_dead_peer_releases_the_host_stream() {
    lose_a_peer host
}

a_dead_peer_releases_the_gpu_stream() {
    need_gpu
    lose_a_peer gpu
}

a_dead_peer_fails_the_first_use_of_a_further_queue() {
    lose_a_peer host unused
}

# Usage: end_with_an_unreported_error BACKEND  The programs would sleep for longer than `expect` lets them.
end_with_an_unreported_error() {
    local program=("$mpiexec" -n 2 test/unreported-error "$1")
    MPIX_GPU_TIMEOUT=0.3 expect failure 'timeout after 0.3 s' "${program[@]}" timeout 1000
    expect failure 'with tag 5 has 8 bytes' "${program[@]}" truncation 1000
    expect failure 'with tag 5 has 8 bytes' "${program[@]}" truncation 0.5
    expect 0 'rank 0 has come to its end' "${program[@]}" nothing 0.5
}

an_error_that_no_call_returns_ends_the_job() {
    end_with_an_unreported_error host
}

an_error_that_no_call_returns_ends_a_gpu_job() {
    need_gpu
    end_with_an_unreported_error gpu
}

# Usage: within SECONDS COMMAND...  Until it succeeds.
within() {
    local end=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS < end))
        sleep 0.05
    done
}

both_survivors_have_ended() {
    (($(grep -c 'has freed the queue' "$scratch/events") == 2))
}

# A zombie that nobody has reaped holds nothing.
all_processes_are_gone() {
    local pid
    while read -r pid; do
        ! grep -qs '^State:[^Z]*$' "/proc/$pid/status" || return 1
    done < <(sed -n 's/^process //p' "$scratch/events")
}

# Usage: kill_at_random launcher|survivors
kill_at_random() {
    local seed launcher
    ls /dev/shm >"$scratch/segments"
    for ((seed = 1; seed <= ${TEST_KILLS:-6} / 2; seed++)); do
        : >"$scratch/events"
        MPIX_GPU_TIMEOUT=0 timeout 120 "$mpiexec" -n 3 test/random-kill "$1" "$seed" "$scratch/events" &
        launcher=$!
        if [[ $1 == survivors ]]; then
            within 60 both_survivors_have_ended || { kill "$launcher" && false; }
            kill "$launcher"
            grep -E 'has freed the queue: .*has died' "$scratch/events"
        fi
        wait "$launcher" || (($? != 124))
        grep 'will be killed' "$scratch/events"
        [[ $(<"$scratch/events") != *wrong* ]]
        within 20 all_processes_are_gone
    done
    ls /dev/shm >"$scratch/now"
    [[ -z $(comm -13 "$scratch/segments" "$scratch/now") ]]
}

a_job_that_its_launcher_ends_leaves_nothing() {
    kill_at_random launcher
}

the_survivors_of_a_random_kill_end_by_themselves() {
    kill_at_random survivors
}

run_cases a_dead_peer_releases_the_host_stream a_dead_peer_releases_the_gpu_stream \
    a_dead_peer_fails_the_first_use_of_a_further_queue \
    an_error_that_no_call_returns_ends_the_job an_error_that_no_call_returns_ends_a_gpu_job \
    a_job_that_its_launcher_ends_leaves_nothing the_survivors_of_a_random_kill_end_by_themselves
