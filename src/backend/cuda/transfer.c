// Copies between the host and the GPU. The driver passes pageable memory through one core, at a fifth of the bus's
// speed; so a long copy goes through two pinned pieces, one of which all the cores work on while the other travels.
#include <string.h>

#include "backend/cpu/threads.h"
#include "backend/cuda/gpu.h"
#include "core/arena.h"

#define PIECE_BYTES ((size_t)8 << 20)
#define SLICE_BYTES ((size_t)256 << 10)
// A shorter copy is cut into this many pieces, so that they still overlap.
#define FEWEST_PIECES 4

typedef struct {
    const char *from;
    char *to;
    size_t bytes;
} span;

static span part_of(span whole, size_t first, size_t most) {
    return (span){whole.from + first, whole.to + first, MIN(most, whole.bytes - first)};
}

static void copy_slice(int64_t slice, int thread, void *whole) {
    span part = part_of(*(span *)whole, slice * SLICE_BYTES, SLICE_BYTES);
    memcpy(part.to, part.from, part.bytes);
    (void)thread;
}

static void copy_on_host(span s) {
    int64_t slices = divide_up((int64_t)s.bytes, SLICE_BYTES);
    parallel_for(slices, threads_for(slices), copy_slice, &s);
}

static pumice_status start_copy(pumice_context *ctx, span s) {
    return check_cuda(ctx, cudaMemcpyAsync(s.to, s.from, s.bytes, cudaMemcpyDefault, ctx->stream));
}

// In turn k, piece k enters its pinned room while piece k - 1 leaves the other.
static pumice_status copy_in_pieces(pumice_context *ctx, span whole, bool is_upload) {
    if (!ctx->gpu->pinned)
        TRY(check_cuda(ctx, cudaHostAlloc((void **)&ctx->gpu->pinned, 2 * PIECE_BYTES, cudaHostAllocDefault)));
    size_t length = MIN(PIECE_BYTES, whole.bytes / FEWEST_PIECES + 1);
    span leaving = {0};
    for (size_t first = 0, turn = 0; first < whole.bytes || leaving.bytes > 0; first += length, turn++) {
        span piece = part_of(whole, MIN(first, whole.bytes), length);
        span entering = {piece.from, ctx->gpu->pinned + turn % 2 * PIECE_BYTES, piece.bytes};
        if ((is_upload ? leaving : entering).bytes > 0)
            TRY(start_copy(ctx, is_upload ? leaving : entering));
        copy_on_host(is_upload ? entering : leaving);
        TRY(cuda_backend.wait(ctx));
        leaving = (span){entering.to, piece.to, piece.bytes};
    }
    return PUMICE_OK;
}

static bool is_pageable(const void *memory) {
    struct cudaPointerAttributes found;
    return cudaPointerGetAttributes(&found, memory) == cudaSuccess && found.type == cudaMemoryTypeUnregistered;
}

pumice_status gpu_transfer(pumice_context *ctx, const void *from, void *to, size_t bytes) {
    if (cuda_backend.is_capturing(ctx))
        return fail(ctx, PUMICE_NOT_SUPPORTED, "this call goes through the host, so a graph cannot capture it");
    span whole = {from, to, bytes};
    if ((int64_t)bytes >= tuned(ctx, GPU_PINNED_MIN_BYTES, PUMICE_FLOAT64) && pumice_get_threads() > 1 &&
        is_pageable(from) != is_pageable(to))
        return copy_in_pieces(ctx, whole, is_pageable(from));
    TRY(start_copy(ctx, whole));
    return cuda_backend.wait(ctx);
}
