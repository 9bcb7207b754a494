#!/usr/bin/env bash
# The programs that users run, from the build directory.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

mpiexec=$PWD/src/layer/mpiexec
bench=("$mpiexec" -n 2 bench/mpix-gpu-bench pingpong)

plot() {
    local python
    for python in python3 /usr/bin/python3; do
        if "$python" -c 'import matplotlib'; then
            expect "$1" "$2" "$python" "$source_dir/bench/mpix-gpu-plot" "${@:3}"
            return
        fi
    done
    skip "no matplotlib"
}

# Usage: check_rows BACKEND MODES
check_rows() {
    expect 0 '68 KiB +exchange .*%.*x' "${bench[@]}" --backend "$1" --modes "$2" \
        --sizes '1,68 KiB' --trips 3 --samples 2 --csv "$scratch/a b.csv"
    [[ $(awk -F, '$2 == 69632 { printf "%s,", $3 }' "$scratch/a b.csv") == "$2," ]]
    awk -F, 'NR > 1 && !(NF == 9 && 0 < $6 && $6 <= $5 && $5 <= $7) { exit 1 }' "$scratch/a b.csv"
}

the_ping_pong_runs_every_mode_on_the_host() {
    check_rows host mpi,staged,copy,direct,persistent,ready,exchange,kernel
    plot 0 '16 rows, up to 68 KiB' "$scratch/a b.csv" --title '$\frac{ and <b>'
    [[ $(head -c 4 "$scratch/a b.png" | tail -c 3) == PNG ]]
}

the_host_benchmark_runs_every_case() {
    expect 0 '^put +68 KiB' "$mpiexec" -n 3 bench/mpix-gpu-bench host --sizes 1,68K --steps 3 --samples 2 \
        --csv "$scratch/host.csv"
    [[ $(awk -F, '$2 == 69632 { printf "%s ", $1 }' "$scratch/host.csv") == 'latency bandwidth put ' ]]
    awk -F, 'NR > 1 && !(NF == 8 && 0 < $6 && $6 <= $5 && $5 <= $7) { exit 1 }' "$scratch/host.csv"
}

the_ping_pong_runs_every_mode_on_a_gpu() {
    need_gpu
    check_rows gpu staged,copy,direct,persistent,ready,exchange,graph,kernel
}

# Usage: check_halo_rows BACKEND MODES  The sides leave the three ranks uneven tiles.
check_halo_rows() {
    expect 0 '^face +3 +7 +halo .*%.*x' "$mpiexec" -n 3 bench/mpix-gpu-bench halo --backend "$1" \
        --modes "$2" --scaling strong --sizes 2,7 --steps 2 --samples 1 --csv "$scratch/halo.csv"
    grep 'no box rows of side 2 on 3 ranks' "$scratch/output"
    [[ $(awk -F, '$2 $4 $5 == "box37" { printf "%s,", $6 }' "$scratch/halo.csv") == "$2," ]]
    [[ $(cut -d, -f4 "$scratch/halo.csv" | sort -u | xargs) == '1 2 3 ranks' ]]
}

the_halo_benchmark_runs_every_mode_on_the_host() {
    check_halo_rows host mpi,staged,copy,none,direct,exchange,halo
    plot 0 '165 rows, up to side 7' "$scratch/halo.csv"
    [[ $(head -c 4 "$scratch/halo.png" | tail -c 3) == PNG ]]
}

the_halo_benchmark_runs_every_mode_on_a_gpu() {
    need_gpu
    check_halo_rows gpu staged,copy,none,direct,exchange,halo,graph
}

# Usage: check_table CASE BYTES MODES CASES  One size's modes, and the column of cases with its head.
check_table() {
    [[ $(awk -F, -v row="$1$2" '$2 $4 == row { printf "%s,", $5 }' "$scratch/all.csv") == "$3," ]]
    [[ $(cut -d, -f2 "$scratch/all.csv" | uniq | xargs) == "$4" ]]
}

# Usage: check_collective_rows BACKEND MODES  Three ranks round 100 bytes up, or leave them.
check_collective_rows() {
    expect 0 '^alltoall +3 +102 B +direct .*%.*x' "$mpiexec" -n 3 bench/mpix-gpu-bench collectives \
        --backend "$1" --modes "$2" --sizes 100,20K --steps 2 --samples 1 --csv "$scratch/all.csv"
    check_table allreduce 104 "$2" 'collective allreduce bcast allgather alltoall'
}

