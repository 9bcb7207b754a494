# shellcheck shell=bash
# For the tests that are scripts: each case is a function, and the results are printed as TAP.

source_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export source_dir

# Usage: expect STATUS PATTERN COMMAND...  The output is left in $scratch/output.
# A STATUS of "failure" is anything but 0.
expect() {
    local wanted=$1 pattern=$2 status=0
    shift 2
    timeout 300 "$@" >"$scratch/output" 2>&1 || status=$?
    cat "$scratch/output"
    if [[ $wanted == failure ]]; then
        ((status != 0 && status != 124))
    else
        ((status == wanted))
    fi
    grep -Eq -- "$pattern" "$scratch/output"
}

skip() {
    echo "$1" >"$scratch/skipped"
    exit 0
}

# Installs the build in this directory, sets $bin and $lib, and goes to $scratch. A patched MPICH's is
# installed already.
install_here() {
    unset LD_LIBRARY_PATH
    if [[ -e ../base.done ]]; then
        patched=$(sed -n 's/^prefix = //p' Makefile)
        root=$patched library=libmpi.so
    else
        patched='' root=$scratch/root library=libmpix_gpu.so
        make -s install DESTDIR="$root" >"$scratch/install.log" 2>&1 || cat "$scratch/install.log"
    fi
    bin=$(dirname "$(find "$root" -name mpix-gpu-info)")
    lib=$(dirname "$(find "$root" -name "$library")")
    export patched
    cd "$scratch" || exit
}

need_gpu() {
    src/layer/mpiexec -n 1 bench/mpix-gpu-info --backend gpu || skip "no GPU"
}

need_installed_gpu() {
    LD_LIBRARY_PATH=$lib "$bin/mpiexec" -n 1 "$bin/mpix-gpu-info" --backend gpu || skip "no GPU"
}

# Runs the functions that it is given. A command that fails ends its case.
run_cases() {
    local number=0 failures=0 name status
    for name in "$@"; do
        number=$((number + 1))
        rm -f "$scratch/skipped"
        (
            set -ex
            "$name"
        ) >"$scratch/log" 2>&1
        status=$?
        if [[ -e $scratch/skipped ]]; then
            echo "ok $number # SKIP $name: $(<"$scratch/skipped")"
        elif ((status == 0)); then
            echo "ok $number - $name"
        else
            echo "not ok $number - $name"
            tail -n 30 "$scratch/log" | sed 's/^/# /'
            failures=$((failures + 1))
        fi
    done
    ((failures == 0))
}
