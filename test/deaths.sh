#!/usr/bin/env bash
# Ranks that are killed or end, from the build directory. TEST_KILLS is the number of random ones.
# shellcheck source=test/tap.sh
. "$(dirname "$0")/tap.sh"

mpiexec=$PWD/src/layer/mpiexec

# Usage: lose_a_peer BACKEND
lose_a_peer() {
    # The shells keep the launcher from ending the survivor early.
    # shellcheck disable=SC2016
    MPIX_GPU_TIMEOUT=0 timeout 60 "$mpiexec" -n 2 sh -c \
        'test/dead-peer "$0" >>"$1"; until grep -q freed "$1"; do sleep 0.1; done' \
        "$1" "$scratch/survivor-$1" || true
    grep 'MPI_ERR_OTHER: .*rank 1 has died' "$scratch/survivor-$1"
    grep freed "$scratch/survivor-$1"
}

a_dead_peer_releases_the_host_stream() {
    lose_a_peer host
}

a_dead_peer_releases_the_gpu_stream() {
    need_gpu
    lose_a_peer gpu
}

# Usage: end_unheard BACKEND  The programs would sleep for longer than `expect` lets them.
end_unheard() {
    local unheard=("$mpiexec" -n 2 test/unheard "$1")
    MPIX_GPU_TIMEOUT=0.3 expect failure 'timeout after 0.3 s' "${unheard[@]}" timeout 1000
    expect failure 'with tag 5 has 8 bytes' "${unheard[@]}" truncation 1000
    expect failure 'with tag 5 has 8 bytes' "${unheard[@]}" truncation 0.5
    expect 0 'rank 0 has come to its end' "${unheard[@]}" nothing 0.5
}

an_error_that_no_call_returns_ends_the_job() {
    end_unheard host
}

so_it_does_on_the_gpu() {
    need_gpu
    end_unheard gpu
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
    (($(grep -c 'has freed the queue' "$scratch/diary") == 2))
}

# A zombie that nobody has reaped holds nothing.
all_processes_are_gone() {
    local pid
    while read -r pid; do
        ! grep -qs '^State:[^Z]*$' "/proc/$pid/status" || return 1
    done < <(sed -n 's/^process //p' "$scratch/diary")
}

# Usage: kill_at_random launcher|survivors
kill_at_random() {
    local seed launcher
    ls /dev/shm >"$scratch/segments"
    for ((seed = 1; seed <= ${TEST_KILLS:-6} / 2; seed++)); do
        : >"$scratch/diary"
        MPIX_GPU_TIMEOUT=0 timeout 120 "$mpiexec" -n 3 test/kills "$1" "$seed" "$scratch/diary" &
        launcher=$!
        if [[ $1 == survivors ]]; then
            within 60 both_survivors_have_ended || { kill "$launcher" && false; }
            kill "$launcher"
            grep -E 'has freed the queue: .*has died' "$scratch/diary"
        fi
        wait "$launcher" || (($? != 124))
        grep 'will be killed' "$scratch/diary"
        [[ $(<"$scratch/diary") != *wrong* ]]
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
    an_error_that_no_call_returns_ends_the_job so_it_does_on_the_gpu \
    a_job_that_its_launcher_ends_leaves_nothing the_survivors_of_a_random_kill_end_by_themselves
