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

direct_calls_are_sound() {
    prove direct
}

pairs_are_sound_on_both_routes() {
    prove pair
    prove pair -DBUFFERED
}

planted_deadlocks_are_found() {
    search 'pan:1: invalid end state' direct -DBUG_CREDIT_NOT_REFRESHED
    search 'pan:1: invalid end state' direct -DBUG_FAILURE_NOT_TOLD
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

run_cases direct_calls_are_sound pairs_are_sound_on_both_routes planted_deadlocks_are_found \
    planted_loss_is_found planted_overtaking_is_found
