// Launching a kernel on the context's stream. Every kernel takes one struct.
#pragma once

#include <cuda_runtime.h>

#include "backend/cuda/gpu.h"
#include "backend/cuda/primitives.h"

// A kernel may have this much shared memory without asking; the rest of the 48 KiB is for its static arrays.
#define ORDINARY_SHARED_BYTES (47 * 1024)
#define STATIC_SHARED_BYTES 1024

static inline size_t max_shared_bytes(const pumice_context *ctx) {
    return MIN(ctx->gpu->shared_bytes - STATIC_SHARED_BYTES, tuned(ctx, GPU_SHARED_BYTES, PUMICE_FLOAT64));
}

// Clusters above this size are not portable, and a kernel must ask for them.
#define PORTABLE_CLUSTER_BLOCKS 8

template <typename Arguments>
static pumice_status launch_with(pumice_context *ctx, void (*kernel)(Arguments), dim3 blocks, int threads,
                                 size_t shared_bytes, cudaLaunchAttribute *attribute, const Arguments &arguments) {
    TRY(check_room_for_kernel(ctx, (const void *)kernel));
    // Always the device's limit, so that threads launching one kernel at different sizes do not undo each other.
    if (shared_bytes > ORDINARY_SHARED_BYTES)
        TRY(check_cuda(ctx, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                                 ctx->gpu->shared_bytes - STATIC_SHARED_BYTES)));
    cudaLaunchConfig_t config = {};
    config.gridDim = blocks;
    config.blockDim = dim3(threads);
    config.dynamicSmemBytes = shared_bytes;
    config.stream = (cudaStream_t)ctx->stream;
    config.attrs = attribute;
    config.numAttrs = attribute ? 1 : 0;
    return check_cuda(ctx, cudaLaunchKernelEx(&config, kernel, arguments));
}

template <typename Arguments>
static pumice_status launch(pumice_context *ctx, void (*kernel)(Arguments), dim3 blocks, int threads,
                            size_t shared_bytes, const Arguments &arguments) {
    return launch_with(ctx, kernel, blocks, threads, shared_bytes, NULL, arguments);
}

// All the blocks are resident at once, so they may wait for one another. The launch fails if they do not fit.
template <typename Arguments>
static pumice_status launch_resident(pumice_context *ctx, void (*kernel)(Arguments), dim3 blocks, int threads,
                                     size_t shared_bytes, const Arguments &arguments) {
    cudaLaunchAttribute attribute = {cudaLaunchAttributeCooperative};
    attribute.val.cooperative = 1;
    return launch_with(ctx, kernel, blocks, threads, shared_bytes, &attribute, arguments);
}

// Each `cluster_blocks` consecutive blocks form a cluster; only where ctx->gpu->has_clusters.
template <typename Arguments>
static pumice_status launch_clusters(pumice_context *ctx, void (*kernel)(Arguments), dim3 blocks, int cluster_blocks,
                                     int threads, size_t shared_bytes, const Arguments &arguments) {
    if (cluster_blocks > PORTABLE_CLUSTER_BLOCKS)
        TRY(check_cuda(ctx, cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1)));
    cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
    attribute.val.clusterDim = {(unsigned)cluster_blocks, 1, 1};
    return launch_with(ctx, kernel, blocks, threads, shared_bytes, &attribute, arguments);
}
