// Aggressive early deflation (Braman, Byers and Mathias), by one block in its shared memory.
//
// The small solver takes the trailing window to Schur form, which spreads the entry beside the window into a spike.
// Eigenvalues whose part of the spike is negligible have converged, and the rest are the next shifts. The window is not
// reordered: those that have converged come out at the bottom nearly always, and a sweep is cheaper than the swaps.
#pragma once

#include "eig/francis.h"
#include "eig/hessenberg.h"
#include "eig/large/window.h"

// A round does the work of many sweeps, so the rules for a stall apply sooner than in the small solver.
#define SWEEPS_PER_ROUND 3
#define ROUNDS_PER_EXCEPTIONAL_SHIFT 3

// Rows 1 .. size of `stack` are the spike and the window; below them lies U, so that one reflection reaches both.
typedef struct {
    qr_iteration qr;
    square stack;
} deflation_window;

INLINE deflation_window take_deflation_window(arena *shared, int size) {
    int length = (size + 2) | 1;
    deflation_window window = {};
    window.qr.h = {(scalar *)arena_take(shared, PACKED_SIZE(size), sizeof(scalar), 0), size, 1};
    window.qr.log = (bulge_reflector *)arena_take(shared, size, sizeof(bulge_reflector), 0);
    window.stack = {(scalar *)arena_take(shared, (size_t)(2 * size + 1) * length, sizeof(scalar), 0), length, 1};
    window.qr.updates_all = window.qr.updates_z = window.qr.has_thread_per_row = true;
    return window;
}

// Zeroes the negligible subdiagonal entries of rows first .. high, and finds the first row of the block that holds
// `row`.
TEAM_INLINE int find_block_top(team t, square h, int first, int high, int row, int stalled, real largest) {
    int top = 0;
    for (int k = first + t.rank; k < high; k += t.size) {
        two_by_two m = {*at(h, k, k), *at(h, k, k + 1), *at(h, k + 1, k), *at(h, k + 1, k + 1)};
        if (is_negligible(m, stalled * SWEEPS_PER_ROUND, largest)) {
            *at(h, k + 1, k) = constant(0);
            top = k < row ? k + 1 : top;
        }
    }
    return team_max_integer(t, top);
}

// With a thread to each row of H and of U, and the other warps idle: more would only lengthen each step.
TEAM_INLINE bool triangularise_window(team t, square h, deflation_window *window, real largest, int max_sweeps) {
    int size = window->qr.h.n;
    window->qr.z = from_entry(window->stack, size + 1, 1);
    for_window(2 * size + 1, size + 2, 2 * size, [&](int i, int j) {
        if (MIN(i, j) > 0 && MAX(i, j) <= size && j + 1 >= i)
            start_copy(at(window->stack, i, j), at(h, i - 1, j - 1));
        else
            *at(window->stack, i, j) = constant((word)(j > 0 && i == size + j));
    });
    await_copies();
    team_sync(t);
    pack(t, from_entry(window->stack, 1, 1), window->qr.h);
    team solvers = team_of_first_warps((int)round_up(2 * size, WARP_WIDTH));
    bool converged = t.rank < solvers.size && iterate_to_schur_form(solvers, &window->qr, largest, max_sweeps);
    dismiss_first_warps(solvers);
    return team_any(t, converged);
}

// The rows down to the last one whose part of the spike still matters.
TEAM_INLINE int count_unconverged(team t, const qr_iteration *qr, real spike, real floor) {
    int i = t.rank, count = 0;
    if (i < qr->h.n) {
        bool opens = is_nonzero(*packed_at(qr->h, i + 1, i)), closes = i > 0 && is_nonzero(*packed_at(qr->h, i, i - 1));
        two_by_two m = block_at(qr->h, i - closes);
        real modulus = abs1(*packed_at(qr->h, i, i)) + real_sqrt(abs1(m.b)) * real_sqrt(abs1(m.c));
        if (spike * abs1(*at(qr->z, 0, i)) > real_max(floor, EPSILON * (modulus > 0 ? modulus : spike)))
            count = i + 1 + opens;
    }
    return team_max_integer(t, count);
}

// From the bottom up, and round again if there are too few: a shift used twice still helps. False if there is no pair.
TEAM_INLINE bool collect_shifts(packed h, int count, shift_pair *shifts) {
    int pairs = 0, single = -1;
    for (int i = count - 1; i >= 0 && pairs < CHAIN_BULGES; i--) {
        if (i > 0 && is_nonzero(*packed_at(h, i, i - 1))) {
            two_by_two m = block_at(h, --i);
            shifts[pairs++] = {m.a, m.d, multiply(m.b, m.c)};
        } else if (single < 0) {
            single = i;
        } else {
            shifts[pairs++] = {*packed_at(h, i, i), *packed_at(h, single, single), constant(0)};
            single = -1;
        }
    }
    for (int b = pairs; pairs > 0 && b < CHAIN_BULGES; b++)
        shifts[b] = shifts[b - pairs];
    return pairs > 0;
}

