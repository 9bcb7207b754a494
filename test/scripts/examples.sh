#!/usr/bin/env bash
# Usage: test/scripts/examples.sh [CASE]..., from the build directory
# The examples, built as their header says from an installation of this build. Each stencil must
# print on any number of ranks what it prints on one.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

install_here
# Those with calls in a kernel come first, since they take longest to compile. hipcc takes a minute or
# more for each, so it leaves out the first.
programs=(resident-cg resident jacobi-mpi jacobi stencil27 deposit cg particles staggered)

# Usage: agree PROGRAM PATTERN RANKS...
agree() {
    expect 0 "$2" "$bin/mpiexec" -n 1 "./$1"
    grep checksum output >"$1.one"
    for ranks in "${@:3}"; do
        expect 0 "$2" "$bin/mpiexec" -n "$ranks" "./$1"
        grep checksum output | diff - "$1.one"
    done
}

# Usage: iterations PROGRAM RANKS
iterations() {
    expect 0 '^solved' "$bin/mpiexec" -n "$2" "./$1" >&2 && awk '/^solved/ { print $3 }' output
}

# Usage: converges_as_on_one PROGRAM RANKS  The order of a sum may change the iterations a little.
converges_as_on_one() {
    local one many
    one=$(iterations "$1" 1)
    many=$(iterations "$1" "$2")
    ((one > 0 && many >= one - 2 && many <= one + 2))
}

# Usage: all_agree SUFFIX  The totals are conserved: 43 ones, 4 particles in 67 by 67 cells, 16 in 67
# cells, and 45 cells of water.
all_agree() {
    agree "jacobi-mpi$1" heat 2
    agree "jacobi$1" heat 2 3 4 8
    diff "jacobi$1.one" "jacobi-mpi$1.one"
    agree "resident$1" heat 2 4
    diff "jacobi$1.one" "resident$1.one"
    for ranks in 1 2 3 4; do
        expect 0 '^solved' "$bin/mpiexec" -n "$ranks" "./cg$1"
        [[ ! -e fft$1 ]] || expect 0 '^agrees' "$bin/mpiexec" -n "$ranks" "./fft$1"
    done
    agree "stencil27$1" 'mass 43,' 2 3 4 8
    agree "deposit$1" 'charge 17956,' 2 3 4 8
    agree "particles$1" 'particles 1072,' 2 3
    agree "staggered$1" 'water 45,' 4
    converges_as_on_one "resident-cg$1" 4
}

the_examples_agree_on_host_queues() {
    printf '%s\n' "${programs[@]}" fft | xargs -P "$(nproc)" -I{} "$bin/mpicxx" -x c++ -O2 -Wall -Werror \
        "$source_dir/examples/{}.cu" -o {}
    all_agree ''
}

# What cannot run is only compiled over the layer.
need_nvcc() {
    command -v nvcc || skip "no nvcc"
    [[ -z $patched ]] || need_installed_gpu
}

the_examples_build_for_a_gpu() {
    need_nvcc
    printf '%s\n' "${programs[@]}" | xargs -P "$(nproc)" -I{} nvcc -ccbin "$bin/mpicxx" \
        --extended-lambda -Werror all-warnings "$source_dir/examples/{}.cu" -o {}-cuda
}

the_transform_builds_with_cufft() {
    need_nvcc
    nvcc -E -x cu - <<<'#include <cufft.h>' >/dev/null || skip "no cuFFT"
    nvcc -ccbin "$bin/mpicxx" --extended-lambda "$source_dir/examples/fft.cu" -o fft-cuda -lcufft
}

the_overlap_benchmark_builds() {
    need_nvcc
    nvcc -ccbin "$bin/mpicxx" "$source_dir/bench/overlap.cu" -o overlap
}

the_examples_build_for_amd() {
    local flags
    grep -q 'HIP' <(LD_LIBRARY_PATH=$lib "$bin/mpix-gpu-info" --backend host | grep 'back ends') ||
        skip "this build has no HIP"
    read -ra flags < <(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --cflags --libs mpix-gpu)
    printf '%s\n' "${programs[@]:1}" fft | xargs -P "$(nproc)" -I{} hipcc --offload-arch=gfx90a -Wall -Werror \
        "$source_dir/examples/{}.cu" -o {}-hip "${flags[@]}"
}

the_examples_agree_on_a_gpu() {
    need_installed_gpu
    [[ -x jacobi-cuda ]] || skip "no nvcc"
    all_agree -cuda
    diff deposit.one deposit-cuda.one
    diff particles.one particles-cuda.one
}

(($#)) || set -- the_examples_agree_on_host_queues the_examples_build_for_a_gpu the_examples_build_for_amd \
    the_transform_builds_with_cufft the_overlap_benchmark_builds the_examples_agree_on_a_gpu
run_cases "$@"
