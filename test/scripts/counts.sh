# shellcheck shell=bash
# The closing count of test/run and .ci/run. Each line of the file $counts starts with a number of
# passed, of failed and of skipped tests.

# Prints the sums, and fails if any test has.
total() {
    awk '{ passed += $1; failed += $2; skipped += $3 }
        END { printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped; exit failed > 0 }' \
        "${counts:?}"
}

# Usage: stage build|test NAME COMMAND...  Shows the command's output in one piece, and counts it.
# A build adds no test to the count. Tests must end with the line that `total` prints. A stage that
# fails, or that lacks that line, counts as at least one failure.
stage() {
    local status=0 good=0 bad=0 skips=0 began=$SECONDS output
    output=$(mktemp "${counts:?}.XXXXXX")
    "${@:3}" >"$output" 2>&1 || status=$?
    if [[ $(tail -n 1 "$output") =~ ^([0-9]+)\ passed,\ ([0-9]+)\ failed,\ ([0-9]+)\ skipped$ ]]; then
        good=${BASH_REMATCH[1]} bad=${BASH_REMATCH[2]} skips=${BASH_REMATCH[3]}
        sed -i '$d' "$output"
    elif [[ $1 == test ]]; then
        echo "This stage has ended with no count of its tests." >>"$output"
        bad=1
    fi
    ((status == 0 || bad > 0)) || bad=1
    {
        flock 9
        echo "== $2 ($((SECONDS - began)) s)$( ((bad == 0)) || echo ': FAILED')"
        cat "$output"
        echo "$good $bad $skips" >&9
    } 9>>"$counts"
}
