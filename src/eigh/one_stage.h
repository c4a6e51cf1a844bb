// Tridiagonalisation with the matrix resident in shared memory. As it shrinks, the reduction is launched afresh with
// fewer blocks to a matrix and more matrices at once.
#pragma once

#include "eigh/in_one_block.h"
#include "eigh/spread.h"

// Rows of a thread, as far as the vectors fit in its registers.
#define MAX_THREAD_ROWS (sizeof(scalar) == 4 ? 8 : 4)
// A block's last launch takes this many columns to the end.
#define LAST_STAGE_ORDER 48

static bool reduces_in_one_stage(const pumice_context *ctx, int n) {
    return n <= (int)MAX_THREAD_ROWS * REDUCTION_THREADS && divide_up(n, resident_blocks(ctx)) <= REDUCTION_THREADS;
}

static size_t one_block_bytes(int order, int threads) {
    arena memory = {NULL, 0};
    take_block_memory(&memory, order, threads);
    return memory.used;
}

static size_t spread_bytes(int columns, int rows) {
    arena memory = {NULL, 0};
    take_spread_memory(&memory, columns, rows);
    return memory.used;
}

static pumice_status run_in_one_block(pumice_context *ctx, reduction_stage *p) {
    int64_t slices = divide_up(p->order, MAX(1, tuned(ctx, EIGH_GPU_THREAD_ENTRIES, SCALAR_TYPE)));
    int threads = (int)MIN(round_up(slices * p->order, WARP_WIDTH), REDUCTION_THREADS);
    p->steps = p->order <= LAST_STAGE_ORDER ? p->order - 1 : (p->order - 1) % WARP_WIDTH + 1;
    return launch(ctx, reduce_in_one_block, p->a.batch, threads, one_block_bytes(p->order, threads), *p);
}

// Sets the blocks and their columns, and returns how many matrices are reduced at once.
static int64_t deal_columns(const pumice_context *ctx, reduction_stage *p) {
    int64_t batch = p->to.t.call_batch, processors = resident_blocks(ctx), room = (int64_t)max_shared_bytes(ctx);
    int fitting = (int)MIN(room / (p->order * sizeof(scalar)) + 1, REDUCTION_THREADS);
    while (fitting > 1 && (int64_t)spread_bytes(fitting, p->order) > room)
        fitting--;
    int64_t needed = MIN(divide_up(p->order, fitting), processors);
    int64_t groups = divide_up(batch, divide_up(batch, processors / needed));
    int whole_groups = (int)round_up(divide_up(p->order, processors / groups), GROUP_COLUMNS);
    p->columns = (int)MIN(MAX(divide_up(p->order, processors / groups), MIN(whole_groups, fitting)), p->order);
    p->blocks = (int)divide_up(p->order, p->columns);
    int64_t rows =
        (room - (int64_t)spread_bytes(p->columns, 0) - ARENA_ALIGNMENT) / (int64_t)(p->columns * sizeof(scalar));
    p->spilled = p->columns <= fitting
                     ? 0
                     : (int)MIN(round_up(p->order - MAX(0, MIN(rows, p->order)), WARP_WIDTH), (size_t)p->order);
    return MIN(groups, p->a.batch);
}

static pumice_status run_spread(pumice_context *ctx, reduction_stage *p) {
    int64_t groups = deal_columns(ctx, p),
            preferred = MAX(WARP_WIDTH, tuned(ctx, EIGH_GPU_SPREAD_THREADS, SCALAR_TYPE));
    int rows = p->spilled ? SPILLING_ROWS : 1;
    while (rows < (int)MAX_THREAD_ROWS && rows * MIN(preferred, REDUCTION_THREADS) < p->order)
        rows *= 2;
    int threads = (int)round_up(MAX(divide_up(p->order, rows), p->columns), WARP_WIDTH);
    // A new launch pays when it can give the blocks fewer columns, or the threads fewer rows.
    int left = p->spilled                   ? p->order * 7 / 8
               : p->columns > GROUP_COLUMNS ? p->order * 3 / 4
               : p->order > 4 * WARP_WIDTH  ? p->order / 2
                                            : 1;
    p->steps = p->order - MAX(left, 1);
    void (*kernels[])(reduction_stage) = {reduce_spread<1>, reduce_spread<2>, reduce_spread<4>,
                                          reduce_spread<MAX_THREAD_ROWS>};
    TRY(cuda_backend.clear(ctx, p->mail, p->a.batch * mailbox_bytes<pass_result>(p->order)));
    return launch_resident(ctx, kernels[__builtin_ctz(rows)], groups * p->blocks, threads,
                           spread_bytes(p->columns, p->order - p->spilled), *p);
}

// Spoils `a`. The reflectors have a shift of 1.
static pumice_status reduce_in_one_stage(pumice_context *ctx, pumice_matrix a, pumice_matrix reflectors,
                                         tridiagonal_sink to) {
    return with_workspace(ctx, a.batch * mailbox_bytes<pass_result>(to.t.n), [&](void *mail) {
        reduction_stage p = {a, reflectors, to, 0, to.t.n, 0, mail};
        do {
            bool fits =
                p.order <= REDUCTION_THREADS && one_block_bytes(p.order, REDUCTION_THREADS) <= max_shared_bytes(ctx);
            bool is_crowded = 2 * to.t.call_batch > resident_blocks(ctx);
            TRY(fits && is_crowded ? run_in_one_block(ctx, &p) : run_spread(ctx, &p));
            p.start += p.steps;
            p.order -= p.steps;
        } while (p.order > 1);
        return PUMICE_OK;
    });
}
