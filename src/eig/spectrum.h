// Reading the eigenvalues off the Schur form, and handing values, Schur factors and statuses to the caller.
#pragma once

#include "eig/work.h"

TEAM_FUNCTION diagonal_entry read_diagonal_entry(eig_work w, int i) {
    diagonal_entry entry = {to_complex(*at(w.t, i, i)), real_of(1), real_of(0)};
#if !IS_COMPLEX
    int above = MAX(i - 1, 0), below = MIN(i + 1, w.n - 1);
    flag is_upper = flag_of(below > i) & (*at(w.t, below, i) != 0);
    flag in_block = is_upper | (flag_of(above < i) & (*at(w.t, i, above) != 0));
    real b = choose(is_upper, *at(w.t, i, below), *at(w.t, above, i));
    real c = real_abs(choose(is_upper, *at(w.t, below, i), *at(w.t, i, above)));
    real root_b = real_sqrt(real_abs(b)), root_c = real_sqrt(c), product = real_abs(b) * c;
    real imaginary = choose(product >= NEGLIGIBLE_SQUARED, real_sqrt(product), root_b * root_c);
    real unit = 1 / real_sqrt(choose(in_block, real_abs(b) + c, real_of(1)));
    entry.value.im = choose(in_block, choose(is_upper, imaginary, -imaginary), real_of(0));
    entry.cosine = choose(in_block, root_b * unit, real_of(1));
    entry.sine = choose(in_block, with_sign(root_c * unit, b), real_of(0));
#endif
    return entry;
}

TEAM_FUNCTION void read_spectrum(team t, eig_work w) {
    for (int i = t.rank; i < w.n; i += t.size)
        w.diagonal[slot(t, i)] = read_diagonal_entry(w, i);
    team_sync(t);
}

// Descending and stable, which keeps a conjugate pair together.
TEAM_FUNCTION void rank_by_keys(team t, eig_work w) {
    NOT_UNROLLED
    for (int i = t.rank; i < w.n; i += t.size) {
        real key = w.keys[slot(t, i)];
        integer place = integer_of(0);
        for (int j = 0; j < w.n; j++)
            place = choose_integer(j < i ? w.keys[slot(t, j)] >= key : w.keys[slot(t, j)] > key, place + 1, place);
        w.places[slot(t, i)] = place;
    }
    team_sync(t);
}

TEAM_FUNCTION void rank_eigenvalues(team t, eig_work w, pumice_sort sort) {
    NOT_UNROLLED
    for (int i = t.rank; i < w.n; i += t.size) {
        cplx value = w.diagonal[slot(t, i)].value;
        w.keys[slot(t, i)] = sort == PUMICE_SORT_REAL ? value.re : complex_modulus(value);
    }
    team_sync(t);
    rank_by_keys(t, w);
}

// These two tell whether what this thread stored was representable.
TEAM_FUNCTION flag store_values(team t, const eig_job *job, members m, eig_work w, wide_power back, flag wanted) {
    pumice_matrix as_row = job->values; // each matrix has its own column index
    as_row.column_stride = as_row.row_stride;
    flag finite = flag_of(true);
    for (int i = t.rank; i < w.n; i += t.size) {
        cplx value = complex_scale_widely(w.diagonal[slot(t, i)].value, back);
        finite &= is_finite(value.re) & is_finite(value.im);
        store_complex(&as_row, m, wanted, 0, output_place(t, job, w, integer_of(i)), value);
    }
    return finite;
}

TEAM_FUNCTION flag store_schur_factors(team t, const eig_job *job, members m, eig_work w, wide_power back,
                                       flag wanted) {
    flag finite = flag_of(true);
    for (int i = 0; i < w.n; i++) {
        for (int j = t.rank; j < w.n; j += t.size) {
            scalar entry = j >= i - 1 ? scale_widely(*at(w.t, i, j), back) : constant(0);
            finite &= is_finite_scalar(entry);
            store_scalar(&job->schur_form, m, wanted, i, j, entry);
            if (job->schur_vectors.data)
                store_scalar(&job->schur_vectors, m, wanted, i, j, *at(w.z, i, j));
        }
    }
    return finite;
}

TEAM_FUNCTION void store_status(const eig_job *job, members m, flag wanted, integer status) {
    for (int lane = 0; lane < m.count; lane++)
        if (LANE(wanted, lane))
            report_status(job->statuses, m.first + lane, (int32_t)LANE(status, lane));
}

// Stores the statuses; all the outputs of a matrix that failed become NaN.
TEAM_FUNCTION void publish_failures(team t, const eig_job *job, members m, integer status, flag wanted) {
    flag failed = wanted & (status != (int)PUMICE_OK);
    if (cohort_any(failed)) {
        team_sync(t);
        store_nan(t, &job->values, m, failed);
        store_nan(t, &job->right, m, failed);
        store_nan(t, &job->left, m, failed);
        store_nan(t, &job->schur_form, m, failed);
        store_nan(t, &job->schur_vectors, m, failed);
    }
    if (t.rank == 0)
        store_status(job, m, wanted, status);
}

// Stores everything but the eigenvectors of the `wanted` matrices.
TEAM_FUNCTION void publish(team t, const eig_job *job, members m, eig_work w, eig_state *state, flag wanted) {
    wide_power back = wide_power_of_two(-state->exponent);
    flag sound = wanted & (state->status == (int)PUMICE_OK), finite = flag_of(true);
    if (job->values.data)
        finite &= store_values(t, job, m, w, back, sound);
    if (job->schur_form.data)
        finite &= store_schur_factors(t, job, m, for_rare_path(job, w), back, sound);
    state->status = choose_integer(team_any(t, sound & unless(finite)), integer_of(PUMICE_OVERFLOW), state->status);

    publish_failures(t, job, m, state->status, wanted);
}

// What follows the iteration. The repair pass publishes later, and only what it replaces.
TEAM_FUNCTION void conclude_iteration(team t, const eig_job *job, members m, eig_work w, eig_state state,
                                      flag converged) {
    state.status = choose_integer(converged, state.status, integer_of(PUMICE_NO_CONVERGENCE));
    read_spectrum(t, w);
    if (job->sort != PUMICE_SORT_NONE)
        rank_eigenvalues(t, for_rare_path(job, w), job->sort);
    if (!w.is_repair)
        publish(t, job, m, w, &state, flag_of(true));
    save_state(t, w, state);
}
