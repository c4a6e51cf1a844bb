// The implicit QL iteration for a real symmetric tridiagonal matrix in the safe range (Golub and Van Loan 8.3).
//
// A team's first thread chases the bulge and logs its rotations; all the threads then apply them to their own rows of
// Z. A rotation at a zero off-diagonal entry is the identity, so the matrices of a cohort share one loop without masks.
#pragma once

#include "core/safe_range.h"
#include "core/square.h"

// Until this many sweeps for each row, small eigenvalues are given their relative accuracy. A graded matrix that has
// not converged by then settles for accuracy relative to its norm.
#define CAREFUL_SWEEPS_PER_ROW 4
// Rows that a thread rotates together, so that their latencies overlap.
#define ROTATED_ROWS 4

// T(i, i) and T(i + 1, i); the last `beside` is zero.
typedef struct PAIR_ALIGNED {
    real diagonal, beside;
} tridiagonal_row;

typedef struct PAIR_ALIGNED {
    real cosine, sine;
} rotation;

// The topmost unreduced block, rows top .. bottom. A diagonal matrix has top = n and bottom = 0.
typedef struct {
    integer top, bottom;
    real first, coupling, second, last; // its leading 2 x 2 part, and its last diagonal entry
} unreduced_block;

// The eigenvalue of [a e; e b] that is nearer to a, for e != 0.
TEAM_INLINE real wilkinson_shift(real a, real e, real b) {
    real half_gap = (b - a) / 2, squared = half_gap * half_gap + e * e;
    return a - e * e * reciprocal(half_gap + with_sign(squared * reciprocal_sqrt(squared), half_gap));
}

TEAM_INLINE flag is_rotated(real bulge, real x) { return (bulge != 0) & (bulge * bulge + x * x >= NEGLIGIBLE_SQUARED); }

// Rotates (bulge, x) to (0, result).
TEAM_INLINE real eliminate(real bulge, real x, rotation *g) {
    real squared = bulge * bulge + x * x, inverse_length = reciprocal_sqrt(squared);
    flag rotates = is_rotated(bulge, x);
    g->cosine = choose(rotates, x * inverse_length, real_of(1));
    g->sine = choose(rotates, bulge * inverse_length, real_of(0));
    return choose(rotates, squared * inverse_length, x);
}

// Zeroes the negligible off-diagonal entries from row `top` on.
TEAM_INLINE unreduced_block find_block(team t, tridiagonal_row *rows, int n, int top, real floor) {
    unreduced_block b = {integer_of(n), integer_of(0), real_of(0), real_of(1), real_of(0), real_of(0)};
    integer block_end = integer_of(n - 1);
    real below = rows[slot(t, n - 1)].diagonal, end_diagonal = below;
    UNROLLED_BY_4
    for (int i = n - 2; i >= top; i--) {
        tridiagonal_row row = rows[slot(t, i)];
        flag is_coupled = real_abs(row.beside) > EPSILON / 4 * (real_abs(row.diagonal) + real_abs(below)) + floor;
        rows[slot(t, i)].beside = choose(is_coupled, row.beside, real_of(0));
        b.top = choose_integer(is_coupled, integer_of(i), b.top);
        b.bottom = choose_integer(is_coupled, block_end, b.bottom);
        b.last = choose(is_coupled, end_diagonal, b.last);
        b.first = choose(is_coupled, row.diagonal, b.first);
        b.coupling = choose(is_coupled, row.beside, b.coupling);
        b.second = choose(is_coupled, below, b.second);
        block_end = choose_integer(is_coupled, block_end, integer_of(i));
        end_diagonal = choose(is_coupled, end_diagonal, row.diagonal);
        below = row.diagonal;
    }
    return b;
}

// The block goes to the team's first thread, and *top moves down to the first row of any in the cohort.
TEAM_INLINE unreduced_block next_block(team t, tridiagonal_row *rows, int n, int *top, real floor) {
    unreduced_block b = {integer_of(n), integer_of(0)};
    if (t.rank == 0)
        b = find_block(t, rows, n, *top, floor);
    *top = cohort_min(b.top);
    team_sync(t);
    return b;
}

