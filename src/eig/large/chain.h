// Chasing a chain of bulges, three rows apart, through a window in shared memory. What lies outside the window is
// updated afterwards, from the log.
//
// A step has one barrier, and takes about as long as making a reflector. Three kinds of warps work side by side:
// one has the diagonal blocks and makes the next reflectors, four have the 3 x 3 blocks where one bulge's rows cross
// another's columns, and six have the columns ahead of the chain and the rows behind it.
#pragma once

#include "eig/francis.h"
#include "eig/large/slide.h"

// One more than a multiple of the banks, so that entry (i, j) lies in bank i + j.
#define CHAIN_WINDOW_STRIDE (CHAIN_ROWS + MAX_CHAIN_STEPS + 1)
#define BULGE_SUBDIAGONALS 2
#define CROSSING_WARPS (CHAIN_BULGES * CHAIN_BULGES / 2 / WARP_WIDTH)
static_assert(2 + CROSSING_WARPS + MAX_CHAIN_STEPS / WARP_BUNDLES == ITERATION_WARPS, "each has its role");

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
    chain_step next;
} chain;

// Indices count from the rear. The window is zero outside the block low .. high, and a bulge there is the identity.
typedef struct {
    square a;
    chain_step *log;
    int steps, low, high;
} chain_window;

INLINE chain_window take_chain_window(arena *shared, int steps) {
    size_t entries = (size_t)(CHAIN_ROWS + steps) * CHAIN_WINDOW_STRIDE;
    return {{(scalar *)arena_take(shared, entries, sizeof(scalar), 0), CHAIN_WINDOW_STRIDE, 1},
            (chain_step *)arena_take(shared, steps + 1, sizeof(chain_step), 0),
            steps};
}

TEAM_INLINE bulge_reflector logged(const chain_step *step, unsigned m) {
    return reflector_in(&step->groups[m / GROUP_BULGES], m % GROUP_BULGES);
}

TEAM_INLINE void write_log(chain_step *step, unsigned m, bulge_reflector r) {
    reflector_group *group = &step->groups[m / GROUP_BULGES];
    group->second[m % GROUP_BULGES] = r.second;
    group->third[m % GROUP_BULGES] = r.third;
    group->tau[m % GROUP_BULGES] = r.tau;
}

// The roles reach it at different places.
TEAM_INLINE void end_step() { any_at_barrier(false); }

TEAM_INLINE void reflect_both_sides(bulge_reflector left, bulge_reflector right, triple rows[3]) {
    reflect_three(left, false, &rows[0].x, &rows[1].x, &rows[2].x);
    reflect_three(left, false, &rows[0].y, &rows[1].y, &rows[2].y);
    reflect_three(left, false, &rows[0].z, &rows[1].z, &rows[2].z);
    UNROLLED
    for (int i = 0; i < 3; i++)
        reflect_three(right, true, &rows[i].x, &rows[i].y, &rows[i].z);
}

// Lane m has a bulge, at row k. The first two columns of its diagonal block stay in registers. A branch would lengthen
// every step, so the spare lanes work on zeros, and only the windows at the top of the block look for a start.
template <bool MAY_START> TEAM_INLINE void make_reflectors(const chain_window *w, chain *bulges) {
    int m = lane_of_thread() % CHAIN_BULGES, k = 3 * m;
    bool has_bulge = lane_of_thread() < CHAIN_BULGES;
    bulge_reflector r = logged(w->log, m);
    triple rows[4] = {};
    UNROLLED
    for (int i = 0; i < 3; i++)
        if (has_bulge)
            rows[i] = load_triple(at(w->a, k + i, k), 1, 2);
    if (has_bulge) // the bulge's only entry below the subdiagonal
        *at(w->a, k + 2, k) = constant(0);
    NOT_UNROLLED
    for (int step = 0; step < w->steps; step++, k++) {
        rows[3] = {};
        UNROLLED
        for (int i = 0; i < 4; i++)
            if (has_bulge)
                rows[i].z = *at(w->a, k + i, k + 2);
        reflect_both_sides(r, r, rows);
        reflect_three(r, true, &rows[3].x, &rows[3].y, &rows[3].z);
        triple b = {rows[1].x, rows[2].x, rows[3].x};
        if (MAY_START && k + 1 == w->low)
            b = first_bulge({rows[1].y, rows[1].z, rows[2].y, rows[2].z}, rows[3].z,
                            bulges->shifts[CHAIN_BULGES - 1 - m]);
        householder p = householder_of(b.x, abs_squared(b.y) + abs_squared(b.z), k + 1 >= w->low && k + 1 < w->high);
        r = bulge_reflector_of(p, b.y, b.z);
        if (has_bulge) {
            write_log(w->log + step + 1, m, r);
            store_triple(at(w->a, k, k), 1, 2, rows[0]);
            *at(w->a, k + 1, k) = p.beta;
        }
        UNROLLED
        for (int i = 0; i < 3; i++)
            rows[i].x = rows[i + 1].y, rows[i].y = rows[i + 1].z;
        end_step();
    }
    if (!has_bulge)
        return;
    write_log(&bulges->next, m, r);
    UNROLLED
    for (int i = 0; i < 3; i++)
        *at(w->a, k + i, k) = rows[i].x, *at(w->a, k + i, k + 1) = rows[i].y;
}

