/* CUDA's and HIP's runtimes under one set of names: GPU(Malloc) is cudaMalloc or hipMalloc. */
#ifndef HARNESS_VENDOR_H
#define HARNESS_VENDOR_H

#if defined MG_WITH_HIP || defined __HIP__
#ifdef __HIP__
#include <hip/hip_runtime.h>
#else
#include <hip/hip_runtime_api.h>
#endif
#define GPU(name) hip##name
#define GPU_MALLOC_HOST(pointer, bytes) hipHostMalloc(pointer, bytes, hipHostMallocCoherent)
#define GPU_FREE_HOST hipHostFree
#define GPU_GRID_CONSTANT
#else
#include <cuda_runtime_api.h>
#define GPU(name) cuda##name
#define GPU_MALLOC_HOST cudaMallocHost
#define GPU_FREE_HOST cudaFreeHost
#define GPU_GRID_CONSTANT __grid_constant__
#endif

#endif
