#!/usr/bin/env bash
# An installation of the build in this directory, used as a user would use it.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

install_here
example=$source_dir/examples/ring-host.c
strict=(-Wall -Wextra -Wpedantic -Werror -O2)

ring_works() {
    expect 0 'rank 2 has 100' "$bin/mpiexec" -n 3 "$1"
}

mpicc_builds_with_mpi_h_alone() {
    "$bin/mpicc" "${strict[@]}" -std=c99 -c "$example" -o 'a ring.o'
    "$bin/mpicc" 'a ring.o' -o ring
    ring_works ./ring
    printf '#include <mpi.h>\n#if MPIX_GPU_VERSION < 100\n#error\n#endif\nint x;\n' >version.c
    "$bin/mpicc" -fsyntax-only version.c
    name=${library%.so}
    expect 0 "-l${name#lib}( |\$)" "$bin/mpicc" -show
}

mpicxx_builds_the_same() {
    cp "$example" ring.cpp
    "$bin/mpicxx" -Wall -Werror ring.cpp -o ring-cxx
    ring_works ./ring-cxx
}

the_device_header_stands_alone() {
    cat >device.c <<'END'
#include <mpix_gpu_device.h>
#include <mpi.h>
int step(MPIX_GpuDeviceRequest request) { return MPIX_GpuDevice_start(request) || MPIX_GpuDevice_wait(request); }
END
    "$bin/mpicc" -Wall -Wextra -Werror -c device.c
    "$bin/mpicxx" -x c++ -Wall -Werror -c device.c
}

a_program_may_have_its_own_mg_names() {
    cat >multigrid.c <<'END'
#define MG_MAX 9
typedef struct { int levels[MG_MAX]; } mg_op;
#include <mpi.h>
#include <mpix_gpu_device.h>
enum { MG_SUM };
int mg_copy(const mg_op *op, MPIX_GpuDeviceRequest request) { return op->levels[MG_SUM] + MPIX_GpuDevice_wait(request); }
END
    "$bin/mpicc" -Wall -Wextra -Werror -c multigrid.c
    [[ $(grep -Ec '\<(mg|MG)_' "$(find "$root" -name mpix_gpu_device.h)") == 0 ]]
}

the_wrappers_work_through_links() {
    [[ -z $patched ]] || skip "they are MPICH's own"
    ln -s "$bin/mpicc" "$bin/mpiexec" .
    ./mpicc "$example" -o linked
    expect 0 'rank 1 has 100' ./mpiexec -n 2 ./linked
}

mpiexec_takes_the_first_program_in_the_path() {
    mkdir first
    printf '#!/bin/sh\necho the first\n' >first/uname
    chmod +x first/uname
    PATH=$PWD/first:$bin:$PATH expect 0 '^the first$' mpiexec -n 1 uname
}

pkg_config_builds_with_a_plain_compiler() {
    command -v pkg-config || skip "no pkg-config"
    read -ra flags < <(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --cflags --libs mpix-gpu)
    cc "$example" "${flags[@]}" -o ring-pc
    ring_works ./ring-pc
}

a_plain_makefile_builds() {
    cp "$example" made.c
    printf 'CC = mpicc\nmade: made.o\n' >Makefile
    PATH=$bin:$PATH make
    ring_works ./made
}

cmake_finds_the_package_and_the_wrapper() {
    command -v cmake || skip "no cmake"
    mkdir project
    cp "$example" project/ring.c
    cat >project/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.13)
project(ring C)
find_package(MPIXGpu REQUIRED)
find_package(MPI REQUIRED)
add_executable(by-package ring.c)
target_link_libraries(by-package MPIXGpu::MPIXGpu)
add_executable(by-wrapper ring.c)
target_link_libraries(by-wrapper MPI::MPI_C)
END
    cmake -S project -B project/build -DCMAKE_PREFIX_PATH="$lib/cmake" -DMPI_C_COMPILER="$bin/mpicc"
    cmake --build project/build
    ring_works project/build/by-package
    ring_works project/build/by-wrapper
}

meson_finds_the_wrapper() {
    command -v meson || skip "no meson"
    [[ -z $patched ]] || skip "the wrappers are MPICH's own"
    mkdir by-meson
    cp "$example" by-meson/ring.c
    cat >by-meson/meson.build <<'END'
project('ring', 'c')
executable('ring', 'ring.c', dependencies: dependency('mpi', language: 'c', method: 'config-tool'))
END
    PATH=$bin:$PATH MPICC=$bin/mpicc meson setup by-meson/build by-meson
    ninja -C by-meson/build
    ring_works by-meson/build/ring
    # From 1.5 on, Meson asks MPICH's own questions too.
    "$bin/mpicc" -show-link-info >/dev/null 2>&1 || return 0
    expect 0 '-I[^ ]*/include/mpix-gpu ' "$bin/mpicc" -show-compile-info
    expect 0 '-lmpix_gpu ' "$bin/mpicc" -show-link-info
}

