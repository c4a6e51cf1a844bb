// The cyclic Jacobi method (Golub and Van Loan 8.5) for 3 x 3 matrices, all in one thread's registers.
#pragma once

#include "eigh/ql.h"

#define JACOBI_ORDER 3

// beside[k] is A(k + 1, k + 2), indices modulo 3: the entry that row and column k do not touch.
typedef struct {
    real diagonal[JACOBI_ORDER];
    scalar beside[JACOBI_ORDER], v[JACOBI_ORDER][JACOBI_ORDER];
} jacobi_state;

TEAM_INLINE flag is_off_diagonal(const jacobi_state *s, int k, real floor) {
    real sum = real_abs(s->diagonal[(k + 1) % JACOBI_ORDER]) + real_abs(s->diagonal[(k + 2) % JACOBI_ORDER]);
    return abs1(s->beside[k]) > EPSILON / 4 * sum + floor;
}

// J = [c s; -conj(s) c], for which J^H [a b; conj(b) d] J = diag(a - moved, d + moved).
typedef struct {
    real cosine, moved;
    scalar sine;
} jacobi_rotation;

// The identity where not `wanted`.
TEAM_INLINE jacobi_rotation jacobi_rotation_of(real a, scalar b, real d, flag wanted) {
    real half_gap = (d - a) / 2, size = abs_squared(b), squared = half_gap * half_gap + size;
    real ratio =
        choose(wanted, reciprocal(half_gap + with_sign(squared * reciprocal_sqrt(squared), half_gap)), real_of(0));
    real cosine = reciprocal_sqrt(1 + size * ratio * ratio);
    jacobi_rotation g = {cosine, size * ratio, scale(b, ratio * cosine)};
    return g;
}

// (x, y) = (x, y) J.
TEAM_INLINE void rotate_pair(scalar *x, scalar *y, jacobi_rotation g) {
    scalar first = subtract_product(scale(*x, g.cosine), conjugate(g.sine), *y);
    *y = add_product(scale(*y, g.cosine), g.sine, *x);
    *x = first;
}

TEAM_INLINE void annihilate(jacobi_state *s, int k, real floor) {
    int p = (k + 1) % JACOBI_ORDER, q = (k + 2) % JACOBI_ORDER;
    jacobi_rotation g = jacobi_rotation_of(s->diagonal[p], s->beside[k], s->diagonal[q], is_off_diagonal(s, k, floor));
    scalar in_row_k = conjugate(s->beside[p]);
    s->diagonal[p] -= g.moved;
    s->diagonal[q] += g.moved;
    s->beside[k] = constant(0);
    rotate_pair(&s->beside[q], &in_row_k, g);
    s->beside[p] = conjugate(in_row_k);
    UNROLLED
    for (int i = 0; i < JACOBI_ORDER; i++)
        rotate_pair(&s->v[i][p], &s->v[i][q], g);
}

// For a team of one. Replaces `a` by its eigenvectors, and tells whether the iteration converged.
TEAM_FUNCTION flag diagonalise_by_jacobi(team t, square a, tridiagonal_row *rows, int max_sweeps) {
    jacobi_state s;
    UNROLLED
    for (int k = 0; k < JACOBI_ORDER; k++) {
        s.diagonal[k] = real_part(*at(a, k, k));
        s.beside[k] = *at(a, (k + 1) % JACOBI_ORDER, (k + 2) % JACOBI_ORDER);
        UNROLLED
        for (int j = 0; j < JACOBI_ORDER; j++)
            s.v[k][j] = constant((word)(j == k));
    }
    real floor = deflation_floor(0, JACOBI_ORDER);
    flag is_unfinished;
    for (int sweeps = 0;; sweeps++) {
        is_unfinished = is_off_diagonal(&s, 0, floor) | is_off_diagonal(&s, 1, floor) | is_off_diagonal(&s, 2, floor);
        if (!cohort_any(is_unfinished) || sweeps == max_sweeps)
            break;
        UNROLLED
        for (int k = 0; k < JACOBI_ORDER; k++)
            annihilate(&s, k, floor);
    }
    UNROLLED
    for (int k = 0; k < JACOBI_ORDER; k++) {
        rows[slot(t, k)].diagonal = s.diagonal[k];
        UNROLLED
        for (int j = 0; j < JACOBI_ORDER; j++)
            *at(a, k, j) = s.v[k][j];
    }
    return unless(is_unfinished);
}
