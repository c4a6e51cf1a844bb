// Householder bidiagonalisation (Golub and Van Loan 5.4.8) with a block to a matrix, in one pass over it for each step.
//
// A warp takes a column at a time into registers. It applies the last right reflector and the new left one; the
// column's entry of the row to be eliminated is then known, so it also adds its part of the product with that row.
// Bound by L2.
#pragma once

#include "svd/bidiagonal.h"

#define MOST_THREADS 512
#define MOST_WARPS (MOST_THREADS / WARP_WIDTH)

typedef struct {
    real *row_squares, *column_squares; // for each warp
    scalar *head;                       // of the column to be eliminated
    scalar *v, *p, *u;                  // the left reflector, and the update A -= p u^H that is due
    scalar *row;                        // conjugated
    scalar *partial;                    // each warp's product with the row's tail
} step_memory;

INLINE step_memory take_step_memory(arena *memory, int m, int warps) {
    real *squares = (real *)arena_take(memory, 2 * MOST_WARPS, sizeof(real), 0);
    scalar *vectors[5];
    for (scalar *&vector : vectors)
        vector = (scalar *)arena_take(memory, m, sizeof(scalar), 0);
    return {squares,    squares ? squares + MOST_WARPS : NULL,
            vectors[0], vectors[1],
            vectors[2], vectors[3],
            vectors[4], (scalar *)arena_take(memory, (size_t)warps * m, sizeof(scalar), 0)};
}

template <int ENTRIES>
TEAM_INLINE void pass_over_columns(const bidiagonal_job &job, const step_memory &s, int k, real tau) {
    int m = (int)job.a.rows, lane = (int)threadIdx.x % WARP_WIDTH, warp = (int)threadIdx.x / WARP_WIDTH, top = k + lane;
    scalar product[ENTRIES] = {};
    real squares = 0;
    NOT_UNROLLED
    for (int j = k + 1 + warp; j < job.a.columns; j += (int)blockDim.x / WARP_WIDTH) {
        scalar *column = entry_of(job.a, blockIdx.x, top, j), a[ENTRIES], dot = constant(0), u = conjugate(s.u[j]);
        UNROLLED
        for (int e = 0; e < ENTRIES; e++)
            a[e] = top + e * WARP_WIDTH < m ? column[e * WARP_WIDTH] : constant(0);
        UNROLLED
        for (int e = 0; e < ENTRIES; e++) {
            if (top + e * WARP_WIDTH < m) {
                a[e] = subtract_product(a[e], s.p[top + e * WARP_WIDTH], u);
                dot = add_product(dot, conjugate(s.v[top + e * WARP_WIDTH]), a[e]);
            }
        }
        scalar leading = from_lane(a[0], 0), weight = scale(team_sum_scalar(team_of_warp(1), dot), tau);
        scalar x = conjugate(subtract(leading, weight));
        if (lane == 0)
            s.row[j] = x;
        x = zero_unless(j > k + 1, x);
        squares += abs_squared(x);
        UNROLLED
        for (int e = 0; e < ENTRIES; e++) {
            if (top + e * WARP_WIDTH < m) {
                column[e * WARP_WIDTH] = a[e] = subtract_product(a[e], s.v[top + e * WARP_WIDTH], weight);
                product[e] = add_product(product[e], a[e], x);
            }
        }
    }
    UNROLLED
    for (int e = 0; e < ENTRIES; e++)
        if (top + e * WARP_WIDTH < m)
            s.partial[warp * m + top + e * WARP_WIDTH] = product[e];
    if (lane == 0)
        s.row_squares[warp] = squares;
}

// Thread i forms entry i of the right reflector of row k and of its update, and returns that of column k + 1.
TEAM_INLINE scalar eliminate_row(const bidiagonal_job &job, const step_memory &s, int k, householder h) {
    int m = (int)job.a.rows, i = (int)threadIdx.x;
    if (i <= k || i >= m)
        return constant(0);
    scalar next = *entry_of(job.a, blockIdx.x, i, k + 1), sum = constant(0);
    UNROLLED_BY_4
    for (int warp = 0; warp < (int)blockDim.x / WARP_WIDTH; warp++)
        sum = add(sum, s.partial[warp * m + i]);
    if (i < job.a.columns)
        *entry_of(job.a, blockIdx.x, k, i) = conjugate(s.u[i] = multiply(s.row[i], h.tail_factor));
    s.p[i] = scale(add_product(next, sum, h.tail_factor), h.tau);
    return subtract(next, s.p[i]);
}

template <int ENTRIES>
static __global__ void __launch_bounds__(MOST_THREADS)
    bidiagonalise_members(const __grid_constant__ bidiagonal_job job) {
    int m = (int)job.a.rows, i = (int)threadIdx.x;
    arena memory = {dynamic_shared_memory(), 0};
    step_memory s = take_step_memory(&memory, m, (int)blockDim.x / WARP_WIDTH);
    bool has_vectors = i - i % WARP_WIDTH < m, keeps = i == 0;
    scalar x = i < m ? *entry_of(job.a, blockIdx.x, i, 0) : constant(0);
    if (i < m)
        s.p[i] = s.u[i] = constant(0);
    if (i < 2 * MOST_WARPS)
        s.row_squares[i] = 0;
    __syncthreads();
    for (int k = 0;; k++) {
        if (has_vectors)
            share_warp_sum(s.column_squares, i > k ? abs_squared(x) : 0);
        if (i == k)
            *s.head = x;
        __syncthreads();
        householder left = reflector_of(*s.head, sum_of_warps<MOST_WARPS>(s.column_squares));
        if (i >= k && i < m)
            *entry_of(job.a, blockIdx.x, i, k) = s.v[i] = i == k ? constant(1) : multiply(x, left.tail_factor);
        if (keeps)
            keep_entry(job, blockIdx.x, 2 * k, left.beta);
        if (k == job.a.columns - 1)
            return;
        __syncthreads();
        pass_over_columns<ENTRIES>(job, s, k, left.tau);
        __syncthreads();
        if (has_vectors) {
            householder right = reflector_of(s.row[k + 1], sum_of_warps<MOST_WARPS>(s.row_squares));
            x = eliminate_row(job, s, k, right);
            if (keeps)
                keep_entry(job, blockIdx.x, 2 * k + 1, conjugate(right.beta));
        }
    }
}

static pumice_status reduce_in_one_block(pumice_context *ctx, bidiagonal_job job) {
    int m = (int)job.a.rows;
    int threads =
        (int)MIN(round_up(m * MAX(1, tuned(ctx, SVD_GPU_THREADS_PER_ROW, SCALAR_TYPE)), WARP_WIDTH), MOST_THREADS);
    arena memory = {NULL, 0};
    take_step_memory(&memory, m, threads / WARP_WIDTH);
    void (*kernels[])(bidiagonal_job) = {bidiagonalise_members<2>, bidiagonalise_members<4>,
                                         bidiagonalise_members<MOST_ROWS_IN_ONE_BLOCK / WARP_WIDTH>};
    return launch(ctx, kernels[(m > 2 * WARP_WIDTH) + (m > 4 * WARP_WIDTH)], job.a.batch, threads, memory.used, job);
}
