#!/usr/bin/env bash
# The test runners themselves, from the build directory: a check that tests nothing must not pass.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

# The inner runs get a directory of their own, so that they overwrite no log of the outer one.
mkdir "$scratch/build"
ln -s "$PWD"/{bench,src,test} "$scratch/build"
cd "$scratch/build" || exit
unset TEST_GROUPS TEST_REPEAT_GROUPS TEST_REQUIRE
export TEST_RANKS=2 CUDA_VISIBLE_DEVICES='' HIP_VISIBLE_DEVICES=-1
suite=(src/layer/mpiexec -n 2 test/suite)
run=$source_dir/test/run
one_case=direct/a_rank_sends_to_itself

a_filter_runs_the_cases_that_it_matches() {
    expect 0 '^ok 1 - a_rank_sends_to_itself' "${suite[@]}" host 'direct/a_rank_s?nds*'
    (($(grep -c '^ok' "$scratch/output") == 1))
    expect 0 '^ok 1 # SKIP a_rank_sends_to_itself' "${suite[@]}" gpu "$one_case"
    (($(grep -c '^ok' "$scratch/output") == 1))
    expect 0 "^$one_case\$" test/suite --list direct
}

each_filter_that_matches_nothing_is_named() {
    local backend filter wrong=(direct/no_such_case no_such_group direct/ dir matching/a_rank_sends_to_itself)
    for backend in host gpu; do
        expect failure 'no case matches' "${suite[@]}" "$backend" "$one_case" "${wrong[@]}"
        for filter in "${wrong[@]}"; do
            grep -F "no case matches \"$filter\"" "$scratch/output"
        done
        [[ $(<"$scratch/output") != *"\"$one_case\""* ]]
    done
}

test_groups_is_checked_even_if_no_set_uses_it() {
    TEST_GROUPS=$one_case expect 0 '^1 passed, 0 failed, 0 skipped$' "$run" host
    TEST_GROUPS="$one_case direct/no_such*" expect failure 'no case matches "direct/no_such\*"' "$run" host
    TEST_GROUPS='sample samples' expect failure 'no case matches "samples"' "$run" units
}

an_unknown_set_or_case_of_a_script_is_named() {
    expect failure 'there is no set "no_such_set"' "$run" units no_such_set
    expect failure '^not ok 1 - no_such_case' "$source_dir/test/scripts/multinode.sh" host no_such_case
}

an_unknown_group_of_the_pools_units_is_named() {
    [[ -e test/cxl/units ]] || skip "this build has no CXL pool"
    expect failure 'no case matches "no_such_group"' test/cxl/units no_such_group
}

without_a_gpu_its_sets_are_skipped() {
    expect 0 '^0 passed, 0 failed, [1-9][0-9]* skipped$' "$run" mps
}

a_required_set_fails_if_none_of_its_tests_runs() {
    export TEST_GROUPS=$one_case
    TEST_REQUIRE=host expect 0 '^1 passed, 0 failed, 1 skipped$' "$run" host mps
    TEST_REQUIRE='host mps' expect 1 '^1 passed, 1 failed, 1 skipped$' "$run" host mps
    grep 'the set mps is required' "$scratch/output"
    TEST_REQUIRE='host units' expect 1 'the set units is required' "$run" host
}

# Usage: expect_count STATUS COUNT STAGES
expect_count() {
    : >"$scratch/counts"
    counts=$scratch/counts expect "$1" "^$2\$" bash -ec ". '$source_dir/test/scripts/counts.sh'; $3; total"
}

the_closing_count_is_of_tests_and_failed_stages() {
    local tests='stage test b echo 3 passed, 0 failed, 2 skipped'
    expect_count 0 '3 passed, 0 failed, 2 skipped' "stage build a true; $tests"
    expect_count 1 '3 passed, 1 failed, 2 skipped' "stage build a false; $tests"
    expect_count 1 '0 passed, 1 failed, 0 skipped' 'stage test a true'
    expect_count 1 '3 passed, 1 failed, 0 skipped' 'stage test a sh -c "echo 3 passed, 0 failed, 0 skipped; false"'
}

run_cases a_filter_runs_the_cases_that_it_matches each_filter_that_matches_nothing_is_named \
    test_groups_is_checked_even_if_no_set_uses_it an_unknown_set_or_case_of_a_script_is_named \
    an_unknown_group_of_the_pools_units_is_named without_a_gpu_its_sets_are_skipped \
    a_required_set_fails_if_none_of_its_tests_runs the_closing_count_is_of_tests_and_failed_stages
