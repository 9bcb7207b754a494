#!/usr/bin/env bash
# Fortran, Kokkos, Cabana, CMake and the module file, from an installation of the build in this directory.
# KOKKOS_FLAGS builds with another Kokkos than Debian's. CABANA_FLAGS has the compiler's and the linker's
# options for Cabana and its Kokkos.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

install_here
answer='heat 851.5922, checksum'
read -ra kokkos <<<"${KOKKOS_FLAGS:--std=c++14 -isystem /usr/include/trilinos -ltrilinos_kokkoscore -ldl}"
read -ra cabana <<<"-std=c++17 ${CABANA_FLAGS:--lkokkoscontainers -lkokkoscore -ldl}"

need_fortran() {
    [[ $(find "$root" -name mpix_gpu.mod) ]] || skip "this build has no Fortran"
}

# Usage: solves PROGRAM CHECKSUM RANKS...
solves() {
    for ranks in "${@:3}"; do
        expect 0 "$answer $2" "$bin/mpiexec" -n "$ranks" "./$1"
    done
}

# Keeps the directives on the host, even where the compiler could use a GPU.
without_offload() {
    export ACC_DEVICE_TYPE=host OMP_TARGET_OFFLOAD=disabled
}

# Usage: fortran_calls_work OPTION...
fortran_calls_work() {
    need_fortran
    without_offload
    "$bin/mpifort" -O2 -ffree-line-length-none "$@" "$source_dir/bindings/fortran/test.F90" -o calls
    expect 0 'all calls are right' "$bin/mpiexec" -n 1 ./calls
    expect 0 'all calls are right' "$bin/mpiexec" -n 3 ./calls
}

every_call_works_with_mpi_f08() {
    fortran_calls_work -DF08 -Wall -Werror -fopenmp
}

every_call_works_with_mpi() {
    fortran_calls_work -fopenacc
}

the_fortran_test_makes_every_call() {
    need_fortran
    "$bin/mpifort" -E -DF08 "$source_dir/bindings/fortran/test.F90" >test.f90
    "$bin/mpicc" -E "$source_dir/mpix_gpu/include/mpix_gpu.h" | grep -oE 'MPIX_Gpu\w+\(' |
        grep -vE '_c\(|call_errhandler|Queue_query|get_rank|_row\(' >declared
    grep -F 'MPIX_GpuIbarrier(' declared
    while read -r call; do
        grep -qiF "$call" test.f90
    done <declared
}

what_would_be_copied_does_not_compile_or_is_fatal() {
    need_fortran
    cat >copy.f90 <<'END'
use iso_c_binding
use mpi_f08
use mpix_gpu
type(MPIX_GpuQueue) :: queue
integer :: a(4)
call MPI_Init()
call MPIX_GpuQueue_create(MPI_COMM_WORLD, MPIX_GPU_STREAM_HOST, c_null_ptr, MPI_INFO_NULL, queue)
call MPIX_GpuAllreduce(MPI_IN_PLACE, a(1:3:2), 2, MPI_INTEGER, MPI_SUM, queue)
end
END
    "$bin/mpifort" copy.f90 -o copy
    expect failure 'MPIX_GpuAllreduce: recvbuf is an array section that is not contiguous' ./copy
    sed -i 's/a(1:3:2)/a([1, 3])/' copy.f90
    expect failure 'MPIX_GpuAllreduce' "$bin/mpifort" -c copy.f90
}

the_fortran_example_solves() {
    need_fortran
    "$bin/mpif90" -O2 -Wall -Werror -std=f2018 "$source_dir/examples/jacobi.F90" -o jacobi
    solves jacobi 3258418194E67B9E 1 2 3 4
    expect 0 "$answer 3258418194E67B9E" "$bin/mpiexec" -n 4 ./jacobi sections
    command -v pkg-config || return 0
    read -ra flags < <(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --cflags --libs mpix-gpu-fortran)
    gfortran "$source_dir/examples/jacobi.F90" "${flags[@]}" -o jacobi-pc
    solves jacobi-pc 3258418194E67B9E 2
}

# Usage: openacc_solves PLACE OPTION...
openacc_solves() {
    "$bin/mpifort" -O2 -Wall -Werror -fopenacc "${@:2}" "$source_dir/examples/jacobi.F90" -o jacobi-acc
    solves jacobi-acc "3258418194E67B9E, on $1" 1 4
    expect 0 "$answer 3258418194E67B9E, on $1" "$bin/mpiexec" -n 4 ./jacobi-acc sections
}

the_openacc_example_solves_on_the_host() {
    need_fortran
    without_offload
    openacc_solves 'the host' -foffload=disable
}

the_openacc_example_solves_on_a_gpu() {
    need_fortran
    [[ -x $("$bin/mpifort" -print-prog-name=accel/nvptx-none/mkoffload) ]] || skip "gfortran cannot offload"
    need_installed_gpu
    openacc_solves 'a GPU' -foffload=nvptx-none -foffload-options=nvptx-none=-misa=sm_80
}

