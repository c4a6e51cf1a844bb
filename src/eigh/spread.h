// Tridiagonalisation of a matrix whose columns are spread over the shared memory of resident blocks.
//
// A thread has a few rows of its block's columns, and those entries of the vectors in registers; every block has all of
// the vectors. After the pass the blocks exchange the product and the next column, and that one trip through L2 with
// the reductions on either side of it bounds a turn. Rows that do not fit stay in global memory.
#pragma once

#include "eigh/rank_two.h"

// Columns are taken in groups with this many real parts, which a warp adds up together.
#define GROUP_PARTS 8
#define GROUP_COLUMNS (GROUP_PARTS / (1 + IS_COMPLEX))
// Only kernels with this many rows to a thread can leave some in global memory.
#define SPILLING_ROWS 4

typedef struct {
    turn_scalars *scalars;
    update_entry *update; // of the block's own columns
    scalar *partial;      // [column][warp]
    scalar *tile;         // [column][row - spilled]
} spread_memory;

// A padded row of `partial` keeps the threads that read it in different banks.
#define PARTIAL_STRIDE (REDUCTION_WARPS + 1)

INLINE spread_memory take_spread_memory(arena *memory, int columns, int rows) {
    size_t padded = round_up(columns, GROUP_COLUMNS);
    return {(turn_scalars *)arena_take(memory, 1, sizeof(turn_scalars), 0),
            (update_entry *)arena_take(memory, padded, sizeof(update_entry), 0),
            (scalar *)arena_take(memory, padded * PARTIAL_STRIDE, sizeof(scalar), 0),
            (scalar *)arena_take(memory, (size_t)columns * rows, sizeof(scalar), 0)};
}

// The block's columns, in both memories.
typedef struct {
    int left, count;
    scalar *in_global, *in_shared; // row 0 of the first
    int global_stride, shared_stride;
} own_columns;

TEAM_INLINE scalar &own_entry(const reduction_stage &p, const own_columns &own, int i, int c) {
    return i < p.spilled ? own.in_global[i + c * own.global_stride] : own.in_shared[i + c * own.shared_stride];
}

// AT_ONCE of the thread's rows from row i on, in the columns from `group`, with all their loads in flight together.
// Rows that are finished or past the end have zeros in the vectors, and are left alone.
template <int AT_ONCE, bool MAY_SPILL>
TEAM_INLINE void pass_over_group(const reduction_stage &p, const spread_memory &s, const own_columns &own, int group,
                                 int i, int first, const vector_entry *e, scalar *sums) {
    scalar a[AT_ONCE][GROUP_COLUMNS], *row[AT_ONCE];
    int stride[AT_ONCE], count[AT_ONCE];
    UNROLLED
    for (int r = 0; r < AT_ONCE; r++, i += (int)blockDim.x) {
        bool is_spilled = MAY_SPILL && i < p.spilled;
        stride[r] = is_spilled ? own.global_stride : own.shared_stride;
        row[r] = (is_spilled ? own.in_global : own.in_shared) + (i + group * stride[r]);
        count[r] = i >= first && i < p.order ? own.count - group : 0;
        UNROLLED
        for (int c = 0; c < GROUP_COLUMNS; c++)
            a[r][c] = c < count[r] ? row[r][c * stride[r]] : constant(0);
    }
    UNROLLED
    for (int c = 0; c < GROUP_COLUMNS; c++) {
        update_entry of_column = s.update[group + c];
        UNROLLED
        for (int r = 0; r < AT_ONCE; r++) {
            a[r][c] = updated(a[r][c], e[r].update, of_column);
            sums[c] = add_product(sums[c], conjugate(a[r][c]), e[r].x);
        }
    }
    UNROLLED
    for (int r = 0; r < AT_ONCE; r++) {
        UNROLLED
        for (int c = 0; c < GROUP_COLUMNS; c++)
            if (c < count[r])
                row[r][c * stride[r]] = a[r][c];
    }
}

template <int ROWS>
TEAM_INLINE void pass_over_columns(const reduction_stage &p, const spread_memory &s, const own_columns &own,
                                   const vector_entry *e, int first) {
    constexpr int AT_ONCE = ROWS == 2 || (IS_COMPLEX && ROWS > 2) ? 2 : 1;
    int lane = (int)threadIdx.x % WARP_WIDTH, warp = (int)threadIdx.x / WARP_WIDTH;
    NOT_UNROLLED
    for (int group = MAX(first - own.left, 0) & -GROUP_COLUMNS; group < own.count; group += GROUP_COLUMNS) {
        scalar sums[GROUP_COLUMNS] = {};
        UNROLLED
        for (int r = 0; r < ROWS; r += AT_ONCE) {
            int i = (int)(threadIdx.x + r * blockDim.x);
            if (i + (AT_ONCE - 1) * (int)blockDim.x < first)
                continue;
            if (ROWS >= SPILLING_ROWS && i < p.spilled)
                pass_over_group<AT_ONCE, true>(p, s, own, group, i, first, e + r, sums);
            else
                pass_over_group<AT_ONCE, false>(p, s, own, group, i, first, e + r, sums);
        }
        real parts[GROUP_PARTS];
        memcpy(parts, sums, sizeof parts);
        real sum = sum_eight_over_warp(parts);
        if (lane % 4 == 0)
            ((real *)&s.partial[(group + (lane >> (2 + IS_COMPLEX))) * PARTIAL_STRIDE + warp])[lane / 4 & IS_COMPLEX] =
                sum;
    }
}