the_collectives_run_in_every_mode_on_the_host() {
    check_collective_rows host mpi,staged,copy,direct
    expect 0 '^maximum +3 +104 B +direct' "$mpiexec" -n 3 bench/mpix-gpu-bench collectives --backend host \
        --cases maximum --modes direct --sizes 100 --steps 2 --samples 1
    expect 2 'case box belongs to another' bench/mpix-gpu-bench collectives --cases box
    expect 2 'case bcast belongs to another' bench/mpix-gpu-bench halo --cases bcast
    expect 2 '--scaling belongs to another' bench/mpix-gpu-bench collectives --scaling weak
    plot 1 'no (line|header|column)' "$scratch/all.csv"
}

the_collectives_run_in_every_mode_on_a_gpu() {
    need_gpu
    check_collective_rows gpu staged,copy,direct,graph
}

# Usage: check_message_rows BACKEND MODES  The modes are those of the case faces.
check_message_rows() {
    expect 0 '^alltoallv +3 +40 KiB +direct .*%.*x' "$mpiexec" -n 3 bench/mpix-gpu-bench messages \
        --backend "$1" --modes "none,$2" --sizes 100,40K --steps 2 --samples 1 --csv "$scratch/all.csv"
    check_table faces 100 "$2" 'case faces cube overlap alltoallv'
}

the_messages_run_in_every_mode_on_the_host() {
    check_message_rows host mpi,staged,direct,persistent,exchange
    expect 2 'needs two ranks' bench/mpix-gpu-bench messages
    expect 2 'case cube belongs to another' bench/mpix-gpu-bench halo --cases cube
}

the_messages_run_in_every_mode_on_a_gpu() {
    need_gpu
    check_message_rows gpu staged,direct,persistent,exchange,graph
}

# Usage: check_scalar_rows BACKEND MODES  The steps take the term's raised byte past 255.
check_scalar_rows() {
    expect 0 '^to-pinned +2 +8 B +direct .*%.*x' "$mpiexec" -n 2 bench/mpix-gpu-bench collectives \
        --backend "$1" --cases to-stack,to-pinned --modes "copy,graph,$2" --sizes 100,20K --steps 130 \
        --samples 1 --csv "$scratch/all.csv"
    check_table to-stack 8 "$2" 'collective to-stack to-pinned'
}

a_sum_reaches_the_hosts_variable_from_a_host_queue() {
    check_scalar_rows host mpi,staged,direct
}

a_sum_reaches_the_hosts_variable_from_a_gpu() {
    need_gpu
    check_scalar_rows gpu staged,direct
}

# Usage: check_pending_rows BACKEND
check_pending_rows() {
    expect 0 '^sum +3 +1 MiB +direct .*%.*x' "$mpiexec" -n 3 bench/mpix-gpu-bench pending --backend "$1" \
        --modes none,direct,persistent --sizes 100,1M --steps 1 --samples 2 --csv "$scratch/all.csv"
    check_table receive 100 none,direct,persistent 'case receive sum'
    check_table sum 104 none,direct 'case receive sum'
}

work_runs_beside_a_pending_wait_on_the_host() {
    check_pending_rows host
    expect 2 'needs two ranks' bench/mpix-gpu-bench pending
    expect 2 'mode graph belongs to another' bench/mpix-gpu-bench pending --modes graph
    expect 2 'case sum belongs to another' bench/mpix-gpu-bench messages --cases sum
}

work_runs_beside_a_pending_wait_on_a_gpu() {
    need_gpu
    check_pending_rows gpu
}

# Usage: check_call_rows BACKEND [OPTION]...  Three ranks round the particles up to 96 bytes.
check_call_rows() {
    expect 0 '^staggered +3 +7 +1 +joined .*%.*x' "$mpiexec" -n 3 bench/mpix-gpu-bench calls --backend "$@" \
        --sizes 7 --steps 2 --samples 1 --csv "$scratch/all.csv"
    grep -E '^particles +3 +96 +[0-9]+ +counted' "$scratch/output"
    [[ $(cut -d, -f2 "$scratch/all.csv" | uniq | xargs) == \
        'case particles neighbors staggered subarrays pieces iallreduce float bfloat16 resident' ]]
    awk -F, 'NF != 11 { exit 1 }' "$scratch/all.csv"
}

