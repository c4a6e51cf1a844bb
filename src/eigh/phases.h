// A complex tridiagonal or bidiagonal matrix is made real by a unitary diagonal one, which its vectors get back.
#pragma once

#include "eigh/divide.h"
#include "eigh/on_card.h"

#define PHASE_THREADS 256

#if IS_COMPLEX

typedef struct {
    pumice_matrix x, from;
    scalar *phases;
    int n;
} phase_arguments;

// The running products of the phases, by a warp for each matrix.
static __global__ void __launch_bounds__(WARP_WIDTH) accumulate_phases(const __grid_constant__ phase_arguments p) {
    int n = p.n, lane = (int)threadIdx.x;
    scalar *phases = p.phases + (size_t)blockIdx.x * n, carried = constant(1);
    for (int i = lane; i - lane < n; i += WARP_WIDTH) {
        scalar product = i < n ? phases[i] : constant(1);
        for (int distance = 1; distance < WARP_WIDTH; distance *= 2) {
            scalar earlier = from_lane(product, MAX(lane - distance, 0));
            product = lane >= distance ? multiply(product, earlier) : product;
        }
        product = polar_of(multiply(product, carried)).phase;
        if (i < n)
            phases[i] = product;
        carried = from_lane(product, WARP_WIDTH - 1);
    }
}

// A warp takes a column of x.
static __global__ void restore_phases(const __grid_constant__ phase_arguments p) {
    int64_t column = (int64_t)blockIdx.x * (blockDim.x / WARP_WIDTH) + threadIdx.x / WARP_WIDTH;
    int64_t member = column / p.n, start = entry_index(&p.x, member, 0, column % p.n);
    int64_t real_start = entry_index(&p.from, member, 0, column % p.n);
    if (member >= p.x.batch)
        return;
    scalar phase = conjugate(p.phases[column]);
    UNROLLED_BY_4
    for (int i = (int)threadIdx.x % WARP_WIDTH; i < p.x.rows; i += WARP_WIDTH)
        ((scalar *)p.x.data)[start + i] = scale(phase, ((const real *)p.from.data)[real_start + i]);
}

#endif

// As conquer_vectors(), conjugated. Each of a member's n `phases` is relative to the one before; they are spoilt.
static pumice_status conquer_with_phases(pumice_context *ctx, const division *d, wanted_vectors wanted,
                                         [[maybe_unused]] scalar *phases, pumice_matrix x) {
#if IS_COMPLEX
    phase_arguments p = {x, columns_on_card(ctx, NULL, x.rows, x.columns, x.batch), phases, d->t.n};
    p.from.type = d->type;
    return with_workspace(ctx, total_bytes(p.from), [&](void *memory) {
        p.from.data = memory;
        TRY(conquer_vectors(ctx, d, wanted, p.from));
        TRY(launch(ctx, accumulate_phases, x.batch, WARP_WIDTH, 0, p));
        return launch(ctx, restore_phases, divide_up(x.batch * p.n, PHASE_THREADS / WARP_WIDTH), PHASE_THREADS, 0, p);
    });
#else
    return conquer_vectors(ctx, d, wanted, x);
#endif
}
