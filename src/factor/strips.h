// Eight columns of a tile, in the registers of a warp: their elimination, and their products with the rest.
//
// A warp has 16 rows, laid out as the tensor cores accumulate them. With g = lane / 4 and q = lane % 4, a lane has the
// entries (g + 8 h, 2 q + e) of each strip, so a column is passed round by shuffles among four lanes.
#pragma once

#include "backend/cuda/tensor_tile.h"
#include "factor/divide.h"

#define TILE_ORDER 64
#define STRIP TILE_WIDTH
#define STRIPS (TILE_ORDER / STRIP)
#define SLAB (2 * STRIP)

// The padding spreads a warp's reads over the banks.
#define SLAB_PITCH (TILE_ORDER + 16 / (int)sizeof(scalar))

// Some columns of a tile in shared memory.
typedef struct {
    scalar columns[SLAB][SLAB_PITCH];
} slab;

typedef struct {
    scalar of[2][2]; // [h][e]
} strip;

// What remains of the warp's rows, from the current strip on.
typedef struct {
    tensor_tile strips[STRIPS];
} warp_rows;

TEAM_INLINE int row_of_lane() { return threadIdx.x % WARP_WIDTH / 4; }
TEAM_INLINE int column_of_lane() { return 2 * (threadIdx.x % 4); }
TEAM_INLINE int lane_with(int row, int column) { return 4 * row + column / 2; }

TEAM_INLINE strip strip_of(const tensor_tile &t) {
    return {{{tile_entry(t, 0, 0), tile_entry(t, 0, 1)}, {tile_entry(t, 1, 0), tile_entry(t, 1, 1)}}};
}

TEAM_INLINE tensor_tile tile_of(strip x) {
    two_scalars pairs[2] = {{{x.of[0][0], x.of[1][0]}}, {{x.of[0][1], x.of[1][1]}}};
    return tile_of(pairs);
}

TEAM_INLINE tensor_tile negated(tensor_tile t) {
    UNROLLED
    for (int k = 0; k < 4 * PARTS; k++)
        t.part[k / 4][k % 4] = -t.part[k / 4][k % 4];
    return t;
}

// This lane's two entries in the eight rows of a slab from `top`, and its eight columns from `left`.
TEAM_INLINE two_scalars pair_in(const slab *s, int top, int left, bool conjugates) {
    int i = top + row_of_lane(), j = left + column_of_lane();
    return {{conjugate_if(conjugates, s->columns[j][i]), conjugate_if(conjugates, s->columns[j + 1][i])}};
}

// c -= x l^H, or conj(x) l^H, for the warp's rows of x from `top`.
TEAM_INLINE void subtract_slabs(warp_rows &c, const slab *x, int top, const slab *l, bool conjugates) {
    UNROLLED
    for (int left = 0; left < SLAB; left += STRIP) {
        two_scalars upper = pair_in(x, top, left, conjugates), lower = pair_in(x, top + 8, left, conjugates);
        tensor_tile factor =
            negated(tile_of(strip{{{upper.entry[0], upper.entry[1]}, {lower.entry[0], lower.entry[1]}}}));
        UNROLLED
        for (int t = 0; t < STRIPS; t++)
            add_tile_product(c.strips[t], factor, pair_in(l, t * STRIP, left, true));
    }
}

// Takes the finished strip x out of the next `count`, and moves those up. Their rows of l start at (top, left).
TEAM_INLINE void advance(warp_rows &c, strip x, int count, const slab *l, int top, int left) {
    tensor_tile factor = negated(tile_of(x));
    UNROLLED
    for (int t = 0; t < STRIPS - 1; t++) {
        if (t >= count)
            break;
        c.strips[t] = c.strips[t + 1];
        add_tile_product(c.strips[t], factor, pair_in(l, top + t * STRIP, left, true));
    }
}

// x L⁻ᴴ, for the triangle at (top, left) of a slab. Each entry stays a numerator until the end.
TEAM_INLINE strip solve_strip(strip x, const slab *l, int top, int left, bool is_unit) {
    int mine = column_of_lane();
    divisor d[2];
    UNROLLED
    for (int e = 0; e < 2; e++)
        d[e] = divisor_of(is_unit ? constant(1) : conjugate(l->columns[left + mine + e][top + mine + e]));
    UNROLLED
    for (int k = 0; k < STRIP - 1; k++) {
        UNROLLED
        for (int h = 0; h < 2; h++) {
            scalar solved = from_lane(divide_quickly(x.of[h][k % 2], d[k % 2]), lane_with(row_of_lane(), k));
            UNROLLED
            for (int e = 0; e < 2; e++) {
                scalar above = conjugate(l->columns[left + k][top + mine + e]);
                x.of[h][e] = choose_scalar(mine + e > k, subtract_product(x.of[h][e], solved, above), x.of[h][e]);
            }
        }
    }
    UNROLLED
    for (int k = 0; k < 4; k++)
        x.of[k / 2][k % 2] = divide_quickly(x.of[k / 2][k % 2], d[k % 2]);
    return x;
}

// x L⁻ᴴ, where L L^H is the square on the diagonal, of which this lane has two entries. Every warp eliminates the
// square for itself, beside its own rows, so no step needs a barrier. A pivot that is not positive spoils all from its
// column on. `roots` gets the diagonal of L in this lane's columns.
TEAM_INLINE strip eliminate_strip(strip x, two_scalars square, real roots[2]) {
    int row = row_of_lane(), mine = column_of_lane();
    real pivots[2] = {}, inverse_roots[2] = {};
    UNROLLED
    for (int k = 0; k < STRIP; k++) {
        scalar column = square.entry[k % 2];
        real pivot = __shfl_sync(WHOLE_WARP, real_part(column), lane_with(k, k)), r = reciprocal_sqrt(pivot);
        pivots[k % 2] = choose(mine + k % 2 == k, pivot, pivots[k % 2]);
        inverse_roots[k % 2] = choose(mine + k % 2 == k, r, inverse_roots[k % 2]);
        if (k == STRIP - 1)
            break;
        scalar left = from_lane(column, lane_with(row, k));
        scalar lefts[2] = {from_lane(x.of[0][k % 2], lane_with(row, k)), from_lane(x.of[1][k % 2], lane_with(row, k))};
        UNROLLED
        for (int e = 0; e < 2; e++) {
            scalar ratio = scale(scale(conjugate(from_lane(column, lane_with(mine + e, k))), r), r);
            square.entry[e] = subtract_product(square.entry[e], left, ratio); // a finished column is not read again
            UNROLLED
            for (int h = 0; h < 2; h++)
                x.of[h][e] = choose_scalar(mine + e > k, subtract_product(x.of[h][e], lefts[h], ratio), x.of[h][e]);
        }
    }
    UNROLLED
    for (int e = 0; e < 2; e++) {
        real root = pivots[e] * inverse_roots[e];
        roots[e] = root + (pivots[e] - root * root) * (inverse_roots[e] / 2);
        x.of[0][e] = scale(x.of[0][e], inverse_roots[e]);
        x.of[1][e] = scale(x.of[1][e], inverse_roots[e]);
    }
    return x;
}
