// Applying a window's transformation to the rest of the matrix: the rows above it, the columns to its right, and Z.
// Each of these lines is independent of the others. A block takes a run of one window's tiles, and deals them to its
// warps.
#pragma once

#include "eig/large/tile.h"

// The transformation acts on indices first .. last, and has been applied within rows and columns top .. bottom.
typedef struct {
    int first, last, top, bottom;
    int lead;  // places of a tile before index `first`
    int steps; // of a chain, or zero for a dense transformation
    int log;   // the number of its log
} strip_update;

// A part of the strips: the rows above from `from_row` on, the columns beside within a range, and perhaps Z.
typedef struct {
    int from_row, from_column, to_column;
    bool has_z;
} update_reach;

// An update's strips cut into tiles of `width` lines: first those above the window, then those beside it, then Z's.
typedef struct {
    int above, in_t, count;
} tiling;

TEAM_INLINE int tiles_in(int lines, int width) { return (unsigned)(MAX(lines, 0) + width - 1) / width; }

TEAM_INLINE int first_beside(strip_update update, update_reach reach) {
    return MAX(update.bottom + 1, reach.from_column);
}

TEAM_INLINE tiling cut_strips(int n, strip_update update, update_reach reach, int width) {
    tiling tiles = {tiles_in(update.top - reach.from_row, width)};
    tiles.in_t = tiles.above + tiles_in(reach.to_column + 1 - first_beside(update, reach), width);
    tiles.count = update.last < update.first ? 0 : tiles.in_t + (reach.has_z ? tiles_in(n, width) : 0);
    return tiles;
}

TEAM_INLINE tile_route route_tile(eig_work w, strip_update update, update_reach reach, int width, int k) {
    tiling tiles = cut_strips(w.n, update, reach, width);
    bool is_above = k < tiles.above, is_beside = !is_above && k < tiles.in_t;
    int first = is_above    ? reach.from_row + k * width
                : is_beside ? first_beside(update, reach) + (k - tiles.above) * width
                            : (k - tiles.in_t) * width;
    int end = is_above ? update.top : is_beside ? reach.to_column + 1 : w.n;
    square lines = is_above ? transposed(w.t) : is_beside ? w.t : transposed(w.z);
    return {from_entry(lines, update.first, first), update.lead, update.last + 1 - update.first,
            MIN(width, end - first), is_beside};
}

TEAM_INLINE chain_step *log_of_chain(large_work work, int number) { return work.log + number * MAX_CHAIN_STEPS; }

INLINE int transformation_bundles(int steps, int order) {
    return steps > 0 ? steps * STEP_BUNDLES : order * MAX_DEFLATION_WINDOW / WIDE_ENTRIES;
}

INLINE wide_bundle *take_transformation(arena *shared, int steps, int order) {
    return (wide_bundle *)arena_take(shared, transformation_bundles(steps, order), sizeof(wide_bundle), 0);
}

TEAM_INLINE void fetch_transformation(large_work work, strip_update update, wide_bundle *to) {
    auto from = update.steps > 0 ? (wide_bundle *)log_of_chain(work, update.log) : (wide_bundle *)work.transform;
    NOT_UNROLLED
    for (int k = threadIdx.x; k < transformation_bundles(update.steps, update.last + 1 - update.first);
         k += ITERATION_THREADS)
        start_copy(to + k, from + k);
}

// The blocks that chase and update. Chains go to the first ones and tiles to the last ones.
typedef struct {
    int rank;
    grid_barrier barrier;
    int tile_warps; // whose tiles fit in shared memory
} crew;

typedef struct {
    strip_update update;
    int first, end;
    bool is_narrow;
} tile_run;

// A block takes about as long to chase a chain through a window as to update this many tiles.
#define TILES_PER_CHASE 24

// The runs have one length: the least for which there are enough blocks, even if each update ends in a shorter one.
// The first `chasers` blocks get none, unless that would hold up the others for longer than their chase. Narrow tiles
// are done sooner, as long as each has a scheduler to itself.
template <typename Updates>
TEAM_INLINE tile_run run_of_block(int n, Updates updates, int count, update_reach reach, const crew *blocks,
                                  int chasers) {
    strip_update update = updates(MIN(lane_of_thread(), count - 1));
    auto tiles_of_lane = [&](int width) {
        return lane_of_thread() < count ? cut_strips(n, update, reach, width).count : 0;
    };
    int whole_runs = (int)blocks->barrier.blocks - count + 1, fewer = whole_runs - chasers;
    bool is_narrow = __reduce_add_sync(WHOLE_WARP, tiles_of_lane(WARP_BUNDLES)) <= SCHEDULERS * fewer;
    int own = is_narrow ? tiles_of_lane(WARP_BUNDLES) : tiles_of_lane(WARP_BUNDLES * WIDE_ENTRIES);
    int total = __reduce_add_sync(WHOLE_WARP, own);
    whole_runs = total * chasers < TILES_PER_CHASE * whole_runs * fewer ? fewer : whole_runs;
    int length = MAX(1, tiles_in(total, whole_runs)), runs = tiles_in(own, length);
    int k = (int)blocks->barrier.blocks - 1 - blocks->rank, c = 0;
    for (; c < count - 1 && k >= __shfl_sync(WHOLE_WARP, runs, c); c++)
        k -= __shfl_sync(WHOLE_WARP, runs, c);
    int tiles = __shfl_sync(WHOLE_WARP, own, c);
    return {updates(c), k * length, MIN((k + 1) * length, tiles), is_narrow};
}

template <int LINES>
TEAM_INLINE void update_run(large_work work, tile_run run, update_reach reach, int warps, arena shared) {
    int steps = run.update.steps, order = run.update.last + 1 - run.update.first;
    wide_bundle *transformation = take_transformation(&shared, steps, order);
    bundle<LINES> *tile = take_tiles<LINES>(&shared, steps, warps, warp_of_thread());
    int k = warp_of_thread() < warps ? run.first + warp_of_thread() : run.end;
    __syncthreads();
    fetch_transformation(work, run.update, transformation);
    NOT_UNROLLED
    for (bool is_first = true; is_first || k < run.end; k += warps, is_first = false) {
        tile_route route = route_tile(work.w, run.update, reach, WARP_BUNDLES * LINES, MIN(k, run.end - 1));
        if (k < run.end)
            fetch_tile(route, tile, steps);
        await_copies();
        if (is_first)
            __syncthreads();
        if (k >= run.end)
            break;
        __syncwarp();
        if (steps > 0)
            apply_chain(tile, route.is_column, (const chain_step *)transformation, steps);
        else
            apply_dense(tile, route.is_column, transformation->of, order);
        __syncwarp();
        store_tile(route, tile);
        __syncwarp();
    }
}

// This block's share of updates(0) .. updates(count - 1), whose strips do not cross within the reach.
template <typename Updates>
TEAM_INLINE void update_strips(large_work work, Updates updates, int count, update_reach reach, const crew *blocks,
                               int chasers, arena shared) {
    tile_run run = run_of_block(work.w.n, updates, count, reach, blocks, chasers);
    if (run.first >= run.end)
        return;
    if (WIDE_ENTRIES > 1 && run.is_narrow)
        update_run<1>(work, run, reach, blocks->tile_warps, shared);
    else
        update_run<WIDE_ENTRIES>(work, run, reach, blocks->tile_warps, shared);
}
