// The solver for one CPU core: Householder bidiagonalisation A = Q B W^T, the QL iteration on B, and its real vectors
// through the reflectors on their way out. The right side is the left side of the transpose.
#pragma once

#include "eigh/golub_kahan.h"
#include "svd/small.h"

// Vectors go through the reflectors this many at a time, so that their latencies overlap.
#define VECTOR_GROUP 4

typedef struct {
    square reflectors; // in its columns
    int length, count;
    real *taus;
    scalar *phases; // that make B real
} reflected_side;

typedef struct {
    int m, n;
    square a;
    tridiagonal_row *rows;
    square group;
    reflected_side reflected[SIDES];
    rotated_side rotated[SIDES];
} ql_work;

INLINE bool wants_side(const svd_job *job, int side) {
    return side == LEFT_SIDE ? job->u.data != NULL : needs_right_vectors(job);
}

// Rotations are real, so in a complex type one scalar holds two rows of B's vectors.
INLINE ql_work take_ql_work(arena *memory, const svd_job *job) {
    int m = (int)job->a.rows, n = (int)job->a.columns, packed = (n + IS_COMPLEX) >> IS_COMPLEX;
    ql_work w = {m, n, square_of(arena_take(memory, (size_t)(m | 1) * n, sizeof(scalar), 0), 1, m | 1)};
    w.rows = arena_take(memory, n, sizeof(tridiagonal_row), 0);
    w.group = square_of(arena_take(memory, (size_t)(m | 1) * VECTOR_GROUP, sizeof(scalar), 0), 1, m | 1);
    w.reflected[LEFT_SIDE] = (reflected_side){w.a, m, n};
    w.reflected[RIGHT_SIDE] = (reflected_side){transposed(w.a), n - 1, n - 1};
    w.reflected[RIGHT_SIDE].reflectors.data = w.a.data ? at(w.a, 0, 1) : NULL;
    for (int side = 0; side < SIDES; side++) {
        int rows = wants_side(job, side) ? packed : 0;
        w.reflected[side].taus = arena_take(memory, n, sizeof(real), 0);
        w.reflected[side].phases = arena_take(memory, n, sizeof(scalar), 0);
        w.rotated[side].z = square_of(arena_take(memory, (size_t)rows * (n | 1), sizeof(scalar), 0), n | 1, 1);
        w.rotated[side].rows = rows;
        w.rotated[side].log = arena_take(memory, n, sizeof(rotation), 0);
    }
    return w;
}

INLINE real *vector_entry(square z, int i, int j) { return (real *)at(z, i >> IS_COMPLEX, j) + (i & IS_COMPLEX); }

// Eliminates line k of a side from the lines before `end`. Returns B's entry, made real; *phase goes from that of the
// other side's last index to that of this side's.
static inline real eliminate_line(reflected_side s, int k, int end, scalar *phase) {
    square a = s.reflectors;
    real tail = real_of(0);
    for (int i = k + 1; i < s.length; i++)
        tail += abs_squared(*at(a, i, k));
    householder p = householder_of(*at(a, k, k), tail, tail >= NEGLIGIBLE_SQUARED);
    s.taus[k] = p.tau;
    *at(a, k, k) = constant(1);
    for (int i = k + 1; i < s.length; i++)
        *at(a, i, k) = multiply(*at(a, i, k), p.tail_factor);
    for (int j = k + 1; k + 1 < s.length && j < end; j++)
        reflect(at(a, k, j), a.row_stride, at(a, k, k), a.row_stride, s.length - k, p.tau, false);
    polar entry = polar_of(p.beta);
    *phase = polar_of(multiply(entry.phase, conjugate(*phase))).phase;
    return entry.modulus;
}

static inline void bidiagonalise(const ql_work *w) {
    scalar phase = constant(1);
    for (int k = 0; k < w->n; k++) {
        w->reflected[RIGHT_SIDE].phases[k] = phase;
        w->rows[k].diagonal = eliminate_line(w->reflected[LEFT_SIDE], k, w->n, &phase);
        w->reflected[LEFT_SIDE].phases[k] = phase;
        w->rows[k].beside = k + 1 < w->n ? eliminate_line(w->reflected[RIGHT_SIDE], k, w->m, &phase) : real_of(0);
    }
}

