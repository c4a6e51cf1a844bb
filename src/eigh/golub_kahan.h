// The implicit QL iteration for the singular values of a real upper bidiagonal matrix in the safe range (Golub and Van
// Loan 8.6), organised as in ql.h. A row's `beside` is B(i, i + 1).
//
// A sweep would stop at a zero on the diagonal, so within an unreduced block the diagonal is kept above rounding error.
#pragma once

#include "eigh/ql.h"

// B = U S V^T, and whatever is kept for each of U and V.
enum { RIGHT_SIDE, LEFT_SIDE, SIDES };

typedef struct {
    square z;
    int rows;
    rotation *log;
} rotated_side;

TEAM_INLINE real bidiagonal_floor(void) { return power_of_two(integer_of(WORKING_EXPONENT)) * (EPSILON / 8); }

TEAM_INLINE real off_zero(real x) { return choose(real_abs(x) < bidiagonal_floor(), bidiagonal_floor(), x); }

// A product of two entries, in the safe range again.
TEAM_INLINE real safe_product(real x, real y) { return x * power_of_two(integer_of(-WORKING_EXPONENT)) * y; }

// The last diagonal entry of B B^T, less Wilkinson's shift from the top of B^T B. Both are taken relative to the first
// entry, so that a tight cluster loses nothing to cancellation.
TEAM_INLINE real shifted_start(unreduced_block b) {
    real first = off_zero(b.first), second = off_zero(b.second), last = off_zero(b.last);
    real gap = safe_product(second - first, second + first) + safe_product(b.coupling, b.coupling);
    return safe_product(last - first, last + first) - wilkinson_shift(real_of(0), safe_product(first, b.coupling), gap);
}

// That of eliminate(), times a factor near 1. The next rotation follows from it, and so need not wait for a CPU's slow
// square root.
TEAM_INLINE rotation unnormalised_rotation(real bulge, real x) {
    real power = unit_scale(real_abs(bulge) + real_abs(x));
    flag rotates = is_rotated(bulge, x);
    rotation g = {choose(rotates, x * power, real_of(1)), choose(rotates, bulge * power, real_of(0))};
    return g;
}

// Rows top .. bottom hold the blocks of the whole cohort.
TEAM_INLINE void chase_bidiagonal(team t, tridiagonal_row *rows, const rotated_side *sides, unreduced_block b, int top,
                                  int bottom) {
    rotation left, right = {real_of(1), real_of(0)};
    real start = shifted_start(b);
    tridiagonal_row below = rows[slot(t, bottom)];
    NOT_UNROLLED
    for (int i = bottom - 1; i >= top; i--) {
        tridiagonal_row row = rows[slot(t, i)], done;
        flag starts = b.bottom == i + 1;
        row.diagonal = choose((b.top <= i) & (b.bottom >= i), off_zero(row.diagonal), row.diagonal);
        below.diagonal = choose(starts, off_zero(b.last), below.diagonal);
        real bulge = choose(starts, safe_product(off_zero(b.last), real_of(1)), right.sine) * row.beside;
        real kept = right.cosine * row.beside;
        real carried = choose(starts, start, below.beside);
        done.beside = choose(starts, real_of(0), eliminate(bulge, carried, &left));
        rotation rough = ON_GPU ? left : unnormalised_rotation(bulge, carried);
        done.diagonal = eliminate(rough.sine * row.diagonal, rough.sine * kept + rough.cosine * below.diagonal, &right);
        if (!ON_GPU)
            done.diagonal = right.sine * (left.sine * row.diagonal) +
                            right.cosine * (left.sine * kept + left.cosine * below.diagonal);
        real upper = left.cosine * row.diagonal, corner = left.cosine * kept - left.sine * below.diagonal;
        below.diagonal = right.cosine * upper - right.sine * corner;
        below.beside = right.sine * upper + right.cosine * corner;
        rows[slot(t, i + 1)] = done;
        sides[LEFT_SIDE].log[slot(t, i)] = left;
        sides[RIGHT_SIDE].log[slot(t, i)] = right;
    }
    rows[slot(t, top)] = below;
}

// Leaves the singular values, unsorted and with signs, on the diagonal, and multiplies each side's z by its vectors.
// The team is at most a warp. Tells whether the iteration converged.
TEAM_FUNCTION flag diagonalise_bidiagonal(team t, tridiagonal_row *rows, int n, const rotated_side *sides,
                                          int max_sweeps) {
    for (int sweeps = 0, top = 0;; sweeps++) {
        unreduced_block b = next_block(t, rows, n, &top, 2 * bidiagonal_floor());
        if (top == n || sweeps == max_sweeps)
            return unless(team_any(t, b.top < n));
        int bottom = cohort_max(b.bottom);
        if (t.rank == 0)
            chase_bidiagonal(t, rows, sides, b, top, bottom);
        team_sync(t);
        UNROLLED
        for (int side = 0; side < SIDES; side++)
            rotate_columns(t, sides[side].z, sides[side].rows, sides[side].log, top, bottom);
    }
}
