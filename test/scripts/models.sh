#!/usr/bin/env bash
# Spin searches all states of the protocol's models, and must find each fault that is planted in them.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

# Usage: search PATTERN MODEL [DEFINITION]...
search() {
    command -v spin || skip "no spin"
    cd "$scratch" || exit
    cp "$source_dir/test/model/$2.pml" .
    spin -a "${@:3}" "$2.pml"
    cc -w "${optimise:--O0}" -DSAFETY pan.c -o pan
    expect 0 "$1" ./pan -n -w24
    [[ $(<output) != *'depth too small'* ]]
}

# Usage: prove MODEL [DEFINITION]...
prove() {
    optimise=-O1 search 'errors: 0' "$@"
    [[ $(<output) != *'Search not completed'* ]]
}

direct_calls_are_sound_on_both_routes() {
    prove direct
    prove direct -DABORT
    prove direct -DMAPPED
    prove direct -DMAPPED -DABORT
}

a_wait_completes_wherever_the_peer_is() {
    prove progress
    prove progress -DLONG_RUN
    prove progress -DABORT
}

pairs_are_sound_on_both_routes() {
    prove pair
    prove pair -DBUFFERED
}

planted_deadlocks_are_found() {
    search 'pan:1: invalid end state' direct -DBUG_CREDIT_NOT_REFRESHED
    search 'pan:1: invalid end state' direct -DABORT -DBUG_FAILURE_NOT_TOLD
    search 'pan:1: invalid end state' pair -DBUG_SENDER_NEVER_YIELDS
}

planted_loss_is_found() {
    search 'pan:1: assertion violated' direct -DBUG_CREDIT_BEFORE_COPY
    search 'pan:1: invalid end state' direct -DBUG_PART_FORGOTTEN
    search 'pan:1: assertion violated' pair -DBUFFERED -DBUG_CREDIT_TOO_EARLY
    search 'pan:1: assertion violated' pair -DBUG_CLAIM_NOT_ORDERED
    search 'pan:1: assertion violated' pair -DBUG_PULL_NOT_CONFIRMED
}

planted_overtaking_is_found() {
    search 'pan:1: assertion violated \(\(got' direct -DBUG_OUTBOX_PASSED
    search 'pan:1: assertion violated' direct -DBUG_EARLY_CTS_BEHIND_A_RECEIVE
    search 'pan:1: assertion violated' direct -DBUG_EARLY_CTS_PAST_AN_UNEXPECTED
}

planted_lack_of_progress_is_found() {
    search 'pan:1: invalid end state' direct -DBUG_STORE_NEVER_GROWS
    search 'pan:1: invalid end state' progress -DBUG_LARGE_RECEIVE_NOT_MARKED
    search 'pan:1: invalid end state' progress -DBUG_OUTBOX_NOT_OPEN
    search 'pan:1: invalid end state' progress -DLONG_RUN -DBUG_REST_OF_RUN_FORGOTTEN
    search 'pan:1: invalid end state' progress -DLONG_RUN -DBUG_DEFERRED_RECEIVES_GET_NO_ROOM
}

planted_faults_of_the_lock_are_found() {
    search 'pan:1: assertion violated \(i==\(last_posted' progress -DBUG_POSTED_NOT_COUNTED
    search 'pan:1: assertion violated \(i<=passed' progress -DBUG_MARKER_NOT_TESTED
    search 'pan:1: assertion violated \(holders' progress -DBUG_STREAM_PASSES_LOCK
    search 'pan:1: assertion violated \(holders' progress -DBUG_BACKGROUND_ENTERS_UNASKED
}

planted_uses_of_a_returned_buffer_are_found() {
    search 'pan:1: assertion violated +!\(torn' direct -DMAPPED -DBUG_FIN_BEFORE_COPY
    search 'pan:1: assertion violated +!\(torn' direct -DMAPPED -DABORT -DBUG_SENDER_TESTED_BEFORE_COPY
    search 'pan:1: assertion violated +!\(torn' direct -DMAPPED -DBUG_GET_REPEATED_AFTER_FIN
    search 'pan:1: assertion violated \(get>returned' progress -DABORT -DBUG_GET_NOT_AWAITED
    search 'pan:1: assertion violated \(get>returned' progress -DABORT -DBUG_BACKGROUND_NOT_DRAINED
    optimise=-O1 search 'pan:1: assertion violated \(message>returned' progress -DABORT -DBUG_PEERS_TOLD_LATE
}

run_cases direct_calls_are_sound_on_both_routes pairs_are_sound_on_both_routes \
    a_wait_completes_wherever_the_peer_is \
    planted_deadlocks_are_found planted_lack_of_progress_is_found \
    planted_faults_of_the_lock_are_found planted_uses_of_a_returned_buffer_are_found \
    planted_loss_is_found planted_overtaking_is_found
