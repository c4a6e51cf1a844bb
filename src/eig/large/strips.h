// Applying a window's transformation to the rest of the matrix: the rows above it, the columns to its right, and Z.
//
// Each of these lines is independent of the others. The blocks deal out tiles of lines, and a thread takes a quarter of
// the work on one line. A column is conjugated on the way, which makes it a row like the others. A chain's reflectors
// are applied as they are: that takes under half the arithmetic of multiplying by their product.
#pragma once

#include "eig/large/chain.h"

#define LINE_PARTS 4
// A tile has from a warp of lines to CHAIN_THREADS / LINE_PARTS.
#define NARROWEST_TILE_SHIFT 5
#define WIDEST_TILE_SHIFT 7

// The transformation acts on indices first .. last, and has been applied within rows and columns top .. bottom.
typedef struct {
    int first, last, top, bottom;
    int lead;  // places of a tile before index `first`
    int steps; // of a chain, or zero for a dense transformation
    int seat;  // of the chain
} strip_update;

// Entry (place, line).
INLINE square take_tile(arena *shared, int places, int lines) {
    return {(scalar *)arena_take(shared, (size_t)places * (lines + 1), sizeof(scalar), 0), lines + 1, 1};
}

INLINE void *take_transformation(arena *shared, int steps, int order) {
    return steps > 0 ? arena_take(shared, (size_t)steps * CHAIN_BULGES, sizeof(logged_reflector), 0)
                     : arena_take(shared, (size_t)order * MAX_DEFLATION_WINDOW, sizeof(scalar), 0);
}

INLINE int tile_places(int steps) { return steps > 0 ? CHAIN_ROWS + steps : MAX_DEFLATION_WINDOW; }

// Neighbouring warps take the parts of the same lines, so that a narrow tile still uses every scheduler.
TEAM_INLINE int part_of_thread() { return warp_of_thread() % LINE_PARTS; }
TEAM_INLINE int line_of_thread() { return warp_of_thread() / LINE_PARTS * WARP_WIDTH + lane_of_thread(); }

// The line slides through a thread's registers past its four bulges. Each part runs CHAIN_LAG steps behind the one
// ahead.
TEAM_INLINE void apply_chain(square tile, int lines, const logged_reflector *log, int steps) {
    constexpr int BULGES = CHAIN_BULGES / LINE_PARTS, HELD = 3 * BULGES - 1;
    int part = part_of_thread();
    bool has_line = line_of_thread() < lines;
    scalar *line = at(tile, CHAIN_ROWS - 3 * BULGES * (part + 1), has_line ? line_of_thread() : 0),
           held[HELD + CHAIN_LAG];
    UNROLLED
    for (int i = 0; i < HELD; i++)
        held[i] = has_line ? line[i * tile.row_stride] : constant(0);
    log += BULGES * part;
    NOT_UNROLLED
    for (int step = -part * CHAIN_LAG; step < steps + (LINE_PARTS - 1 - part) * CHAIN_LAG; step += CHAIN_LAG) {
        if (has_line && step >= 0 && step < steps) {
            UNROLLED
            for (int i = HELD; i < HELD + CHAIN_LAG; i++)
                held[i] = line[i * tile.row_stride];
            UNROLLED
            for (int k = 0; k < CHAIN_LAG * BULGES; k++) {
                scalar *x = &held[k / BULGES + 3 * (BULGES - 1 - k % BULGES)];
                reflect_three(log[k / BULGES * CHAIN_BULGES + k % BULGES].r, true, x, x + 1, x + 2);
            }
            UNROLLED
            for (int i = 0; i < CHAIN_LAG; i++)
                line[i * tile.row_stride] = held[i];
            UNROLLED
            for (int i = 0; i < HELD; i++)
                held[i] = held[i + CHAIN_LAG];
            line += CHAIN_LAG * tile.row_stride;
            log += CHAIN_LAG * CHAIN_BULGES;
        }
        __syncthreads();
    }
    UNROLLED
    for (int i = 0; i < HELD; i++)
        if (has_line)
            line[i * tile.row_stride] = held[i];
}

TEAM_INLINE void apply_dense(square tile, int lines, const scalar *u, int size) {
    constexpr int OUTPUTS = MAX_DEFLATION_WINDOW / LINE_PARTS;
    int first = OUTPUTS * part_of_thread(), line = line_of_thread();
    bool has_work = line < lines && first < size;
    scalar sums[OUTPUTS] = {};
    NOT_UNROLLED
    for (int i = 0; has_work && i < size; i++) {
        scalar x = *at(tile, i, line);
        UNROLLED
        for (int j = 0; j < OUTPUTS; j++)
            sums[j] = add_product(sums[j], x, u[i * MAX_DEFLATION_WINDOW + first + j]);
    }
    __syncthreads();
    UNROLLED
    for (int j = 0; j < OUTPUTS; j++)
        if (has_work)
            *at(tile, first + j, line) = sums[j];
}

// Rows from `from_row` and columns up to `to_column`, which is all that the eigenvalues need if those bound their
// block.
typedef struct {
    int from_row, to_column;
    bool has_z;
} update_reach;

// An update's strips cut into tiles of 2^shift lines: first those above the window, then those beside it, then Z's.
typedef struct {
    int shift, above, in_t, count;
} tiling;

TEAM_INLINE tiling cut_strips(int n, strip_update update, update_reach reach, int shift) {
    int spare = (1 << shift) - 1;
    tiling tiles = {shift, (MAX(update.top - reach.from_row, 0) + spare) >> shift};
    tiles.in_t = tiles.above + ((MAX(reach.to_column - update.bottom, 0) + spare) >> shift);
    tiles.count = update.last < update.first ? 0 : tiles.in_t + (reach.has_z ? (n + spare) >> shift : 0);
    return tiles;
}

