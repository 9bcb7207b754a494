libmpix_gpu_la_SOURCES += \
    mpix_gpu/backend/device.c \
    mpix_gpu/backend/device.h \
    mpix_gpu/backend/heap.c \
    mpix_gpu/backend/heap.h \
    mpix_gpu/backend/host/host.c \
    mpix_gpu/backend/host/threads.c \
    mpix_gpu/backend/host/threads.h \
    mpix_gpu/backend/link.c \
    mpix_gpu/backend/link.h \
    mpix_gpu/backend/open.c \
    mpix_gpu/backend/owner.h \
    mpix_gpu/backend/pool.c \
    mpix_gpu/backend/pool.h \
    mpix_gpu/backend/region.h \
    mpix_gpu/backend/segment.c \
    mpix_gpu/backend/trace.c \
    mpix_gpu/backend/trace.h

if WITH_GPU
libmpix_gpu_la_SOURCES += \
    mpix_gpu/backend/gpu/backlog.c \
    mpix_gpu/backend/gpu/backlog.h \
    mpix_gpu/backend/gpu/gpu.h \
    mpix_gpu/backend/gpu/kernels.cu \
    mpix_gpu/backend/gpu/kernels.h \
    mpix_gpu/backend/gpu/release.c \
    mpix_gpu/backend/gpu/release.h \
    mpix_gpu/backend/gpu/streams.c \
    mpix_gpu/backend/gpu/streams.h
endif

if WITH_CUDA
libmpix_gpu_la_SOURCES += \
    mpix_gpu/backend/cuda/context.h \
    mpix_gpu/backend/cuda/defaults.c \
    mpix_gpu/backend/cuda/driver.c \
    mpix_gpu/backend/cuda/driver.h \
    mpix_gpu/backend/cuda/events.c \
    mpix_gpu/backend/cuda/memory.c \
    mpix_gpu/backend/cuda/nvtx.c \
    mpix_gpu/backend/cuda/owner.c \
    mpix_gpu/backend/cuda/shared.c \
    mpix_gpu/backend/cuda/stream.c \
    mpix_gpu/backend/cuda/upload.c \
    mpix_gpu/backend/cuda/vmm.c
endif

if WITH_HIP
libmpix_gpu_la_SOURCES += \
    mpix_gpu/backend/hip/context.c \
    mpix_gpu/backend/hip/context.h \
    mpix_gpu/backend/hip/events.c \
    mpix_gpu/backend/hip/memory.c \
    mpix_gpu/backend/hip/owner.c \
    mpix_gpu/backend/hip/scratch.c \
    mpix_gpu/backend/hip/side_stream.c \
    mpix_gpu/backend/hip/stream.c
endif

mpix_gpu/backend/gpu/kernels.lo: $(kernel_headers) mpix_gpu/backend/gpu/kernels.h
