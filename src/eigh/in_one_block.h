// Tridiagonalisation of many matrices that each fit in a block's shared memory. A thread takes every few entries of one
// row in the pass, and the first threads the vectors. Bound by shared memory.
#pragma once

#include "eigh/rank_two.h"

#define PASS_BATCH 4

typedef struct {
    turn_scalars *scalars;
    update_entry *update;
    scalar *x, *partial; // the pass leaves a partial product for each thread
    scalar *a;           // by columns
} block_memory;

INLINE block_memory take_block_memory(arena *memory, int order, int threads) {
    return {(turn_scalars *)arena_take(memory, 1, sizeof(turn_scalars), 0),
            (update_entry *)arena_take(memory, order, sizeof(update_entry), 0),
            (scalar *)arena_take(memory, order, sizeof(scalar), 0),
            (scalar *)arena_take(memory, threads, sizeof(scalar), 0),
            (scalar *)arena_take(memory, (size_t)order * order, sizeof(scalar), 0)};
}

// Updates entries j, j + step, ... of a row, and returns their product with x.
TEAM_INLINE scalar pass_over_row(const block_memory &s, int order, int row, int j, int step) {
    update_entry own = s.update[row];
    scalar sum = constant(0), *entry = s.a + row + j * order;
    int jump = step * order;
    NOT_UNROLLED
    for (; j + (PASS_BATCH - 1) * step < order; j += PASS_BATCH * step, entry += PASS_BATCH * jump) {
        scalar a[PASS_BATCH];
        UNROLLED
        for (int b = 0; b < PASS_BATCH; b++) {
            a[b] = updated(entry[b * jump], own, s.update[j + b * step]);
            sum = add_product(sum, a[b], s.x[j + b * step]);
        }
        UNROLLED
        for (int b = 0; b < PASS_BATCH; b++)
            entry[b * jump] = a[b];
    }
    NOT_UNROLLED
    for (; j < order; j += step, entry += jump) {
        scalar x = s.x[j];
        sum = add_product(sum, *entry = updated(*entry, own, s.update[j]), x);
    }
    return sum;
}

static __global__ void __launch_bounds__(REDUCTION_THREADS, 2)
    reduce_in_one_block(const __grid_constant__ reduction_stage p) {
    arena memory = {dynamic_shared_memory(), 0};
    block_memory s = take_block_memory(&memory, p.order, (int)blockDim.x);
    int i = (int)threadIdx.x, row = i % p.order, slice = i / p.order, slices = (int)blockDim.x / p.order;
    bool has_vectors = i - i % WARP_WIDTH < p.order; // by whole warps
    int64_t member = blockIdx.x;
    UNROLLED_BY_4
    for (int j = slice; slice < slices && j < p.order; j += slices)
        s.a[row + j * p.order] = *entry_of(p.a, member, p.start + row, p.start + j);
    vector_entry e = {};
    clear_sums(s.scalars);
    for (int first = 0;; first++) {
        if (i < p.order) {
            s.update[i] = e.update;
            s.x[i] = e.x;
        }
        __syncthreads();
        if (first > 0 && i == (int)blockDim.x - 1)
            keep_diagonal(p, member, first - 1, s.scalars);
        if (first > p.steps)
            break;
        if (has_vectors)
            share_warp_sum(s.scalars->squares, abs_squared(e.x));
        if (slice < slices && row >= first)
            s.partial[i] = pass_over_row(s, p.order, row, first + slice, slices);
        __syncthreads();
        householder h = {};
        if (has_vectors) {
            pass_result got = {constant(0), constant(0)};
            if (i >= first && i < p.order) {
                got.next = s.a[i + first * p.order];
                NOT_UNROLLED
                for (int k = 0; k < slices; k++)
                    got.product = add(got.product, s.partial[i + k * p.order]);
            }
            h = reflector_of_turn(s.scalars, first);
            share_warp_sum(s.scalars->dots, begin_update(&e, i, first, got, h, s.scalars));
        }
        __syncthreads();
        if (has_vectors) {
            finish_update(&e, i, first, h.tau / 2 * sum_of_warps<REDUCTION_WARPS>(s.scalars->dots),
                          s.scalars->leading_product, s.scalars);
            keep_reflector(p, member, first, i, e.update.v);
            if (first > 0 && i == 0)
                put_beside(p.to, member, p.start + first - 1, h.beta);
        }
    }
    for (int j = p.steps + slice; slice < slices && row >= p.steps && j < p.order; j += slices)
        *entry_of(p.a, member, p.start + row, p.start + j) =
            updated(s.a[row + j * p.order], s.update[row], s.update[j]);
}
