# What the benchmarks and the tests share: a stream, its queue and a few kernels, on any back end.
noinst_LTLIBRARIES += harness/libharness.la

harness_libharness_la_SOURCES = harness/harness.c harness/harness.h harness/ops.h harness/pattern.h \
    harness/queue-info.h harness/user-kernel.c harness/user-kernel.h harness/user-kernel-body.h
harness_libharness_la_LIBADD = $(our_library) $(gpu_libs)
if WITH_GPU
harness_libharness_la_SOURCES += harness/gpu.c harness/kernels.cu harness/kernels.h \
    harness/user-kernel-gpu.cu harness/vendor.h
endif
harness/kernels.lo: harness/kernels.h harness/pattern.h harness/vendor.h $(kernel_headers)
harness/user-kernel-gpu.lo: harness/user-kernel.h harness/user-kernel-body.h harness/pattern.h \
    harness/vendor.h include/mpix_gpu_device.h
harness/user-kernel.lo: include/mpix_gpu_device.h