// Pairs of bulges are dealt as in a round-robin tournament: neighbours have different sums, and so different banks.
TEAM_INLINE void update_crossings(const chain_window *w, int rank) {
    int sum = rank % CHAIN_BULGES, one = (sum / 2 + 1 + rank / CHAIN_BULGES) % CHAIN_BULGES;
    int other = (sum + CHAIN_BULGES - one) % CHAIN_BULGES, upper = MIN(one, other), lower = MAX(one, other);
    NOT_UNROLLED
    for (int step = 0; step < w->steps; step++) {
        if (upper < lower) {
            square block = from_entry(w->a, step + 3 * upper, step + 3 * lower);
            triple rows[3];
            UNROLLED
            for (int i = 0; i < 3; i++)
                rows[i] = load_triple(at(block, i, 0), 1, 2);
            reflect_both_sides(logged(w->log + step, upper), logged(w->log + step, lower), rows);
            UNROLLED
            for (int i = 0; i < 3; i++)
                store_triple(at(block, i, 0), 1, 2, rows[i]);
        }
        end_step();
    }
}

// In step `turn` the chain reaches a column and leaves a row, so one slider takes first that column and then that row.
TEAM_INLINE void update_lines(const chain_window *w, int turn) {
    slider<1> line = {};
    bool has_line = turn < w->steps;
    if (has_line)
        take_up(&line, (bundle<1> *)at(w->a, 0, CHAIN_ROWS + turn), CHAIN_WINDOW_STRIDE, true);
    NOT_UNROLLED
    for (int step = 0; step < w->steps; step++) {
        if (has_line)
            slide(&line, w->log + step);
        if (step == turn)
            put_down(&line);
        end_step();
        if (step == turn)
            take_up(&line, (bundle<1> *)at(w->a, turn, turn + 1), 1, false);
    }
    if (has_line)
        put_down(&line);
}

TEAM_INLINE void chase_chain(square h, stretch s, chain *bulges, chain_step *log, arena shared) {
    int rear = rear_of(s), top = window_top_of(s), size = window_bottom_of(s) + 1 - top, warp = warp_of_thread();
    chain_window w = take_chain_window(&shared, s.steps);
    w.low = s.low - rear, w.high = s.high - rear;
    for_window(CHAIN_ROWS + s.steps, CHAIN_ROWS + s.steps, BULGE_SUBDIAGONALS, [&](int i, int j) {
        if (MIN(i, j) >= w.low && MAX(i, j) <= w.high)
            start_copy(at(w.a, i, j), at(h, rear + i, rear + j));
        else
            *at(w.a, i, j) = constant(0);
    });
    if (threadIdx.x < CHAIN_BULGES)
        write_log(w.log, threadIdx.x,
                  s.front < s.low ? bulge_reflector{constant(0), constant(0), 0} : logged(&bulges->next, threadIdx.x));
    await_copies();
    __syncthreads();

    // One warp rests, to leave the scheduler to the one that everybody waits for.
    int worker = warp - 1 - (warp > SCHEDULERS);
    if (warp == 0 && w.low > 0)
        make_reflectors<true>(&w, bulges);
    else if (warp == 0)
        make_reflectors<false>(&w, bulges);
    else if (warp == SCHEDULERS)
        for (int step = 0; step < s.steps; step++)
            end_step();
    else if (worker < CROSSING_WARPS)
        update_crossings(&w, worker * WARP_WIDTH + lane_of_thread());
    else
        update_lines(&w, (worker - CROSSING_WARPS) * WARP_BUNDLES + bundle_of_lane());
    __syncthreads();

    for (int k = threadIdx.x; k < s.steps * STEP_BUNDLES; k += ITERATION_THREADS)
        ((wide_bundle *)log)[k] = ((const wide_bundle *)w.log)[k];
    copy_window(from_entry(w.a, top - rear, top - rear), from_entry(h, top, top), size, size, BULGE_SUBDIAGONALS);
}
