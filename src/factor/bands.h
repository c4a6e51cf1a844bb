// Substitution with a triangle in shared memory, by a warp and without barriers.
//
// Eight lanes share a right-hand side. Of each band of 16 rows a lane holds two, so a step solves a pair of rows in one
// lane, passes them on by shuffles, and updates the rest in registers. A warp has four such groups.
#pragma once

#include "backend/cuda/launch.h"
#include "core/team.h"
#include "factor/divide.h"
#include "factor/kernels.h"

#define BAND 16
#define BAND_LANES (BAND / 2)
#define WARP_GROUPS (WARP_WIDTH / BAND_LANES)
// A block is a square of BAND x BAND threads when it loads.
#define SQUARE_THREADS (BAND * BAND)

typedef struct alignas(MIN(16, 2 * sizeof(scalar))) {
    scalar of[2];
} row_pair;

// A column is kept from the top of its band down, with a spare pair that spreads the columns over the banks.
template <int BANDS> INLINE constexpr int pairs_in_column(int band) { return BAND_LANES * (BANDS - band) + 1; }

template <int BANDS> INLINE constexpr int pairs_before(int band) {
    return BAND * band * (pairs_in_column<BANDS>(0) + pairs_in_column<BANDS>(band - 1)) / 2;
}

typedef struct alignas(MIN(16, 2 * sizeof(scalar))) {
    scalar inverse;
    real power;
} diagonal_entry;

// What is below the diagonal, with zeros on and above it. Steps read two columns ahead, even at the end.
template <int BANDS> struct shared_triangle {
    row_pair pairs[pairs_before<BANDS>(BANDS) + 2 * pairs_in_column<BANDS>(BANDS - 1)];
    diagonal_entry diagonal[BAND * BANDS + 2];
    scalar pivots[BAND * BANDS]; // the rest of each divisor
};

template <int BANDS>
TEAM_INLINE row_pair *pair_at(shared_triangle<BANDS> *l, int row_band, int pair, int column_band, int column) {
    return l->pairs + pairs_before<BANDS>(column_band) + column * pairs_in_column<BANDS>(column_band) +
           (row_band - column_band) * BAND_LANES + pair;
}

// A lower triangle in global memory.
typedef struct {
    const scalar *corner;
    int64_t row_stride, column_stride;
    int order;
    bool conjugates, is_unit, is_by_columns;
} given_triangle;

// This thread's row and column in a square, so that its warp reads along the contiguous lines.
TEAM_INLINE void place_in_square(bool is_by_columns, int *row, int *column) {
    *row = is_by_columns ? threadIdx.x % BAND : threadIdx.x / BAND;
    *column = is_by_columns ? threadIdx.x / BAND : threadIdx.x % BAND;
}

// Past its order, the triangle is the identity. A barrier must follow.
template <int BANDS> TEAM_INLINE void load_triangle(given_triangle l, shared_triangle<BANDS> *to) {
    int p, q, thread = threadIdx.x;
    place_in_square(l.is_by_columns, &p, &q);
    const scalar *mine = l.corner + p * l.row_stride + q * l.column_stride;
    scalar pivot = thread < l.order && !l.is_unit ? l.corner[thread * (l.row_stride + l.column_stride)] : constant(1);
    scalar held[BANDS][BANDS] = {};
    UNROLLED
    for (int r = 0; r < BANDS; r++) {
        UNROLLED
        for (int c = 0; c <= r; c++)
            held[r][c] = r * BAND + p < l.order && (c < r || q < p)
                             ? mine[BAND * (r * l.row_stride + c * l.column_stride)]
                             : constant(0);
    }
    UNROLLED
    for (int r = 0; r < BANDS; r++) {
        UNROLLED
        for (int c = 0; c <= r; c++)
            pair_at(to, r, p / 2, c, q)->of[p % 2] = conjugate_if(l.conjugates, held[r][c]);
    }
    divisor d = divisor_of(conjugate_if(l.conjugates, pivot));
    if (thread < BAND * BANDS) {
        to->diagonal[thread] = {d.inverse, d.power};
        to->pivots[thread] = d.pivot;
    }
}

template <bool DIVIDES> TEAM_INLINE scalar over(scalar x, diagonal_entry d) {
    return DIVIDES ? multiply(scale(x, d.power), d.inverse) : x;
}

// This lane's place among the eight, and its group.
TEAM_INLINE int pair_of_lane() { return threadIdx.x % WARP_WIDTH / WARP_GROUPS; }
TEAM_INLINE int group_of_lane() { return threadIdx.x % WARP_GROUPS; }

// x = L⁻¹ x, from band B on. What a step's own chain needs is loaded during the step before. The chain passes on
// quick quotients, and leaves each row's numerator in place to be divided with care at the end.
template <bool DIVIDES, int BANDS, int COLUMNS, int B = 0>
TEAM_INLINE void solve_bands(const shared_triangle<BANDS> *l, int order, row_pair x[COLUMNS][BANDS]) {
    constexpr int PITCH = pairs_in_column<BANDS>(B);
    int pair = pair_of_lane(), group = group_of_lane();
    const row_pair *column = l->pairs + pairs_before<BANDS>(B) + pair;
    const diagonal_entry *diagonal = l->diagonal + B * BAND;
    row_pair first = column[0], second = column[PITCH];
    diagonal_entry d0 = diagonal[0], d1 = diagonal[1];
    NOT_UNROLLED
    for (int owner = 0; owner < BAND_LANES; owner++, column += 2 * PITCH) {
        row_pair solved[COLUMNS];
        UNROLLED
        for (int c = 0; c < COLUMNS; c++) {
            scalar upper = over<DIVIDES>(x[c][B].of[0], d0);
            scalar lower = over<DIVIDES>(subtract_product(x[c][B].of[1], first.of[1], upper), d1);
            solved[c] = {
                {from_lane(upper, owner * WARP_GROUPS + group), from_lane(lower, owner * WARP_GROUPS + group)}};
        }
        row_pair next_first = column[2 * PITCH], next_second = column[3 * PITCH];
        d0 = diagonal[2 * owner + 2], d1 = diagonal[2 * owner + 3];
        UNROLLED
        for (int b = B; b < BANDS; b++) {
            if (b > B)
                first = column[(b - B) * BAND_LANES], second = column[PITCH + (b - B) * BAND_LANES];
            UNROLLED
            for (int k = 0; k < 2 * COLUMNS; k++) {
                int c = k / 2, e = k % 2;
                scalar rest = subtract_product(x[c][b].of[e], first.of[e], solved[c].of[0]);
                x[c][b].of[e] = subtract_product(rest, second.of[e], solved[c].of[1]);
            }
        }
        first = next_first, second = next_second;
    }
    UNROLLED
    for (int k = 0; k < (DIVIDES ? 2 * COLUMNS : 0); k++) {
        int c = k / 2, e = k % 2;
        diagonal_entry d = diagonal[2 * pair + e];
        x[c][B].of[e] = divide(x[c][B].of[e], {l->pivots[B * BAND + 2 * pair + e], d.inverse, d.power});
    }
    if constexpr (B + 1 < BANDS)
        if ((B + 1) * BAND < order)
            solve_bands<DIVIDES, BANDS, COLUMNS, B + 1>(l, order, x);
}
