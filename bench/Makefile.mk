bin_PROGRAMS += bench/mpix-gpu-bench bench/mpix-gpu-info
dist_bin_SCRIPTS = bench/mpix-gpu-plot bench/mpix-gpu-report
EXTRA_DIST += bench/plain-pingpong.c bench/plain-gpu.cu bench/petsc-ghost.c bench/overlap.cu \
    bench/nvshmem-allreduce.cu bench/python-calls.c bench/python-calls.py bench/python-stencil.py \
    bench/jax-stencil.py \
    bench/mpix-gpu-model

# Only libtool's objects have a rule for .cu files, so these are a library.
noinst_LTLIBRARIES += bench/libkernels.la
bench_libkernels_la_SOURCES = bench/compute.c bench/compute.h bench/tile.c bench/tile.h
if WITH_GPU
bench_libkernels_la_SOURCES += bench/compute-kernel.cu bench/tile-kernels.cu
endif
bench/compute-kernel.lo: bench/compute.h harness/vendor.h
bench/tile-kernels.lo: bench/tile.h harness/vendor.h

bench_mpix_gpu_bench_SOURCES = bench/bench.c bench/domain.c bench/domain.h bench/halo.c bench/halo.h \
    bench/options.c bench/options.h bench/pingpong.c bench/pingpong.h bench/table.c bench/table.h \
    bench/cases.c bench/cases.h bench/usage.c \
    bench/collectives.c bench/collectives.h bench/solver.c bench/solver.h bench/timing.c bench/timing.h \
    bench/host.c bench/host.h bench/messages.c bench/messages.h bench/doubles.c bench/doubles.h \
    bench/nccl-calls.c bench/nccl-calls.h bench/pending.c bench/pending.h bench/scalar.c bench/scalar.h \
    bench/calls.c bench/calls.h bench/faces.c bench/faces.h bench/particles.c bench/particles.h \
    bench/pieces.c bench/pieces.h bench/sums.c bench/sums.h
bench_mpix_gpu_bench_LDADD = bench/libkernels.la harness/libharness.la -ldl

bench_mpix_gpu_info_SOURCES = bench/info.c bench/proof-file.c bench/proof-file.h bench/selftest-links.c \
    bench/selftest-links.h bench/selftest.c bench/selftest.h bench/trial.c bench/trial.h
bench_mpix_gpu_info_LDADD = harness/libharness.la mpix_gpu/libutil.la

check_PROGRAMS += bench/model-traffic
bench_model_traffic_SOURCES = bench/model-traffic.c
bench_model_traffic_LDADD = harness/libharness.la
bench_model_traffic_LDFLAGS = -no-install
