// What the kernels for large matrices share.
#pragma once

#include "backend/cuda/launch.h"
#include "backend/cuda/mailbox.h"
#include "core/arena.h"
#include "core/householder.h"
#include "core/subteams.h"
#include "eigh/reflectors.h"

// Where x is negligible, or a multiple of e1, this changes the sign of its first entry.
TEAM_INLINE householder reflector_of(scalar head, real tail_squared) {
    householder p = householder_of(head, tail_squared, tail_squared >= NEGLIGIBLE_SQUARED);
    return p.tau == 0 ? householder{2, negate(head), constant(0)} : p;
}

TEAM_INLINE scalar *entry_of(const pumice_matrix &a, int64_t member, int i, int j) {
    return (scalar *)a.data + (member * a.batch_stride + i + j * a.column_stride);
}

// For a view in any layout.
TEAM_INLINE scalar *strided_entry(const pumice_matrix &a, int64_t member, int i, int j) {
    return (scalar *)a.data + entry_index(&a, member, i, j);
}

// A block's sum in two halves, with a barrier between them that the caller has anyway.
TEAM_INLINE void share_warp_sum(real *of_warp, real x) {
    x = warp_sum(x);
    if (threadIdx.x % WARP_WIDTH == 0)
        of_warp[threadIdx.x / WARP_WIDTH] = x;
}

// Lane 4 k gets the warp's sum of parts[k]: each step hands over the half that a lane does not keep.
TEAM_INLINE real sum_eight_over_warp(real *parts) {
    UNROLLED
    for (int half = 4; half > 0; half /= 2) {
        bool keeps_upper = threadIdx.x & 4 * half;
        UNROLLED
        for (int k = 0; k < half; k++)
            parts[k] = (keeps_upper ? parts[k + half] : parts[k]) +
                       __shfl_xor_sync(WHOLE_WARP, keeps_upper ? parts[k] : parts[k + half], 4 * half);
    }
    parts[0] += __shfl_xor_sync(WHOLE_WARP, parts[0], 2);
    return parts[0] + __shfl_xor_sync(WHOLE_WARP, parts[0], 1);
}

// Of WARPS numbers, with zeros for warps that the block lacks.
template <int WARPS, typename Number> TEAM_INLINE Number sum_of_warps(const Number *of_warp) {
    if constexpr (WARPS == 1)
        return of_warp[0];
    else if constexpr (sizeof(Number) == sizeof(real))
        return sum_of_warps<WARPS / 2>(of_warp) + sum_of_warps<WARPS / 2>(of_warp + WARPS / 2);
    else
        return add(sum_of_warps<WARPS / 2>(of_warp), sum_of_warps<WARPS / 2>(of_warp + WARPS / 2));
}

// Runs `stage` with `bytes` of workspace.
template <typename Stage> static pumice_status with_workspace(pumice_context *ctx, size_t bytes, Stage stage) {
    void *memory;
    TRY(acquire_workspace(ctx, ctx->device, MAX(bytes, 1), &memory));
    pumice_status status = stage(memory);
    release_workspace(ctx, ctx->device, memory);
    return status;
}

static inline pumice_matrix columns_on_card(const pumice_context *ctx, void *data, int64_t rows, int64_t columns,
                                            int64_t batch) {
    pumice_matrix a = pumice_column_major(data, SCALAR_TYPE, rows, columns, batch);
    a.location = ctx->device;
    return a;
}