TEAM_INLINE void publish(const reduction_stage &p, const spread_memory &s, const own_columns &own,
                         mailbox<pass_result> mail, int first) {
    int c = (int)threadIdx.x;
    if (c < own.count && own.left + c >= first)
        post(mail, first, own.left + c,
             pass_result{sum_of_warps<REDUCTION_WARPS>(s.partial + c * PARTIAL_STRIDE),
                         conjugate(own_entry(p, own, first, c))});
}

template <int ROWS>
TEAM_INLINE void keep_turn(const reduction_stage &p, const spread_memory &s, int64_t member, int first,
                           const vector_entry *e) {
    UNROLLED
    for (int r = 0; r < ROWS; r++)
        keep_reflector(p, member, first, (int)(threadIdx.x + r * blockDim.x), e[r].update.v);
    if (threadIdx.x == blockDim.x - 1)
        keep_diagonal(p, member, first, s.scalars);
}

template <int ROWS>
TEAM_INLINE void form_update(const reduction_stage &p, const spread_memory &s, const own_columns &own,
                             mailbox<pass_result> mail, householder h, int first, vector_entry *e) {
    pass_result got[ROWS];
    collect<ROWS>(mail, first, (int)threadIdx.x, (int)blockDim.x, first, p.order, got);
    real dot = 0;
    UNROLLED
    for (int r = 0; r < ROWS; r++)
        dot += begin_update(&e[r], (int)(threadIdx.x + r * blockDim.x), first, got[r], h, s.scalars);
    share_warp_sum(s.scalars->dots, dot);
    __syncthreads();
    real weight = h.tau / 2 * sum_of_warps<REDUCTION_WARPS>(s.scalars->dots);
    scalar leading_product = s.scalars->leading_product;
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        int i = (int)(threadIdx.x + r * blockDim.x);
        finish_update(&e[r], i, first, weight, leading_product, s.scalars);
        if ((unsigned)(i - own.left) < (unsigned)own.count)
            s.update[i - own.left] = e[r].update;
    }
}

template <int ROWS> TEAM_INLINE void reduce_member(const reduction_stage &p, const spread_memory &s, int64_t member) {
    int left = (int)(blockIdx.x % p.blocks) * p.columns;
    own_columns own = {left,
                       MIN(p.columns, p.order - left),
                       entry_of(p.a, member, p.start, p.start + left),
                       s.tile - p.spilled,
                       (int)p.a.column_stride,
                       p.order - p.spilled};
    mailbox<pass_result> mail = mailbox_at<pass_result>(p.mail, p.order, member);
    bool keeps_results = left + own.count == p.order;
    for (int i = p.spilled + (int)threadIdx.x; i < p.order; i += (int)blockDim.x) {
        UNROLLED_BY_4
        for (int c = 0; c < own.count; c++)
            own.in_shared[i + c * own.shared_stride] = own.in_global[i + c * own.global_stride];
    }
    for (char *byte = (char *)s.scalars + 4 * threadIdx.x; byte < (char *)s.tile; byte += 4 * blockDim.x)
        memset(byte, 0, 4);
    vector_entry e[ROWS] = {};
    for (int first = 0; first <= p.steps; first++) {
        real squares = 0;
        UNROLLED
        for (int r = 0; r < ROWS; r++)
            squares += abs_squared(e[r].x);
        __syncthreads();
        pass_over_columns<ROWS>(p, s, own, e, first);
        __syncthreads();
        publish(p, s, own, mail, first);
        if (first + 1 == left + own.count && first < p.steps) // nobody will wait for this block again
            return;
        // All this is done while the mail travels.
        share_warp_sum(s.scalars->squares, squares);
        if (keeps_results && first > 0)
            keep_turn<ROWS>(p, s, member, first - 1, e);
        __syncthreads();
        householder h = reflector_of_turn(s.scalars, first);
        if (keeps_results && first > 0 && threadIdx.x == blockDim.x - 1)
            put_beside(p.to, member, p.start + first - 1, h.beta);
        form_update<ROWS>(p, s, own, mail, h, first, e);
    }
    __syncthreads();
    if (keeps_results)
        keep_turn<ROWS>(p, s, member, p.steps, e);
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        int i = (int)(threadIdx.x + r * blockDim.x);
        NOT_UNROLLED
        for (int c = MAX(p.steps - left, 0); i >= p.steps && i < p.order && c < own.count; c++)
            own.in_global[i + c * own.global_stride] = updated(own_entry(p, own, i, c), e[r].update, s.update[c]);
    }
}

template <int ROWS>
static __global__ void __launch_bounds__(REDUCTION_THREADS) reduce_spread(const __grid_constant__ reduction_stage p) {
    arena memory = {dynamic_shared_memory(), 0};
    spread_memory s = take_spread_memory(&memory, p.columns, 0);
    for (int64_t member = blockIdx.x / p.blocks; member < p.a.batch; member += gridDim.x / p.blocks) {
        reduce_member<ROWS>(p, s, member);
        __syncthreads();
    }
}
