// The scalar work of one system of GMRES: the Hessenberg matrix is rotated to a triangle as it grows.
#pragma once

#include "backend/wide.h"
#include "krylov/gmres.h"

typedef struct {
    cplx *triangle, *cosines, *sines, *right; // the triangle's columns are restart + 1 apart
} projection;

TEAM_INLINE projection projection_of(const gmres_job *job, int64_t system) {
    int lines = job->restart + 1;
    cplx *first = (cplx *)job->projected + system * projected_entries(job->restart);
    projection p = {first + 3 * lines, first, first + lines, first + 2 * lines};
    return p;
}

TEAM_INLINE bool is_above_tolerance(const gmres_state *state) {
    return state->estimate > state->tolerance && is_finite(state->estimate);
}

// From r^H r in `first`, to the coefficient that normalises r.
TEAM_INLINE void start_cycle(const gmres_job *job, int64_t system, gmres_state *state) {
    double norm = state->estimate = sqrt(wide_entry(&job->first, system, 0, 0).re);
    state->is_active = is_above_tolerance(state);
    state->length = 0;
    projection_of(job, system).right[0] = complex_constant(norm);
    set_wide_entry(&job->first, system, 0, 0, complex_constant(state->is_active ? 1 / norm : 0));
}

// `first` holds V^H w, and `second` [V w]^H w for the w that is left after one projection. Returns the norm of what a
// second projection leaves.
TEAM_INLINE double rotate_column(const gmres_job *job, int64_t system, projection p, cplx *column) {
    int j = job->column;
    double squared = wide_entry(&job->second, system, j + 1, 0).re;
    cplx upper = complex_constant(0);
    for (int i = 0; i <= j; i++) {
        cplx correction = wide_entry(&job->second, system, i, 0);
        cplx lower = add(wide_entry(&job->first, system, i, 0), correction);
        squared -= abs_squared(correction);
        if (i > 0) {
            column[i - 1] = add_product(multiply(conjugate(p.cosines[i - 1]), upper), p.sines[i - 1], lower);
            lower = subtract_product(multiply(p.cosines[i - 1], lower), p.sines[i - 1], upper);
        }
        upper = lower;
    }
    column[j] = upper;
    return squared < 0 ? 0 : sqrt(squared);
}

// Leaves in `second` the coefficients of the next basis vector in [V w].
TEAM_INLINE void extend_basis(const gmres_job *job, int64_t system, gmres_state *state) {
    int j = job->column;
    double inverse_norm = 0;
    if (state->is_active) {
        projection p = projection_of(job, system);
        cplx *column = p.triangle + j * (job->restart + 1);
        double norm = rotate_column(job, system, p, column), pivot = sqrt(abs_squared(column[j]) + norm * norm);
        state->iterations++;
        state->is_active = pivot != 0; // else the operator is singular on this space
        if (state->is_active) {
            p.cosines[j] = scale(column[j], 1 / pivot);
            p.sines[j] = complex_constant(norm / pivot);
            column[j] = complex_constant(pivot);
            p.right[j + 1] = scale(p.right[j], -norm / pivot);
            p.right[j] = multiply(conjugate(p.cosines[j]), p.right[j]);
            state->length = j + 1;
            state->estimate = modulus(p.right[j + 1]);
            state->is_active = is_above_tolerance(state);
        }
        inverse_norm = state->is_active ? 1 / norm : 0;
    }
    for (int i = 0; i <= j; i++)
        set_wide_entry(&job->second, system, i, 0, scale(wide_entry(&job->second, system, i, 0), -inverse_norm));
    set_wide_entry(&job->second, system, j + 1, 0, complex_constant(inverse_norm));
}

// Leaves in `first` the coefficients of the correction, for a basis of `column` vectors.
TEAM_INLINE void solve_projected(const gmres_job *job, int64_t system, const gmres_state *state) {
    projection p = projection_of(job, system);
    for (int j = job->column - 1; j >= 0; j--) {
        const cplx *column = p.triangle + j * (job->restart + 1);
        cplx y = j < state->length ? scale(p.right[j], 1 / column[j].re) : complex_constant(0);
        for (int i = 0; i < j && j < state->length; i++)
            p.right[i] = subtract_product(p.right[i], column[i], y);
        set_wide_entry(&job->first, system, j, 0, y);
    }
}

TEAM_INLINE void take_gmres_step(const gmres_job *job, int64_t system) {
    gmres_state *state = job->states + system;
    if (job->step == MEASURE_RIGHT_SIDE) {
        state->b_norm = sqrt(wide_entry(&job->first, system, 0, 0).re);
        double atol = times_power(complex_constant(job->atol), *index_at(&job->exponents, system, 0)).re;
        state->tolerance = real_max(job->rtol * state->b_norm, atol);
        state->iterations = 0;
    } else if (job->step == START_CYCLE) {
        start_cycle(job, system, state);
    } else if (job->step == EXTEND_BASIS) {
        extend_basis(job, system, state);
    } else {
        solve_projected(job, system, state);
    }
}