// Some vectors of B times their factors, or beyond those unit vectors, go through the reflectors into `group`.
static inline void form_vectors(const ql_work *w, int side, int first, int count, const scalar *factors) {
    reflected_side s = w->reflected[side];
    int length = side == LEFT_SIDE ? w->m : w->n;
    for (int c = 0, j = first; c < count; c++, j++)
        for (int i = 0; i < length; i++)
            *at(w->group, i, c) =
                i < w->n && j < w->n ? scale(multiply(s.phases[i], factors[c]), *vector_entry(w->rotated[side].z, i, j))
                                     : scale(factors[c], real_of((word)(i == j)));
    for (int k = MIN(s.count, s.length - 1) - 1; k >= 0; k--)
        for (int c = 0; c < count; c++)
            reflect(at(w->group, length - s.length + k, c), 1, at(s.reflectors, k, k), s.reflectors.row_stride,
                    s.length - k, s.taus[k], false);
}

// Values and vectors from `first` on. The factor is 1, or NaN for a matrix that has failed.
static inline void store_group(const svd_job *job, members m, const ql_work *w, int first, outcome o, real factor) {
    team t = team_of_one();
    pumice_matrix right = vh_transposed(job);
    int values = MIN(VECTOR_GROUP, w->n - first),
        lefts = job->u.data ? MIN(VECTOR_GROUP, (int)job->u.columns - first) : 0;
    integer places[VECTOR_GROUP];
    scalar phases[VECTOR_GROUP];
    for (int c = 0; c < VECTOR_GROUP; c++)
        places[c] = c < values ? rank_of(t, w->rows, w->n, first + c) : integer_of(first + c),
        phases[c] = from_real(factor);
    for (int c = 0; c < values; c++)
        store_value(&job->s, m, flag_of(true), places[c], factor * in_callers_units(-w->rows[first + c].diagonal, o));
    if (needs_right_vectors(job))
        form_vectors(w, RIGHT_SIDE, first, values, phases);
    for (int c = 0; needs_right_vectors(job) && c < values; c++) {
        eigenvector x = {at(w->group, 0, c), 1, false, false, factor};
        phases[c] = scale(conjugate(store_eigenvector(t, x, w->n, &right, m, flag_of(job->vh.data), places[c])),
                          w->rows[first + c].beside);
    }
    form_vectors(w, LEFT_SIDE, first, lefts, phases);
    for (int c = 0; c < lefts; c++)
        for (int i = 0; i < w->m; i++)
            store_parts(&job->u, m, flag_of(true), i, places[c], to_complex(*at(w->group, i, c)), IS_COMPLEX);
}

static inline void solve_by_ql(const svd_job *job, members m, ql_work w) {
    team t = team_of_one();
    outcome o = load_scaled(t, job, m, w.a, w.m, w.n, WORKING_EXPONENT);
    bidiagonalise(&w);
    for (int side = 0; side < SIDES; side++)
        for (int i = 0; i < w.rotated[side].rows << IS_COMPLEX; i++)
            for (int j = 0; j < w.n; j++)
                *vector_entry(w.rotated[side].z, i, j) = real_of((word)(i == j));
    flag converged = diagonalise_bidiagonal(t, w.rows, w.n, w.rotated, job->max_sweeps * w.n);
    real largest = real_of(0);
    for (int j = 0; j < w.n; j++) { // the sign goes beside, and the order is to descend
        w.rows[j] = (tridiagonal_row){-real_abs(w.rows[j].diagonal), with_sign(real_of(1), w.rows[j].diagonal)};
        largest = real_max(largest, -w.rows[j].diagonal);
    }
    real factor = report_outcome(t, job, m, o, converged, largest);
    for (int first = 0; first < MAX(w.n, job->u.columns); first += VECTOR_GROUP)
        store_group(job, m, &w, first, o, factor);
}