// Folds the spike of the first `count` rows back into Hessenberg form.
TEAM_INLINE void restore_hessenberg(team t, const deflation_window *window, scalar spike, int count) {
    int size = window->qr.h.n;
    square a = window->stack;
    unpack(t, window->qr.h, size, from_entry(a, 1, 1));
    if (t.rank < count)
        *at(a, 1 + t.rank, 0) = multiply(spike, conjugate(*at(window->qr.z, 0, t.rank)));
    team_sync(t);
    NOT_UNROLLED
    for (int k = 0; k < count - 1; k++) {
        householder p = reduce_column(t, a, k, count + 1, 2 * size + 1, size + 1);
        if (t.rank < count - k)
            *at(a, k + 1 + t.rank, k) = zero_unless(t.rank == 0, p.beta);
    }
    team_sync(t);
}

TEAM_INLINE void jolt_shifts(square h, qr_progress p, shift_pair *shifts) {
    int b = threadIdx.x, i = MAX(p.high - 2 * b, p.sweep_top + 2);
    if (b < CHAIN_BULGES)
        shifts[b] =
            exceptional_shifts(*at(h, i, i), abs1(*at(h, i, i - 1)) + abs1(*at(h, i - 1, i - 2)), p.stalled + b);
}

typedef struct {
    int window, percent;
} deflation_settings;

// For each eigenvalue, a window costs in proportion to its order w and the sweeps to rows / w, so the best w goes as
// the root of the rows. A round's fixed costs are like those of this many more.
#define OVERHEAD_ROWS 100

TEAM_INLINE int window_order(deflation_settings settings, int rows) {
    return MAX(2, MIN(settings.window, (int)(settings.percent * sqrtf(rows + OVERHEAD_ROWS)) / 100));
}

// One deflation. It leaves the window's transformation, the shifts, and the plan for the rest of the round.
// Unless it is `alone`, chains are at work above the window, and it looks at nothing there.
TEAM_INLINE qr_progress deflate_early(large_work work, qr_progress p, deflation_settings settings, int max_sweeps,
                                      bool alone, shift_pair *shifts, arena shared) {
    team t = team_of_block(1);
    square h = work.w.t;
    real largest = work.w.state->largest;
    int size = MIN(window_order(settings, p.high + 1), p.high + 1), top = p.high + 1 - size;
    int block_top = find_block_top(t, h, alone ? 0 : top - 1, p.high, top, p.stalled, largest);
    p.block_top = alone ? block_top : p.sweep_top;
    scalar spike = top > 0 ? *at(h, top, top - 1) : constant(0);
    deflation_window window = take_deflation_window(&shared, size);
    bool converged = triangularise_window(t, from_entry(h, top, top), &window, largest, max_sweeps);
    real floor = deflation_floor(p.stalled * SWEEPS_PER_ROUND, largest);
    int count = converged ? count_unconverged(t, &window.qr, abs1(spike), floor) : size, deflated = size - count;
    bool has_shifts = team_any(t, t.rank == 0 && converged && collect_shifts(window.qr.h, count, shifts));
    if (deflated > 0) {
        restore_hessenberg(t, &window, spike, count);
        copy_window(from_entry(window.stack, 1, top == 0), from_entry(h, top, MAX(top - 1, 0)), size, size + (top > 0),
                    size);
        copy_window(window.qr.z, square_of(work.transform, MAX_DEFLATION_WINDOW, 1), size, size, size);
        team_sync(t);
    }

    p.window_top = top;
    p.window_size = deflated > 0 ? size : 0;
    p.high -= deflated;
    p.stalled = deflated > 0 ? 0 : p.stalled + 1;
    p.rounds++;
    p.is_fruitful = has_shifts && 8 * deflated >= size && deflated < size;
    if (!alone)
        return p;
    p.sweep_top = find_block_top(t, h, 0, p.high, p.high, p.stalled, largest);
    int rows = p.high + 1 - p.sweep_top;
    if (rows <= window_order(settings, p.high + 1) || 4 * deflated >= 3 * size) // the next window will do
        p.sweep_top = p.high;
    else if (!has_shifts || (p.stalled > 0 && p.stalled % ROUNDS_PER_EXCEPTIONAL_SHIFT == 0))
        jolt_shifts(h, p, shifts);
    return p;
}
