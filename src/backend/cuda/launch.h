// Launching a kernel on the context's stream. Every kernel takes one struct.
#pragma once

#include <cuda_runtime.h>

#include "backend/cuda/gpu.h"

// A kernel may have this much shared memory without asking; the rest of the 48 KiB is for its static arrays.
#define ORDINARY_SHARED_BYTES (47 * 1024)
#define STATIC_SHARED_BYTES 1024

#ifdef __CUDACC__
static __device__ __forceinline__ char *dynamic_shared_memory() {
    extern __shared__ __align__(16) char memory[];
    return memory;
}
#endif

static inline size_t max_shared_bytes(const pumice_context *ctx) {
    return MIN(ctx->gpu->shared_bytes - STATIC_SHARED_BYTES, tuned(ctx, GPU_SHARED_BYTES, PUMICE_FLOAT64));
}

template <typename Arguments>
static pumice_status launch(pumice_context *ctx, void (*kernel)(Arguments), int64_t blocks, int threads,
                            size_t shared_bytes, const Arguments &arguments) {
    // Always the device's limit, so that threads launching one kernel at different sizes do not undo each other.
    if (shared_bytes > ORDINARY_SHARED_BYTES)
        TRY(check_cuda(ctx, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                 ctx->gpu->shared_bytes - STATIC_SHARED_BYTES)));
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3{(unsigned)blocks};
    config.blockDim = dim3{(unsigned)threads};
    config.dynamicSmemBytes = shared_bytes;
    config.stream = (cudaStream_t)ctx->stream;
    return check_cuda(ctx, cudaLaunchKernelEx(&config, kernel, arguments));
}
