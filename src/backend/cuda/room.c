// The GPU memory that CUDA and its libraries take for themselves, and whose lack they neither name nor survive.
#include <stdatomic.h>

#include "backend/cuda/gpu.h"
#include "core/random.h"

// More than the code and stacks of a kernel, and than a library's handle, workspace and code.
#define KERNEL_NEEDS_BYTES ((size_t)128 << 20)
#define LIBRARY_NEEDS_BYTES ((size_t)256 << 20)
// Of the hash table of kernels. One that finds no place is checked at every launch.
#define KERNEL_SLOTS 8192
#define MOST_PROBES 16

static pumice_status check_room(pumice_context *ctx, size_t bytes) {
    size_t available = 0, total = 0;
    TRY(check_cuda(ctx, cudaMemGetInfo(&available, &total)));
    if (available < bytes) {
        TRY(check_cuda(ctx, cudaMemPoolTrimTo(ctx->gpu->pool, 0)));
        TRY(check_cuda(ctx, cudaMemGetInfo(&available, &total)));
    }
    if (available >= bytes)
        return PUMICE_OK;
    return fail(ctx, PUMICE_OUT_OF_MEMORY, "out of GPU memory: loading code needs %zu MiB to be free, but %zu are",
                bytes >> 20, available >> 20);
}

pumice_status check_room_for_kernel(pumice_context *ctx, const void *kernel) {
    static _Atomic uint64_t admitted[KERNEL_SLOTS];
    uint64_t key = random_bits((uintptr_t)kernel, ctx->gpu->ordinal);
    _Atomic uint64_t *vacant = NULL;
    for (int probe = 0; probe < MOST_PROBES && !vacant; probe++) {
        _Atomic uint64_t *slot = &admitted[(key + probe) % KERNEL_SLOTS];
        if (*slot == key)
            return PUMICE_OK;
        vacant = *slot == 0 ? slot : NULL;
    }
    TRY(check_room(ctx, KERNEL_NEEDS_BYTES));
    if (vacant)
        *vacant = key;
    return PUMICE_OK;
}

pumice_status check_room_for_library(pumice_context *ctx) { return check_room(ctx, LIBRARY_NEEDS_BYTES); }

pumice_status library_failed(pumice_context *ctx, const char *library, int result, bool is_allocation) {
    if (is_allocation || check_room_for_library(ctx) == PUMICE_OUT_OF_MEMORY)
        return fail(ctx, PUMICE_OUT_OF_MEMORY, "out of memory: %s failed with status %d", library, result);
    return fail(ctx, PUMICE_DEVICE_ERROR, "%s failed with status %d", library, result);
}