// Rows top .. bottom hold the blocks of the whole cohort.
TEAM_INLINE void chase_upwards(team t, tridiagonal_row *rows, rotation *log, unreduced_block b, int top, int bottom) {
    real start = b.last - wilkinson_shift(b.first, b.coupling, b.second);
    rotation g = {real_of(1), real_of(0)};
    real carried = rows[slot(t, bottom)].beside, moved = real_of(0), below = rows[slot(t, bottom)].diagonal;
    tridiagonal_row next = rows[slot(t, bottom - 1)];
    NOT_UNROLLED
    for (int i = bottom - 1; i >= top; i--) {
        tridiagonal_row row = next;
        next = rows[slot(t, MAX(i - 1, top))];
        flag starts = b.bottom == i + 1;
        real kept = g.cosine * row.beside, bulge = choose(starts, row.beside, g.sine * row.beside);
        real length = eliminate(bulge, choose(starts, start, carried), &g);
        below -= moved;
        real mixed = (row.diagonal - below) * g.sine + 2 * kept * g.cosine;
        moved = g.sine * mixed;
        carried = g.cosine * mixed - kept;
        tridiagonal_row done = {below + moved, choose(starts, real_of(0), length)};
        rows[slot(t, i + 1)] = done;
        log[slot(t, i)] = g;
        below = row.diagonal;
    }
    tridiagonal_row done = {below - moved, carried};
    rows[slot(t, top)] = done;
}

// Applies log[i] to columns i and i + 1 of z, for i from bottom - 1 down to top.
TEAM_INLINE void rotate_columns(team t, square z, int rows, const rotation *log, int top, int bottom) {
    NOT_UNROLLED
    for (int first = t.rank; first < rows; first += ROTATED_ROWS * t.size) {
        scalar *row[ROTATED_ROWS], carried[ROTATED_ROWS], left[ROTATED_ROWS];
        UNROLLED
        for (int r = 0; r < ROTATED_ROWS; r++) { // past the end, the first row is done again to the same effect
            row[r] = at(z, first + r * t.size < rows ? first + r * t.size : first, 0);
            carried[r] = row[r][bottom * z.column_stride];
        }
        NOT_UNROLLED
        for (int i = bottom - 1; i >= top; i--) {
            rotation g = log[slot(t, i)];
            UNROLLED
            for (int r = 0; r < ROTATED_ROWS; r++)
                left[r] = row[r][i * z.column_stride];
            UNROLLED
            for (int r = 0; r < ROTATED_ROWS; r++) {
                row[r][(i + 1) * z.column_stride] = add(scale(left[r], g.sine), scale(carried[r], g.cosine));
                carried[r] = subtract(scale(left[r], g.cosine), scale(carried[r], g.sine));
            }
        }
        UNROLLED
        for (int r = 0; r < ROTATED_ROWS; r++)
            row[r][top * z.column_stride] = carried[r];
    }
}

// The entries below which an iteration's off-diagonal counts as zero, whatever lies beside it.
TEAM_INLINE real deflation_floor(int sweeps, int n) {
    word unit = sweeps < CAREFUL_SWEEPS_PER_ROW * n ? EPSILON * EPSILON : EPSILON / 2;
    return power_of_two(integer_of(WORKING_EXPONENT)) * unit;
}

// Leaves the eigenvalues, unsorted, on the diagonal, and multiplies the first `z_rows` rows of z by the eigenvectors.
// The team is at most a warp. Tells whether the iteration converged.
TEAM_FUNCTION flag diagonalise(team t, tridiagonal_row *rows, rotation *log, int n, square z, int z_rows,
                               int max_sweeps) {
    for (int sweeps = 0, top = 0;; sweeps++) {
        unreduced_block b = next_block(t, rows, n, &top, deflation_floor(sweeps, n));
        if (top == n || sweeps == max_sweeps)
            return unless(team_any(t, b.top < n));
        int bottom = cohort_max(b.bottom);
        if (t.rank == 0)
            chase_upwards(t, rows, log, b, top, bottom);
        team_sync(t);
        rotate_columns(t, z, z_rows, log, top, bottom);
    }
}

// The place of eigenvalue j in ascending order.
TEAM_INLINE integer rank_of(team t, const tridiagonal_row *rows, int n, int j) {
    integer rank = integer_of(0);
    real value = rows[slot(t, j)].diagonal;
    UNROLLED_BY_4
    for (int i = 0; i < n; i++) {
        real other = rows[slot(t, i)].diagonal;
        rank += choose_integer((other < value) | ((other == value) & flag_of(i < j)), integer_of(1), integer_of(0));
    }
    return rank;
}