a_fatal_error_prints_its_cause_first() {
    sed 's/(rank + 1) % size/size + 5/' "$example" >fatal.c
    "$bin/mpicc" fatal.c -o fatal
    expect failure 'MPIX_GpuSend_init: the destination is rank 6' ./fatal
}

a_misspelt_variable_is_named_with_the_nearest() {
    expect 0 'MPIX_GPU_TIME_OUT is not a setting.* the nearest is MPIX_GPU_TIMEOUT$' \
        env MPIX_GPU_TIME_OUT=5 mpix_gpu_stall=5 MPIX_GPU_STATS=0 "$bin/mpiexec" -n 2 ./ring
    grep 'mpix_gpu_stall is not a setting.* the nearest is MPIX_GPU_STALL$' output
    [[ $(grep -c 'is not a setting' output) == 2 ]]
}

only_the_public_names_are_exported() {
    nm -D --defined-only "$lib/$library" | awk '{ print $3 }' | sort >exported
    [[ -z $patched ]] || sed -i -E '/^(MPIX_Gpu|mg_|cuda|hip)/!d' exported
    "$bin/mpicc" -E "$source_dir/mpix_gpu/include/mpix_gpu.h" | grep -oE 'MPIX_Gpu\w+\(' | tr -d '(' |
        sort -u | diff - exported
    [[ $(readelf -d "$lib/$library") != *libcuda* ]]
}

every_call_has_a_manual_page() {
    find "$root" -name 'MPIX_Gpu*.3' -printf '%f\n' | sed 's/\.3$//' | sort | diff - exported
    grep 'A start never waits' "$(find "$root" -name MPIX_GpuStartall.3)"
    grep 'int MPIX_GpuBarrier_init(MPIX_GpuQueue queue, MPI_Info info,' "$(find "$root" -name MPIX_GpuIbarrier.3)"
}

the_cuda_example_builds() {
    command -v nvcc || skip "no nvcc"
    nvcc -ccbin "$bin/mpicxx" "$source_dir/examples/ring.cu" -o ring-cuda
}

the_cuda_example_runs() {
    [[ -x ring-cuda ]] || skip "no nvcc"
    need_installed_gpu
    ring_works ./ring-cuda
}

stream_0_is_the_threads_where_the_program_is_compiled_so() {
    "$bin/mpicc" "${strict[@]}" -DCUDA_API_PER_THREAD_DEFAULT_STREAM "$example" -o per-thread-host
    ring_works ./per-thread-host
    command -v nvcc || skip "no nvcc"
    cat >per-thread.cu <<'END'
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main()
{
    int rank, *value;
    MPIX_GpuQueue queue;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    cudaMallocHost(&value, sizeof *value);
    MPIX_GpuQueue_create(MPI_COMM_WORLD, MPIX_GPU_STREAM_CUDA, 0, MPI_INFO_NULL, &queue);
    *value = 42 * rank;
    usleep(300000 * rank);
    MPIX_GpuBcast(value, 1, MPI_INT, 1, queue);
    cudaStreamSynchronize(0);
    printf("rank %d has %d\n", rank, *value);
    MPIX_GpuQueue_free(&queue);
    return MPI_Finalize();
}
END
    nvcc --default-stream per-thread -ccbin "$bin/mpicxx" per-thread.cu -o per-thread
    need_installed_gpu
    expect 0 'rank 0 has 42' "$bin/mpiexec" -n 2 ./per-thread
}

only_a_program_that_makes_queues_has_eager_loading() {
    LD_LIBRARY_PATH=$lib "$bin/mpiexec" -n 1 "$bin/mpix-gpu-info" | grep -E 'back ends.*CUDA' || skip "no CUDA back end"
    cat >loading.c <<'END'
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    const char *mode = getenv("CUDA_MODULE_LOADING");
    return argc > 1 ? CALL : printf("%s\n", mode ? mode : "unset") < 0;
}
END
    "$bin/mpicc" '-DCALL=MPIX_GpuQueue_create(MPI_COMM_SELF, 0, argv, MPI_INFO_NULL, NULL)' loading.c -o with
    "$bin/mpicc" '-DCALL=*MPIX_GpuLast_error()' loading.c -o without
    expect 0 '^EAGER$' env -u CUDA_MODULE_LOADING ./with
    expect 0 '^LAZY$' env CUDA_MODULE_LOADING=LAZY ./with
    expect 0 '^unset$' env -u CUDA_MODULE_LOADING ./without
}

run_cases mpicc_builds_with_mpi_h_alone mpicxx_builds_the_same the_wrappers_work_through_links \
    mpiexec_takes_the_first_program_in_the_path \
    the_device_header_stands_alone a_program_may_have_its_own_mg_names \
    pkg_config_builds_with_a_plain_compiler a_plain_makefile_builds \
    cmake_finds_the_package_and_the_wrapper meson_finds_the_wrapper \
    a_misspelt_variable_is_named_with_the_nearest \
    a_fatal_error_prints_its_cause_first only_the_public_names_are_exported \
    every_call_has_a_manual_page the_cuda_example_builds the_cuda_example_runs \
    stream_0_is_the_threads_where_the_program_is_compiled_so only_a_program_that_makes_queues_has_eager_loading
