#!/usr/bin/env bash
# What only the patched MPICH has, from the directory in which maint/build-mpich has built our files.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

work=$PWD/..
[[ -e $work/base.done ]] || {
    echo 'ok 1 # SKIP this is the layer'
    exit
}
install_here
# MPICH as it is before the graft.
stock=$work/base$root

the_patch_level_is_shown() {
    expect 0 'mpix-gpu [0-9]+\.[0-9]+' "$bin/mpichversion"
    expect 0 'MPI: patched into MPICH' "$bin/mpix-gpu-info" --backend host
}

queues_end_with_mpi() {
    "$bin/mpicc" -Wall -Werror "$source_dir/test/programs/finalize.c" -o finalize
    for model in world session; do
        for transport in auto proxy; do
            expect 0 'rank 1 got 0; 0 of' env MPIX_GPU_TIMEOUT=0 MPIX_GPU_TRANSPORT=$transport \
                "$bin/mpiexec" -n 2 ./finalize $model
        done
    done
}

a_second_session_works_as_the_first() {
    [[ $("$bin/mpichversion" --version) != *[[:space:]]4.[01]* ]] || skip "MPICH before 4.2 cannot start twice"
    expect 0 'rank 1 got 0; 0 of' env MPIX_GPU_TIMEOUT=0 "$bin/mpiexec" -n 2 ./finalize twice
}

nothing_of_mpich_is_missing() {
    names() {
        nm -D --defined-only "$1/lib/libmpi.so" | awk '{ print $3 }' | sort
    }
    [[ -z $(comm -23 <(names "$stock") <(names "$root")) ]]
    [[ $(comm -13 <(names "$stock") <(names "$root") | grep -Evc '^P?MPIX_') == 0 ]]
    [[ $(readelf -d "$stock/lib/libmpi.so" | grep SONAME) == "$(readelf -d "$lib/libmpi.so" | grep SONAME)" ]]
}

# With a profiler's MPI_Barrier, which must see the call.
a_stock_binary_runs_unchanged() {
    cat >stock.c <<'END'
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
static int seen;
int MPI_Barrier(MPI_Comm comm) { return seen++, PMPI_Barrier(comm); }
int main(void)
{
    int sum = 1;
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("sum %d, seen %d, patched %d\n", sum, seen, dlsym(RTLD_DEFAULT, "MPIX_GpuSend") != NULL);
    return MPI_Finalize();
}
END
    "$stock/bin/mpicc" -D_GNU_SOURCE stock.c -o stock -ldl
    expect 0 'sum 3, seen 1, patched 0' "$stock/bin/mpiexec" -n 3 ./stock
    expect 0 'sum 3, seen 1, patched 1' env LD_LIBRARY_PATH="$lib" "$bin/mpiexec" -n 3 ./stock
}

bad_options_are_refused_at_once() {
    local build=("$source_dir/maint/build-mpich" --build-dir="$scratch/work")
    expect 1 '--prefix=DIR is needed' "${build[@]}"
    expect 1 'go after "--"' "${build[@]}" --prefix=p --enable-g
    expect 1 'spaces or such' "${build[@]}" --prefix='a b'
    expect 1 'spaces or such' "${build[@]}" --prefix=a,b
    expect 1 'there is no nowhere' "${build[@]}" --prefix=p --source=nowhere
    expect 1 'with -flto' "${build[@]}" --prefix=p -- CFLAGS='-O2 -flto'
    expect 1 'embedded' "${build[@]}" --prefix=p -- --with-libfabric=embedded
    expect 1 'holds other files' "${build[@]}" --prefix=p --build-dir=.
    mkdir -p old/maint
    echo 'm4_define([MPICH_VERSION_m4],[3.4.3])dnl' >old/maint/version.m4
    install /dev/null old/configure
    expect 1 'this is MPICH 3.4.3' "${build[@]}" --prefix=p --source=old
    grep 'step 2, "Getting' output
    mkdir download
    echo spoilt >download/mpich_4.0.2.orig.tar.xz
    expect 1 'checksum .* is wrong' "$source_dir/maint/get-mpich" download
    expect 1 'but not "4"' "$source_dir/maint/get-mpich" download 4
}

run_cases the_patch_level_is_shown queues_end_with_mpi a_second_session_works_as_the_first \
    nothing_of_mpich_is_missing a_stock_binary_runs_unchanged bad_options_are_refused_at_once
