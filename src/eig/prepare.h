// From the caller's matrix to a finite, balanced one in the safe range.
#pragma once

#include "eig/balance.h"

// An eigenvector of a scaled matrix is accepted with a residual up to this times sqrt(n) eps ||A||_F, which is at most
// this times n eps ||A||_2.
#define RESIDUAL_ALLOWANCE 4

TEAM_FUNCTION void load_matrix(team t, const eig_job *job, members m, eig_work w, square a, bool permuted) {
    UNROLLED_IF_FIXED
    for (int j = t.rank; j < w.n; j += t.size) {
        integer column = permuted ? balance_at(t, w, j)->source : integer_of(j);
        UNROLLED_BY_4
        for (int i = 0; i < w.n; i++)
            *at(a, i, j) = load_scalar(&job->a, m, permuted ? balance_at(t, w, i)->source : integer_of(i), column);
    }
}

// The largest real or imaginary part, or infinity if some entry is not finite.
TEAM_FUNCTION real largest_entry(team t, square a, int n) {
    real largest = real_of(0);
    flag finite = flag_of(true);
    UNROLLED_IF_FIXED
    for (int j = t.rank; j < n; j += t.size) {
        for (int i = 0; i < n; i++) {
            largest = real_max(largest_part(*at(a, i, j)), largest);
            finite &= is_finite_scalar(*at(a, i, j));
        }
    }
    return team_max(t, choose(finite, largest, real_of(INFINITY)));
}

// A 2^exponent; a matrix that has failed becomes zero, which every later stage passes through at once.
TEAM_FUNCTION void scale_matrix(team t, square a, int n, integer exponent, integer status) {
    wide_power power = wide_power_of_two(exponent);
    for (int j = t.rank; j < n; j += t.size)
        for (int i = 0; i < n; i++)
            *at(a, i, j) = zero_unless(status == (int)PUMICE_OK, scale_widely(*at(a, i, j), power));
    team_sync(t);
}

// Keeps the unbalanced matrix, against which the eigenvectors of a scaled one are checked.
TEAM_FUNCTION void keep_original(team t, const eig_job *job, members m, eig_work w, eig_state *state) {
    load_matrix(t, job, m, w, w.original, false);
    scale_matrix(t, w.original, w.n, state->input_exponent, state->status);
    real sum = real_of(0);
    for (int j = 0; j < w.n; j++)
        for (int i = t.rank; i < w.n; i += t.size)
            sum += abs_squared(*at(w.original, i, j));
    word allowance = RESIDUAL_ALLOWANCE * EPSILON;
    state->tolerance_squared = allowance * allowance * (word)w.n * team_sum(t, sum);
}

// Balancing changes the norm, so the matrix is brought back to the working range.
TEAM_FUNCTION void restore_range(team t, square a, int n, eig_state *state) {
    real largest = largest_entry(t, a, n);
    integer further = integer_min(working_exponent(largest), working_exponent(real_of(0)) - state->exponent);
    scale_matrix(t, a, n, further, state->status);
    state->exponent += further;
    state->largest = real_part(scale_widely(from_real(largest), wide_power_of_two(further)));
}

TEAM_FUNCTION void balance(team t, const eig_job *job, members m, eig_work w, square a, eig_state *state) {
    balance_survey found = survey_balance(t, w, a, false);
    bool permuted = cohort_any(found.can_isolate);
    w = for_rare_path(job, w);
    if (permuted) {
        isolate_eigenvalues(t, w, a);
        order_by_key(t, w);
        load_matrix(t, job, m, w, a, true);
        scale_matrix(t, a, w.n, state->exponent, state->status);
        state->is_permuted = flag_of(true);
        found = survey_balance(t, w, a, true);
    }
    if (!may_scale(job) || w.is_repair || !cohort_any(found.is_unbalanced))
        return;
    if (!permuted)
        keep_order(t, w);
    if (t.rank < local_part(t).size) // one index after another, so a barrier among blocks would cost more than it gives
        state->is_scaled = even_out_norms(local_part(t), w, a, found.is_unbalanced);
    if (t.extent == MANY_BLOCKS)
        state->is_scaled = team_any(t, state->is_scaled);
    if (cohort_any(state->is_scaled)) {
        restore_range(t, a, w.n, state);
        keep_original(t, job, m, w, state);
    }
}

TEAM_FUNCTION eig_state prepare(team t, const eig_job *job, members m, eig_work w, square a) {
    load_matrix(t, job, m, w, a, false);
    real largest = largest_entry(t, a, w.n);
    eig_state state;
    state.status = choose_integer(is_finite(largest), integer_of(PUMICE_OK), integer_of(PUMICE_NOT_FINITE));
    state.input_exponent = state.exponent = working_exponent(largest);
    state.largest = real_part(scale_widely(from_real(largest), wide_power_of_two(state.exponent)));
    state.tolerance_squared = w.is_repair ? w.state->tolerance_squared : real_of(0);
    state.needs_repair = w.is_repair ? w.state->needs_repair : flag_of(false);
    state.is_permuted = state.is_scaled = flag_of(false);
    scale_matrix(t, a, w.n, state.exponent, state.status);
    if (job->balance != PUMICE_BALANCE_NONE)
        balance(t, job, m, w, a, &state);
    save_state(t, w, state);
    return state;
}

// Z = P Q, which undoes the permutation once and for all.
TEAM_FUNCTION void store_unpermuted(team t, eig_work w, const eig_state *state, square q) {
    bool permuted = any_lane(state->is_permuted);
    for (int i = t.rank; i < w.n; i += t.size) {
        integer place = permuted ? balance_at(t, w, i)->place : integer_of(i);
        for (int j = 0; j < w.n; j++)
            *at(w.z, i, j) = LANES > 1 && !permuted ? *at(q, i, j) : gather(at(q, 0, j), place, q.row_stride);
        *at(w.z, i, w.n) = constant(0);
    }
}
