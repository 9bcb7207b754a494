bin_PROGRAMS += bench/mpix-gpu-bench bench/mpix-gpu-info
dist_bin_SCRIPTS = bench/mpix-gpu-plot
EXTRA_DIST += bench/plain-pingpong.c bench/overlap.cu bench/nvshmem-allreduce.cu \
    bench/python-calls.c bench/python-calls.py bench/python-stencil.py

# Only libtool's objects have a rule for .cu files, so these are a library.
noinst_LTLIBRARIES += bench/libtile.la
bench_libtile_la_SOURCES = bench/tile.c bench/tile.h
if WITH_GPU
bench_libtile_la_SOURCES += bench/tile-kernels.cu
endif
bench/tile-kernels.lo: bench/tile.h harness/vendor.h

bench_mpix_gpu_bench_SOURCES = bench/bench.c bench/domain.c bench/domain.h bench/halo.c bench/halo.h \
    bench/options.c bench/options.h bench/pingpong.c bench/pingpong.h bench/table.c bench/table.h \
    bench/collectives.c bench/collectives.h bench/solver.c bench/solver.h bench/timing.c bench/timing.h \
    bench/host.c bench/host.h bench/messages.c bench/messages.h
bench_mpix_gpu_bench_LDADD = bench/libtile.la harness/libharness.la -ldl

bench_mpix_gpu_info_SOURCES = bench/info.c bench/selftest.c bench/selftest.h
bench_mpix_gpu_info_LDADD = harness/libharness.la mpix_gpu/libutil.la
