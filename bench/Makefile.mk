bin_PROGRAMS += bench/mpix-gpu-bench bench/mpix-gpu-info
dist_bin_SCRIPTS = bench/mpix-gpu-plot
EXTRA_DIST += bench/plain-pingpong.c bench/overlap.cu bench/nvshmem-allreduce.cu \
    bench/python-calls.c bench/python-calls.py bench/python-stencil.py
noinst_LTLIBRARIES += bench/librig.la

bench_librig_la_SOURCES = bench/rig/ops.h bench/rig/pattern.h bench/rig/rig.c bench/rig/rig.h \
    bench/rig/tile.c bench/rig/tile.h bench/rig/plots.h bench/rig/routine.c bench/rig/routine.h
bench_librig_la_LIBADD = $(our_library) $(gpu_libs)
if WITH_GPU
bench_librig_la_SOURCES += bench/rig/driver.h bench/rig/gpu.c bench/rig/kernels.cu bench/rig/kernels.h \
    bench/rig/routine-kernels.cu bench/rig/tile-kernels.cu bench/rig/vendor.h
endif
if WITH_CUDA
bench_librig_la_SOURCES += bench/rig/driver.c
endif
bench/rig/kernels.lo: bench/rig/kernels.h bench/rig/pattern.h bench/rig/vendor.h $(kernel_headers)
bench/rig/routine-kernels.lo: bench/rig/plots.h bench/rig/routine.h bench/rig/pattern.h \
    mpix_gpu/include/mpix_gpu_device.h $(kernel_headers)
bench/rig/tile-kernels.lo: bench/rig/tile.h bench/rig/vendor.h

bench_mpix_gpu_bench_SOURCES = bench/bench.c bench/domain.c bench/domain.h bench/halo.c bench/halo.h \
    bench/options.c bench/options.h bench/pingpong.c bench/pingpong.h bench/table.c bench/table.h \
    bench/collectives.c bench/collectives.h bench/solver.c bench/solver.h bench/timing.c bench/timing.h \
    bench/host.c bench/host.h
bench_mpix_gpu_bench_LDADD = bench/librig.la -ldl

bench_mpix_gpu_info_SOURCES = bench/facts.h bench/info.c bench/selftest.c bench/selftest.h
bench_mpix_gpu_info_LDADD = bench/librig.la mpix_gpu/libutil.la
