// A warp's tile of lines in shared memory, and the two transformations that are applied to it.
//
// A chain's reflectors are applied as they are, which takes under half the arithmetic of multiplying by their product.
// That runs near the peak rate of arithmetic. In a large matrix, the tile's way to and from DRAM takes about as long.
#pragma once

#include "eig/large/slide.h"

// In bundles; odd, to spread a line over the banks.
#define TILE_STRIDE (WARP_BUNDLES + 1)

INLINE int tile_places(int steps) { return steps > 0 ? CHAIN_ROWS + steps - 1 : MAX_DEFLATION_WINDOW; }

template <int LINES> INLINE bundle<LINES> *take_tiles(arena *shared, int steps, int warps, int warp) {
    size_t size = (size_t)tile_places(steps) * TILE_STRIDE;
    return (bundle<LINES> *)arena_take(shared, warps * size, sizeof(bundle<LINES>), warp * size);
}

// Entry (place, line) of the matrix is entry (lead + place, line) of the tile.
typedef struct {
    square far;
    int lead, places, lines;
    bool is_column;
} tile_route;

// RUN lanes go down the places of each line.
template <int RUN, int LINES, typename Move>
TEAM_INLINE void for_tile_in_runs(tile_route route, bundle<LINES> *tile, Move move) {
    constexpr int LINES_AT_ONCE = WARP_WIDTH / RUN, NEAR_STRIDE = TILE_STRIDE * LINES, BATCH = 4;
    constexpr bool IS_ACROSS = LINES_AT_ONCE == WARP_BUNDLES * LINES;
    int lane = lane_of_thread(), first = IS_ACROSS ? lane / LINES_AT_ONCE : lane % RUN;
    NOT_UNROLLED
    for (int line = IS_ACROSS ? lane % LINES_AT_ONCE : lane / RUN; line < route.lines; line += LINES_AT_ONCE) {
        scalar *near = tile->of + (route.lead + first) * NEAR_STRIDE + line, *far = at(route.far, first, line);
        int left = route.places - first, step = RUN * route.far.row_stride;
        NOT_UNROLLED
        for (; left > 0; left -= BATCH * RUN, near += BATCH * RUN * NEAR_STRIDE, far += BATCH * step) {
            UNROLLED
            for (int k = 0; k < BATCH; k++)
                if (k * RUN < left)
                    move(near + k * RUN * NEAR_STRIDE, far + k * step);
        }
    }
}

// A warp touches whole sectors of the matrix's memory, whichever way that runs.
template <int LINES, typename Move> TEAM_INLINE void for_tile(tile_route route, bundle<LINES> *tile, Move move) {
    if (route.far.column_stride == 1)
        for_tile_in_runs<LINE_PARTS / LINES>(route, tile, move);
    else
        for_tile_in_runs<8>(route, tile, move);
}

// Places outside the block meet only identities, but must be finite.
template <int LINES> TEAM_INLINE void fetch_tile(tile_route route, bundle<LINES> *tile, int steps) {
    NOT_UNROLLED
    for (int i = part_of_lane(); steps > 0 && i < tile_places(steps) - route.places; i += LINE_PARTS)
        tile[(i < route.lead ? i : i + route.places) * TILE_STRIDE + bundle_of_lane()] = {};
    for_tile(route, tile, [](scalar *near, scalar *far) { start_copy(near, far); });
}

template <int LINES> TEAM_INLINE void store_tile(tile_route route, bundle<LINES> *tile) {
    for_tile(route, tile, [](const scalar *near, scalar *far) { *far = *near; });
}

template <int LINES>
TEAM_INLINE void apply_chain(bundle<LINES> *tile, bool is_column, const chain_step *log, int steps) {
    slider<LINES> lines;
    take_up(&lines, tile + bundle_of_lane(), TILE_STRIDE, is_column);
    UNROLLED_BY_4
    for (int step = 0; step < steps; step++) {
        slide(&lines, log + step);
        __syncwarp();
    }
    put_down(&lines);
}

// Times U, whose rows are MAX_DEFLATION_WINDOW apart. The parts take the outputs in turn, in groups that can be
// skipped.
template <int LINES> TEAM_INLINE void apply_dense(bundle<LINES> *tile, bool is_column, const scalar *u, int size) {
    constexpr int OUTPUTS = MAX_DEFLATION_WINDOW / LINE_PARTS, GROUP = 4;
    bundle<LINES> sums[OUTPUTS] = {}, *lines = tile + bundle_of_lane();
    UNROLLED
    for (int first = 0; first < OUTPUTS; first += GROUP) {
        UNROLLED_BY_4
        for (int i = 0; first * LINE_PARTS < size && i < size; i++) {
            bundle<LINES> x = as_row(lines[i * TILE_STRIDE], is_column);
            UNROLLED
            for (int k = 0; k < GROUP * LINES; k++) {
                int j = first + k / LINES, line = k % LINES;
                sums[j].of[line] = add_product(sums[j].of[line], x.of[line],
                                               u[i * MAX_DEFLATION_WINDOW + j * LINE_PARTS + part_of_lane()]);
            }
        }
    }
    __syncwarp();
    UNROLLED
    for (int j = 0; j < OUTPUTS; j++)
        lines[(j * LINE_PARTS + part_of_lane()) * TILE_STRIDE] = as_row(sums[j], is_column);
}