the_calls_run_in_every_mode_on_the_host() {
    check_call_rows host
    expect 2 '--graph needs a GPU' bench/mpix-gpu-bench calls --backend host --graph
    expect 2 'resident takes sizes up to 8192' bench/mpix-gpu-bench calls --sizes 9K --cases resident
    expect 2 'mode joined belongs to another' bench/mpix-gpu-bench halo --modes joined
}

the_calls_run_in_every_mode_on_a_gpu() {
    need_gpu
    check_call_rows gpu
    check_call_rows gpu --graph
}

nccl_is_left_out_on_the_host_and_refused_by_name() {
    local sums=("$mpiexec" -n 2 bench/mpix-gpu-bench collectives --backend host --cases allreduce
        --sizes 8 --steps 2 --samples 1 --csv "$scratch/all.csv")
    expect 0 '^# no nccl rows: it needs a CUDA GPU' "${sums[@]}"
    check_table allreduce 8 mpi,staged,copy,direct 'collective allreduce'
    expect 1 'cannot use NCCL: it needs a CUDA GPU' "${sums[@]}" --modes direct,nccl-graph
    expect 2 'mode nccl belongs to another' bench/mpix-gpu-bench pingpong --modes nccl
    expect 2 'mode nccl-graph belongs to another' bench/mpix-gpu-bench halo --modes nccl-graph
}

nccl_runs_beside_the_library_on_a_gpu() {
    local run=("$mpiexec" -n 2 bench/mpix-gpu-bench --backend gpu --sizes 40K --steps 2 --samples 1
        --csv "$scratch/all.csv")
    need_gpu
    expect 0 '^allreduce .* direct' "${run[@]}" collectives --cases allreduce
    ! grep '^# no nccl rows' "$scratch/output" || skip "no NCCL"
    grep -E '^allreduce .* nccl-graph .*%.*x' "$scratch/output"
    expect 0 '^cube .* nccl .*%.*x' "${run[@]}" messages --modes staged,nccl,nccl-graph
    check_table alltoallv 40960 staged,nccl,nccl-graph 'case faces cube overlap alltoallv'
    expect 0 '^sum .* nccl .*%.*x' "${run[@]}" pending --modes none,nccl
}

the_halo_benchmark_refuses_bad_options() {
    expect 2 '--cases is "heat"' bench/mpix-gpu-bench halo --cases heat
    expect 2 '--scaling is "up"' bench/mpix-gpu-bench halo --scaling up
    expect 2 'box takes sides up to 1024' bench/mpix-gpu-bench halo --sizes 4096
    expect 2 'ready belongs to another' bench/mpix-gpu-bench halo --modes ready
    expect 2 '--max belongs to another' bench/mpix-gpu-bench halo --max 4
    expect 2 '--steps belongs to another' bench/mpix-gpu-bench pingpong --steps 4
    expect 1 'cannot write' bench/mpix-gpu-bench halo --backend host --csv "$scratch/no/folder"
}

the_ping_pong_refuses_bad_options() {
    expect 0 'Usage:' bench/mpix-gpu-bench --help
    expect 2 'two ranks' bench/mpix-gpu-bench pingpong
    expect 2 'belongs to another' bench/mpix-gpu-bench host --modes mpi
    expect 2 'needs two ranks' bench/mpix-gpu-bench host
    expect 2 'name one benchmark' bench/mpix-gpu-bench
    expect 2 '--max is "2G"' bench/mpix-gpu-bench pingpong --max 2G
    expect 2 '--sizes is "1,,2"' bench/mpix-gpu-bench pingpong --sizes 1,,2
    expect 2 '--modes is "fast"' bench/mpix-gpu-bench pingpong --modes fast
    expect 2 '--trips needs a value' bench/mpix-gpu-bench pingpong --trips
    expect 1 'cannot write' "${bench[@]}" --backend host --csv "$scratch/no/folder"
    expect 1 'MPIX_GPU_TIMEOUT is "soon"' env MPIX_GPU_TIMEOUT=soon "${bench[@]}"
    expect 1 'CUDA|HIP' env CUDA_VISIBLE_DEVICES= HIP_VISIBLE_DEVICES=-1 "${bench[@]}" --backend gpu
}

