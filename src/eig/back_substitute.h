// Shifted solves with the Schur form, one to a thread, scaled against overflow.
#pragma once

#include "eig/vector.h"
#include "eig/work.h"

// A solution is scaled down when an entry passes this. One more division by a negligible pivot then cannot overflow.
#if REAL_BITS == 32
#define GROWTH_LIMIT 0x1p12f
#else
#define GROWTH_LIMIT 0x1p40
#endif

// T and Z as one side sees them. Left eigenvectors are conjugates of those of T^T, which in reverse order is again
// upper triangular with the same 2 x 2 blocks; so they differ only by a view.
typedef struct {
    int n, side;
    square t, z;
    const diagonal_entry *diagonal;
    offset diagonal_stride;
} schur_view;

TEAM_FUNCTION schur_view view_from(team t, eig_work w, int side) {
    schur_view view = {w.n, side, w.t, w.z, w.diagonal, slot(t, 1)};
    if (side == LEFT) {
        view.t = square_of(at(w.t, w.n - 1, w.n - 1), -w.t.column_stride, -w.t.row_stride);
        view.z = square_of(at(w.z, 0, w.n - 1), w.z.row_stride, -w.z.column_stride);
        view.diagonal += slot(t, w.n - 1);
        view.diagonal_stride = -view.diagonal_stride;
    }
    return view;
}

TEAM_INLINE diagonal_entry diagonal_at(const schur_view *view, int i) {
    diagonal_entry entry = view->diagonal[i * view->diagonal_stride];
    if (!IS_COMPLEX && view->side == LEFT)
        entry.value = complex_conjugate(entry.value);
    return entry;
}

TEAM_INLINE flag opens_block(cplx value) { return flag_of(!IS_COMPLEX) & (value.im > 0); }
TEAM_INLINE flag closes_block(cplx value) { return flag_of(!IS_COMPLEX) & (value.im < 0); }

typedef struct {
    cplx value;
    real smallest_pivot;
} shift;

TEAM_INLINE shift own_shift(cplx value) {
    shift s = {value, real_max(EPSILON * complex_abs1(value), real_of(NEGLIGIBLE))};
    return s;
}

// Replaces *x by *x / (value - shift) times the factor that it returns, which keeps the quotient within the limit.
TEAM_INLINE real divide_by_pivot(cplx *x, cplx value, shift s) {
    cplx pivot = complex_subtract(value, s.value);
    pivot = complex_choose(complex_abs1(pivot) < s.smallest_pivot, complex_of(s.smallest_pivot, real_of(0)), pivot);
    *x = complex_multiply(*x, complex_reciprocal(pivot));
    real size = complex_abs1(*x), shrink = choose(size > GROWTH_LIMIT, unit_scale(size), real_of(1));
    *x = complex_scale(*x, shrink);
    return shrink;
}

// (x, y) times [cosine, i sine; i sine, cosine].
TEAM_INLINE void turn(cplx *x, cplx *y, real cosine, real sine) {
    cplx turned = complex_of(cosine * x->re - sine * y->im, cosine * x->im + sine * y->re);
    *y = complex_of(cosine * y->re - sine * x->im, cosine * y->im + sine * x->re);
    *x = turned;
}

// x[i] - T(i, i+1 .. last) x
TEAM_INLINE cplx row_residual(const schur_view *view, int i, int last, vector x) {
    const scalar *row = at(view->t, i, 0);
    cplx sum = *element(x, i);
    UNROLLED_BY_4
    for (int k = last; k > i; k--)
        sum = add_mixed_product(sum, negate(row[k * view->t.column_stride]), *element(x, k));
    return sum;
}

// Solves rows top .. bottom of (T - shift) x = factor b in place, for x[0 .. last], and returns the factor. In row
// `own` the unknown is set to 1 instead, so from x = 0 the result is that row's eigenvector. The lower row of a 2 x 2
// block waits for the upper one; the block is then solved in the basis that makes it triangular, which is backward
// stable without pivoting.
TEAM_FUNCTION real back_substitute(const schur_view *view, shift s, integer own, int top, int bottom, int last,
                                   vector x) {
    real factor = real_of(1);
    flag is_real = flag_of(!IS_COMPLEX) & (s.value.im == 0);
    cplx waiting = complex_constant(0);
    UNROLLED_IF_FIXED
    for (int i = bottom; i >= top; i--) {
        diagonal_entry entry = diagonal_at(view, i);
        flag opens = opens_block(entry.value) & flag_of(i < last), closes = closes_block(entry.value);
        cplx upper = row_residual(view, i, last, x), lower = waiting;
        waiting = complex_choose(closes, upper, complex_constant(0));
        upper = complex_choose(closes, complex_constant(0), upper);
        real shrink = real_of(1);
        if (any_lane(opens)) {
            turn(&upper, &lower, entry.cosine, -entry.sine);
            shrink = divide_by_pivot(&lower, complex_conjugate(entry.value), s);
            scalar coupling = add(*at(view->t, i, i + 1), *at(view->t, i + 1, i));
            upper = add_mixed_product(complex_scale(upper, shrink), negate(coupling), lower);
        }
        real further = divide_by_pivot(&upper, entry.value, s);
        upper = complex_choose(own == i, complex_constant(1), upper);
        if (any_lane(shrink * further != 1)) {
            scale_vector(x, last + 1, shrink * further);
            factor *= shrink * further;
        }
        if (any_lane(opens)) {
            lower = complex_scale(lower, further);
            turn(&upper, &lower, entry.cosine, entry.sine);
            lower.im = choose(is_real, real_of(0), lower.im);
            *element(x, i + 1) = complex_choose(opens, lower, *element(x, i + 1));
        }
        *element(x, i) = complex_of(upper.re, choose(is_real, real_of(0), upper.im));
    }
    return factor;
}
