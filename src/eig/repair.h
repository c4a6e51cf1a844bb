// Repairing the eigenvectors that scaling spoiled, with the Schur form of the unscaled matrix.
//
// The eigenvalues of the scaled matrix are the more accurate ones, so they are kept. Inverse iteration with
// (T - value)^H (T - value) moves a poor vector to the one with the least residual. If even that is poor, the value is
// not an eigenvalue of any nearby matrix, and the unscaled decomposition replaces the whole result.
#pragma once

#include "core/random.h"
#include "eig/eigenvectors.h"
#include "eig/spectrum.h"

#define MAX_REPAIR_STEPS 3

// x becomes a multiple of its solution, conjugated and reversed: the right-hand side that the other view needs.
TEAM_FUNCTION void solve_and_mirror(const schur_view *view, shift s, vector x) {
    int n = view->n;
    back_substitute(view, s, integer_of(-1), 0, n - 1, n - 1, x);
    real unit = vector_unit_scale(lone_thread(), x, n);
    for (int i = 0; i <= n - 1 - i; i++) {
        cplx upper = *element(x, i), lower = *element(x, n - 1 - i);
        *element(x, i) = complex_scale(complex_conjugate(lower), unit);
        *element(x, n - 1 - i) = complex_scale(complex_conjugate(upper), unit);
    }
}

// One step on the unit vector s.y. Pivots are held above the rounding level, so that the directions whose residuals
// are all below it keep their proportions, and vectors that were distinct stay so.
TEAM_FUNCTION void inverse_iteration_step(team t, eig_work w, const eig_state *state, eigenpair pair,
                                          vector_scratch s) {
    schur_view own = view_from(t, w, pair.side), other = view_from(t, w, pair.side == LEFT ? RIGHT : LEFT);
    shift near = {pair.value, EPSILON * state->largest};
    conjugate_vector(s.y, w.n);
    multiply_vector(transposed(other.z), w.n, w.n, s.y, s.x);
    if (pair.side == LEFT)
        conjugate_vector(s.x, w.n);
    NOT_UNROLLED
    for (int half = 0; half < 2; half++)
        solve_and_mirror(half == 0 ? &other : &own, near, s.x);
    if (pair.side == RIGHT)
        conjugate_vector(s.x, w.n);
    multiply_vector(other.z, w.n, w.n, s.x, s.y);
    normalise_eigenvector(lone_thread(), s.y, w.n);
}

// A poor vector may have no component at all along the good one.
TEAM_FUNCTION void start_afresh(vector y, int n, int column) {
    for (int i = 0; i < n; i++)
        *element(y, i) = complex_of(real_of((word)(int32_t)random_bits(column, i) / (word)INT32_MAX), real_of(0));
}

// Tells whether any of this thread's vectors is still poor. A left one has nothing to fall back on, so it gets a second
// start.
TEAM_FUNCTION flag repair_side(team t, const eig_job *job, members m, eig_work w, const eig_state *state, int side,
                               flag wanted, vector_scratch s) {
    flag any_poor = flag_of(false);
    for (int j = t.rank; j < w.n; j += t.size) {
        verdict v = *verdict_on(t, w, side, j);
        eigenpair pair = {side, (flag)(wanted & v.poor), v.has_conjugate, integer_of(j), v.value};
        for (int i = 0; any_lane(pair.wanted) && i < w.n; i++)
            *element(s.y, i) =
                complex_choose(pair.wanted, load_complex(output_of(job, side), m, i, j), complex_constant(1));
        NOT_UNROLLED
        for (int step = 0; step < (side == LEFT ? 2 : 1) * MAX_REPAIR_STEPS && any_lane(pair.wanted); step++) {
            if (step == MAX_REPAIR_STEPS)
                start_afresh(s.y, w.n, j);
            inverse_iteration_step(t, w, state, pair, s);
            store_eigenvector(lone_thread(), job, m, pair, s.y, w.n);
            pair.wanted &= is_poor(w, state, side, pair.value, s);
        }
        any_poor |= pair.wanted;
    }
    return any_poor;
}

// Only right vectors decide, so that the eigenvalues do not depend on which outputs are wanted: a good right vector
// proves that an equally good left one exists.
TEAM_FUNCTION void repair_eigenvectors(team t, const eig_job *job, members m, eig_work w, vector_scratch s) {
    eig_state state = *w.state;
    flag converged = state.status == (int)PUMICE_OK, replaced = state.needs_repair & unless(converged);
    NOT_UNROLLED
    for (int side = RIGHT; side <= last_side(job); side++) {
        flag still_poor = repair_side(t, job, m, w, &state, side, state.needs_repair & converged, s);
        replaced |= still_poor & flag_of(side == RIGHT);
    }
    replaced = team_any(t, replaced);
    if (!cohort_any(replaced))
        return;
    team_sync(t);
    publish(t, job, m, w, &state, replaced);
    solve_eigenvectors(t, job, m, w, &state, replaced, s);
}