the_plot_reads_a_spreadsheets_copy_and_guesses_nothing() {
    printf '\xef\xbb\xbfRun 1\r\nMode;Bytes;median_us\r\n;;\r\ngraph;2048;1.5\r\n' >"$scratch/a.csv"
    plot 0 '1 rows, up to 2 KiB; the fastest is graph, 1.5 us' "$scratch/a.csv"
    plot 1 'overwrite' "$scratch/a.csv" --output "$scratch/a.csv"
    printf 'mode;bytes;median_us\ngraph;16;1,500\n' >"$scratch/a.csv"
    plot 1 'line 2: median_us is "1,500"' "$scratch/a.csv"
    plot 1 'No such file' "$scratch/missing.csv"
}

info_shows_the_paths_and_the_settings() {
    expect 0 'to ranks 1-2: transport=shm cpu_free=false' \
        env MPIX_GPU_STALL=7 "$mpiexec" -n 3 bench/mpix-gpu-info --backend host
    grep -E 'MPIX_GPU_STALL += 7' "$scratch/output"
    expect 2 'Usage:' bench/mpix-gpu-info --backend fpga
}

what_is_left_at_finalize_is_reported_when_asked_for() {
    expect 0 'is left at MPI_Finalize, with 1 requests .* send to rank 0 with tag 12' \
        env MPIX_GPU_CHECK=1 "$mpiexec" -n 1 test/unfreed-queue
    expect 0 'peer=0 path=self sent_messages=1 sent_bytes=4 ' \
        env MPIX_GPU_STATS=1 "$mpiexec" -n 1 test/unfreed-queue
    [[ $(<"$scratch/output") != *'is left'* ]]
}

profiler=$PWD/test/.libs/profiler.so
ranges='\[MPIX_GpuQueue_create\]\[MPIX_GpuSendrecv\].*\[MPIX_GpuQueue_wait\]$'

roctx_sees_a_range_for_each_call() {
    expect 0 "$ranges" "$mpiexec" -n 1 env LD_PRELOAD="$profiler" test/unfreed-queue
}

nvtx_sees_a_range_for_each_call() {
    grep -q InitializeInjectionNvtx2 "$profiler" || skip "no NVTX"
    expect 0 "$ranges" env NVTX_INJECTION64_PATH="$profiler" "$mpiexec" -n 1 test/unfreed-queue
}

# Usage: amd_code BODY  Prints a kernel's instructions for gfx90a, on one line.
amd_code() {
    printf '#include "kernel/prims/net.h"\n__global__ void probe(uint64_t *p) { %s; }\n' "$1" \
        >"$scratch/probe.cu"
    hipcc -x hip --offload-arch=gfx90a --cuda-device-only -std=c++17 -O3 -I"$source_dir/mpix_gpu" \
        -S "$scratch/probe.cu" -o "$scratch/probe.s" >&2
    tr '\n\t' '; ' <"$scratch/probe.s"
}

an_amd_gpu_writes_its_cache_back_before_a_flag() {
    command -v hipcc || skip "no hipcc"
    amd_code 'p[8] = 1; mg_sync(mg_thread_group()); mg_store_release(p, 2)' |
        grep -Ec 'store.*s_waitcnt vmcnt\(0\).*s_barrier.*buffer_wbl2.*store.*wavefront_size: 64'
    amd_code 'mg_conn nic = {{}, false, p, p, (uint64_t *)p[1]}; p[8] = 1; mg_sync(mg_thread_group());
              mg_conn_signal(nic, 0, 1, true)' |
        grep -Ec 's_barrier.*buffer_wbl2.*store.*buffer_wbl2.*store'
    amd_code 'p[8] = mg_load_relaxed(p)' | grep -Ec 'load[^;]* glc'
    amd_code 'mg_copy(mg_thread_group(), (char *)p, (char *)p[0], 1600)' | grep -Ec 'buffer_invl2.*load_dwordx4'
}