// A tile's place in the matrix and in shared memory, turned so that lanes run along the matrix's memory.
typedef struct {
    square far, near;
    int rows, columns, lines;
    bool conjugated;
} tile_route;

TEAM_INLINE tile_route route_tile(eig_work w, strip_update update, update_reach reach, tiling tiles, int k,
                                  square tile) {
    int width = 1 << tiles.shift;
    bool is_above = k < tiles.above, is_beside = !is_above && k < tiles.in_t;
    int first = is_above    ? reach.from_row + k * width
                : is_beside ? update.bottom + 1 + (k - tiles.above) * width
                            : (k - tiles.in_t) * width;
    int lines = MIN(width, (is_above ? update.top : is_beside ? reach.to_column + 1 : w.n) - first);
    int places = update.last + 1 - update.first;
    square near = from_entry(tile, update.lead, 0);
    if (is_above)
        return {
            square_of(at(w.t, first, update.first), w.t.row_stride, 1), transposed(near), lines, places, lines, false};
    scalar *far = is_beside ? at(w.t, update.first, first) : at(w.z, first, update.first);
    return {square_of(far, w.t.row_stride, 1), near, places, lines, lines, is_beside};
}

// Places outside the block meet only identities, but must be finite.
TEAM_INLINE void load_tile(strip_update update, tile_route route, square tile) {
    int end = update.lead + update.last + 1 - update.first, outside = update.lead + tile_places(update.steps) - 1 - end;
    for (int i = warp_of_thread(); update.steps > 0 && i < outside; i += CHAIN_BULGES)
        for (int line = lane_of_thread(); line < route.lines; line += WARP_WIDTH)
            *at(tile, i < update.lead ? i : i - update.lead + end, line) = constant(0);
    copy_window(route.far, route.near, route.rows, route.columns, route.conjugated);
}

TEAM_INLINE logged_reflector *log_of_chain(large_work work, int seat) {
    return work.log + seat * CHAIN_BULGES * MAX_CHAIN_STEPS;
}

TEAM_INLINE void load_transformation(large_work work, strip_update update, void *to) {
    if (update.steps == 0)
        copy_window(square_of(work.transform, MAX_DEFLATION_WINDOW, 1),
                    square_of((scalar *)to, MAX_DEFLATION_WINDOW, 1), update.last + 1 - update.first,
                    MAX_DEFLATION_WINDOW, false);
    UNROLLED
    for (int k = 0; k < MAX_CHAIN_STEPS * CHAIN_BULGES; k += CHAIN_THREADS)
        if (k + (int)threadIdx.x < update.steps * CHAIN_BULGES)
            ((logged_reflector *)to)[k + threadIdx.x] = log_of_chain(work, update.seat)[k + threadIdx.x];
}

// The blocks that chase and update. Chains go to the first ones and tiles to the last ones.
typedef struct {
    int rank;
    grid_barrier barrier;
    int widest_shift; // of the tiles that fit in shared memory
} crew;

// The narrowest tiles that give no block a second one.
template <typename Updates>
TEAM_INLINE int choose_tile_shift(int n, Updates updates, int count, update_reach reach, const crew *blocks) {
    int narrow_tiles = 0, shift = NARROWEST_TILE_SHIFT;
    NOT_UNROLLED
    for (int c = 0; c < count; c++)
        narrow_tiles += cut_strips(n, updates(c), reach, shift).count;
    while (shift < blocks->widest_shift &&
           narrow_tiles >> (shift - NARROWEST_TILE_SHIFT) > (int)blocks->barrier.blocks - count)
        shift++;
    return shift;
}

// Applies updates(0) .. updates(count - 1), whose strips do not cross, and ends with a barrier. Transformations that
// are not `ready` take a barrier first, and each block fetches a tile while it waits for that.
template <typename Updates>
TEAM_INLINE void update_strips(large_work work, Updates updates, int count, update_reach reach, bool ready,
                               crew *blocks, arena shared) {
    int shift = choose_tile_shift(work.w.n, updates, count, reach, blocks),
        k = blocks->barrier.blocks - 1 - blocks->rank;
    strip_update any = updates(0);
    void *transformation = take_transformation(&shared, any.steps, any.last + 1 - any.first);
    square tile = take_tile(&shared, tile_places(any.steps), 1 << shift);
    NOT_UNROLLED
    for (int c = 0; c < count; c++) {
        strip_update update = updates(c);
        tiling tiles = cut_strips(work.w.n, update, reach, shift);
        NOT_UNROLLED
        for (bool is_first = true; k < tiles.count; k += blocks->barrier.blocks, is_first = false, ready = true) {
            tile_route route = route_tile(work.w, update, reach, tiles, k, tile);
            __syncthreads();
            load_tile(update, route, tile);
            if (!ready)
                grid_sync(&blocks->barrier);
            if (is_first)
                load_transformation(work, update, transformation);
            __syncthreads();
            if (update.steps > 0)
                apply_chain(tile, route.lines, (const logged_reflector *)transformation, update.steps);
            else
                apply_dense(tile, route.lines, (const scalar *)transformation, update.last + 1 - update.first);
            __syncthreads();
            copy_window(route.near, route.far, route.rows, route.columns, route.conjugated);
        }
        k -= tiles.count;
    }
    if (!ready)
        grid_sync(&blocks->barrier);
    grid_sync(&blocks->barrier);
}
