// Chasing a chain of bulges, three rows apart, through a window in shared memory. What lies outside the window is
// updated afterwards, from the log.
//
// A warp applies one bulge's reflector to its rows and then to its columns, bound by the bandwidth of that memory.
// During the second half the last warp makes all the next reflectors, one in each lane.
#pragma once

#include "eig/francis.h"
#include "eig/large/window.h"

#define CHAIN_ROWS (3 * CHAIN_BULGES)
#define MAKER_WARP (CHAIN_BULGES - 1)
// Two spare rows and a spare column of zeros let a bulge's last reflectors be like the others.
#define CHAIN_WINDOW_STRIDE ((CHAIN_ROWS + MAX_CHAIN_STEPS + 1) | 1)
static_assert(CHAIN_ROWS + MAX_CHAIN_STEPS <= 3 * WARP_WIDTH, "a lane takes at most three lines");

// Some steps of a sweep over rows low .. high. In the first of them the leading bulge acts on rows front .. front + 2.
// A sweep starts one row above its block, in a step that only makes the first reflector.
typedef struct {
    int low, high, front, steps;
} stretch;

// Where the last bulge starts, were it already inside the block.
TEAM_INLINE int rear_of(stretch s) { return s.front - (CHAIN_ROWS - 3); }
TEAM_INLINE int window_top_of(stretch s) { return MAX(s.low, rear_of(s)); }
TEAM_INLINE int window_bottom_of(stretch s) { return MIN(s.high, s.front + s.steps + 2); }

// What lasts from one window of a sweep to the next.
typedef struct {
    shift_pair shifts[CHAIN_BULGES];
    logged_reflector next[CHAIN_BULGES];
} chain;

INLINE square take_chain_window(arena *shared, int steps) {
    size_t entries = (size_t)(CHAIN_ROWS + steps + 2) * CHAIN_WINDOW_STRIDE;
    return {(scalar *)arena_take(shared, entries, sizeof(scalar), 0), CHAIN_WINDOW_STRIDE, 1};
}

// All of a lane's loads go ahead of its stores.
template <bool IS_ROW, int TURNS> TEAM_INLINE void reflect_in_turns(bulge_reflector r, scalar *first, int lines) {
    constexpr int ALONG = IS_ROW ? 1 : CHAIN_WINDOW_STRIDE, ACROSS = IS_ROW ? CHAIN_WINDOW_STRIDE : 1;
    scalar *mine = first + lane_of_thread() * ACROSS;
    bool has_last = lane_of_thread() + (TURNS - 1) * WARP_WIDTH < lines;
    triple values[TURNS] = {};
    UNROLLED
    for (int turn = 0; turn < TURNS; turn++)
        if (turn < TURNS - 1 || has_last)
            values[turn] = load_triple(mine + turn * WARP_WIDTH * ACROSS, ALONG, 2 * ALONG);
    UNROLLED
    for (int turn = 0; turn < TURNS; turn++) {
        reflect_three(r, IS_ROW, &values[turn].x, &values[turn].y, &values[turn].z);
        if (turn < TURNS - 1 || has_last)
            store_triple(mine + turn * WARP_WIDTH * ACROSS, ALONG, 2 * ALONG, values[turn]);
    }
}

// Three entries of each of `lines` rows, or columns, by one warp.
template <bool IS_ROW> TEAM_INLINE void reflect_lines(bulge_reflector r, scalar *first, int lines) {
    if (lines > 2 * WARP_WIDTH)
        reflect_in_turns<IS_ROW, 3>(r, first, lines);
    else if (lines > WARP_WIDTH)
        reflect_in_turns<IS_ROW, 2>(r, first, lines);
    else
        reflect_in_turns<IS_ROW, 1>(r, first, lines);
}

// In the window's own indices, a bulge at row k is inside the block if low <= k < high.
typedef struct {
    int low, high;
} block_rows;

TEAM_INLINE bool is_inside(block_rows block, int k) { return k >= block.low && k < block.high; }

// Applies r to the three rows that hold the next bulge, and returns that bulge's reflector.
TEAM_INLINE bulge_reflector advance_bulge(square a, block_rows block, int k, bulge_reflector r,
                                          const shift_pair *shifts) {
    triple rows[3] = {};
    bool has_bulge = is_inside(block, k);
    if (has_bulge) {
        UNROLLED
        for (int i = 0; i < 3; i++)
            rows[i] = load_triple(at(a, k + 1 + i, k), 1, 2);
    }
    UNROLLED
    for (int i = 0; i < 3; i++)
        reflect_three(r, true, &rows[i].x, &rows[i].y, &rows[i].z);
    triple b = {rows[0].x, rows[1].x, rows[2].x};
    if (k + 1 == block.low)
        b = first_bulge({*at(a, 0, 0), *at(a, 0, 1), *at(a, 1, 0), *at(a, 1, 1)}, *at(a, 2, 1), *shifts);
    householder p = householder_of(b.x, abs_squared(b.y) + abs_squared(b.z), is_inside(block, k + 1));
    if (has_bulge) {
        UNROLLED
        for (int i = 0; i < 3; i++)
            store_triple(at(a, k + 1 + i, k), 1, 2, {zero_unless(i == 0, p.beta), rows[i].y, rows[i].z});
    }
    return bulge_reflector_of(p, b.y, b.z);
}

TEAM_INLINE void chase_chain(square h, stretch s, chain *bulges, logged_reflector *log, arena shared) {
    int top = window_top_of(s), size = window_bottom_of(s) + 1 - top, warp = warp_of_thread(), lane = lane_of_thread();
    square a = take_chain_window(&shared, s.steps), in_matrix = from_entry(h, top, top);
    block_rows block = {s.low - top, s.high - top};
    copy_window(in_matrix, a, size, size, false);
    if ((int)threadIdx.x <= size)
        *at(a, size, threadIdx.x) = *at(a, size + 1, threadIdx.x) = *at(a, threadIdx.x, size) = constant(0);
    if (s.front < s.low && threadIdx.x < CHAIN_BULGES)
        bulges->next[threadIdx.x] = {};
    __syncthreads();
    NOT_UNROLLED
    for (int step = 0, front = s.front - top; step < s.steps; step++, front++) {
        int k = front - 3 * warp;
        bulge_reflector r = bulges->next[warp].r, other = r;
        if (warp >= MAKER_WARP - 1) // the maker's lanes take all the bulges, and its neighbour takes over its rows
            other = bulges->next[warp == MAKER_WARP ? lane % CHAIN_BULGES : MAKER_WARP].r;
        if (is_inside(block, k))
            reflect_lines<false>(r, at(a, k, k), size - k);
        __syncthreads();
        if (warp != MAKER_WARP) {
            NOT_UNROLLED
            for (int turn = 0; turn <= (warp == MAKER_WARP - 1) && k >= block.low; turn++, k -= 3, r = other)
                if (k < block.high)
                    reflect_lines<true>(r, at(a, 0, k), k + 1);
        } else if (lane < CHAIN_BULGES) {
            log[step * CHAIN_BULGES + lane].r = other;
            bulges->next[lane].r = advance_bulge(a, block, front - 3 * lane, other, &bulges->shifts[lane]);
        }
        __syncthreads();
    }
    copy_window(a, in_matrix, size, size, false);
}