the_layer_check_finds_a_wrong_include() {
    mkdir -p "$scratch/layers/util" "$scratch/layers/core"
    echo '#include "core/queue/queue.h"' >"$scratch/layers/util/a.c"
    echo '#include <cuda.h>' >"$scratch/layers/core/b.c"
    expect failure 'util/a.c:1: core/queue/queue.h is in a higher layer' \
        "$source_dir/maint/check-layers" "$scratch/layers"
        grep 'core/b.c:1: cuda.h' "$scratch/output"
}

the_layer_check_finds_a_cycle_and_a_wrong_order_within_core() {
    mkdir -p "$scratch/cycle/core/mem"
    printf 'int mg_one(void)\n{\n    return mg_other();\n}\n' >"$scratch/cycle/core/mem/one.c"
    printf 'int mg_other(void)\n{\n    return 1;\n}\n' >"$scratch/cycle/core/mem/other.c"
    "$source_dir/maint/check-layers" "$scratch/cycle"
    sed -i 's/return 1/return mg_one()/' "$scratch/cycle/core/mem/other.c"
    expect failure 'core/mem/other.c' "$source_dir/maint/check-layers" "$scratch/cycle"
    echo '#include "core/plan/plan.h"' >"$scratch/cycle/core/mem/other.c"
    expect failure 'core/plan/plan.h is in a higher layer' "$source_dir/maint/check-layers" "$scratch/cycle"
}

# Usage: protocol_version FOLDER
protocol_version() {
    "$source_dir/maint/make-device-header" "$1" | grep -E '^#define \w+_PROTOCOL_VERSION [0-9]+U$'
}

the_protocols_version_follows_its_code_but_not_its_comments() {
    local copy=$scratch/protocol before
    cp -r "$source_dir/mpix_gpu" "$copy" && chmod -R u+w "$copy"
    before=$(protocol_version "$copy")
    echo '/* A comment. */' >>"$copy/kernel/prims/ll.h"
    [[ $(protocol_version "$copy") == "$before" ]]
    sed -i 's/flag | data >> 32/flag | data >> 31/' "$copy/kernel/prims/ll.h"
    [[ $(protocol_version "$copy") != "$before" ]]
}

a_failed_autogen_leaves_no_configure() {
    mkdir "$scratch/tree"
    cp "$source_dir/autogen.sh" "$scratch/tree"
    printf 'AC_INIT([a], [1])\nAC_NO_SUCH_MACRO\n' >"$scratch/tree/configure.ac"
    expect failure AC_NO_SUCH_MACRO "$scratch/tree/autogen.sh"
    [[ ! -e $scratch/tree/configure ]]
}

run_cases the_ping_pong_runs_every_mode_on_the_host the_ping_pong_runs_every_mode_on_a_gpu \
    the_halo_benchmark_runs_every_mode_on_the_host the_halo_benchmark_runs_every_mode_on_a_gpu \
    the_halo_benchmark_refuses_bad_options the_host_benchmark_runs_every_case \
    the_messages_run_in_every_mode_on_the_host the_messages_run_in_every_mode_on_a_gpu \
    the_collectives_run_in_every_mode_on_the_host the_collectives_run_in_every_mode_on_a_gpu \
    a_sum_reaches_the_hosts_variable_from_a_host_queue a_sum_reaches_the_hosts_variable_from_a_gpu \
    work_runs_beside_a_pending_wait_on_the_host work_runs_beside_a_pending_wait_on_a_gpu \
    the_calls_run_in_every_mode_on_the_host the_calls_run_in_every_mode_on_a_gpu \
    nccl_is_left_out_on_the_host_and_refused_by_name nccl_runs_beside_the_library_on_a_gpu \
    the_ping_pong_refuses_bad_options the_plot_reads_a_spreadsheets_copy_and_guesses_nothing \
    info_shows_the_paths_and_the_settings what_is_left_at_finalize_is_reported_when_asked_for \
    roctx_sees_a_range_for_each_call nvtx_sees_a_range_for_each_call \
    an_amd_gpu_writes_its_cache_back_before_a_flag \
    the_layer_check_finds_a_wrong_include \
    the_layer_check_finds_a_cycle_and_a_wrong_order_within_core \
    the_protocols_version_follows_its_code_but_not_its_comments a_failed_autogen_leaves_no_configure