fortran_takes_device_pointers_on_a_gpu() {
    need_fortran
    need_installed_gpu
    "$bin/mpifort" -O2 -ffree-line-length-none -DF08 "$source_dir/bindings/fortran/test.F90" -o calls
    expect 0 'all calls are right' "$bin/mpiexec" -n 1 ./calls gpu
    expect 0 'all calls are right' "$bin/mpiexec" -n 4 ./calls gpu
}

need_kokkos() {
    c++ -E -x c++ - "${kokkos[@]}" <<<'#include <Kokkos_Macros.hpp>' >/dev/null || skip "no Kokkos"
}

kokkos_halos_are_right_in_every_layout() {
    need_kokkos
    "$bin/mpicxx" -Wall -Werror "$source_dir/bindings/kokkos/test.cpp" "${kokkos[@]}" -o halos
    expect 0 'all halos are right' "$bin/mpiexec" -n 1 ./halos
    expect 0 'all halos are right' "$bin/mpiexec" -n 3 ./halos
}

cmake_builds_the_installed_examples() {
    command -v cmake || skip "no cmake"
    cmake -S "$(find "$root" -path '*/doc/*' -name examples)" -B examples -DCMAKE_PREFIX_PATH="$lib/cmake"
    cmake --build examples
    expect 0 'rank 1 has 100' "$bin/mpiexec" -n 2 examples/ring-host
    [[ -z $(find "$root" -name mpix_gpu.mod) ]] || solves examples/jacobi-fortran 3258418194E67B9E 2
}

the_kokkos_example_solves() {
    need_kokkos
    "$bin/mpicxx" -O1 -Wall -Werror "$source_dir/examples/jacobi-kokkos.cpp" "${kokkos[@]}" -o jacobi-kokkos
    solves jacobi-kokkos f00925041b8f4f70 1 2 3 4
}

# With CABANA_FLAGS set, a Cabana that is not found is a failure.
need_cabana() {
    [[ ${CABANA_FLAGS-} ]] || c++ -E -x c++ - <<<'#include <Cabana_Tags.hpp>' >/dev/null || skip "no Cabana"
}

cabana_gives_the_same_with_both_tags() {
    need_cabana
    "$bin/mpicxx" -Wall -Werror "$source_dir/bindings/cabana/test.cpp" "${cabana[@]}" -o tags
    for ranks in 1 3 4; do
        expect 0 'both tags agree' "$bin/mpiexec" -n "$ranks" ./tags
    done
    expect 0 'both tags agree' "$bin/mpiexec" -n 2 ./tags mpi-ends-first
}

the_cabana_example_solves() {
    need_cabana
    "$bin/mpicxx" -O1 -Wall -Werror "$source_dir/examples/jacobi-cabana.cpp" "${cabana[@]}" -o jacobi-cabana
    solves jacobi-cabana f00925041b8f4f70 1 2 3 4
    expect 0 "$answer f00925041b8f4f70" "$bin/mpiexec" -n 2 ./jacobi-cabana mpi
    expect failure 'usage: jacobi-cabana' "$bin/mpiexec" -n 1 ./jacobi-cabana mpix 12x
}

cmake_refuses_a_later_version_and_a_missing_part() {
    command -v cmake || skip "no cmake"
    mkdir asks
    for pair in '99:compatible with requested version' 'COMPONENTS Cobol:without Cobol'; do
        printf 'cmake_minimum_required(VERSION 3.16)\nproject(p NONE)\nfind_package(MPIXGpu %s REQUIRED)\n' \
            "${pair%:*}" >asks/CMakeLists.txt
        expect failure "${pair#*:}" cmake -S asks -B asks/build -DCMAKE_PREFIX_PATH="$lib/cmake"
    done
}

the_module_file_loads_and_unloads() {
    local command before=/usr/bin:/bin
    command=$(command -v modulecmd) || skip "no Environment Modules"
    MODULEPATH=$(find "$root" -name modulefiles)
    export MODULEPATH PATH=$before
    eval "$("$command" bash load mpix-gpu)"
    [[ $bin == *"${PATH%%:*}" && $lib/pkgconfig == *"${PKG_CONFIG_PATH%%:*}" ]]
    [[ $lib/cmake == *"${CMAKE_PREFIX_PATH%%:*}" && $MANPATH == */share/man:* ]]
    eval "$("$command" bash unload mpix-gpu)"
    [[ $PATH == "$before" ]]
}

run_cases every_call_works_with_mpi_f08 every_call_works_with_mpi the_fortran_test_makes_every_call \
    what_would_be_copied_does_not_compile_or_is_fatal the_fortran_example_solves \
    the_openacc_example_solves_on_the_host the_openacc_example_solves_on_a_gpu \
    fortran_takes_device_pointers_on_a_gpu \
    kokkos_halos_are_right_in_every_layout cmake_builds_the_installed_examples \
    the_kokkos_example_solves cmake_refuses_a_later_version_and_a_missing_part \
    cabana_gives_the_same_with_both_tags the_cabana_example_solves the_module_file_loads_and_unloads
