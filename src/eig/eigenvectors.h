// Eigenvectors from the Schur form, one to a thread; a conjugate pair is computed once.
#pragma once

#include "eig/back_substitute.h"

// Two vectors for each thread.
typedef struct {
    vector x, y;
} vector_scratch;

INLINE size_t vector_scratch_size(team t, int n) { return 2 * (size_t)n * t.size; }

TEAM_FUNCTION vector_scratch vector_scratch_in(cplx *memory, team t, int n) {
    offset stride = slot(t, t.size);
    cplx *mine = memory + slot(t, t.rank);
    vector_scratch scratch = {{mine, stride}, {mine + n * stride, stride}};
    return scratch;
}

// One eigenvector and its place in the output.
typedef struct {
    int side;
    flag wanted, has_conjugate;
    integer column;
    cplx value;
} eigenpair;

// The eigenpair that starts in `row` of the side's view.
TEAM_INLINE eigenpair eigenpair_of(team t, const eig_job *job, eig_work w, int side, integer row, cplx value,
                                   flag wanted) {
    flag has_conjugate = opens_block(value);
    integer in_form = side == LEFT ? w.n - 1 - choose_integer(has_conjugate, row + 1, row) : row;
    eigenpair pair = {side, wanted, has_conjugate,
                      output_place(t, job, w, choose_integer(wanted, in_form, integer_of(0))), value};
    return pair;
}

TEAM_INLINE const pumice_matrix *output_of(const eig_job *job, int side) {
    return side == LEFT ? &job->left : &job->right;
}

TEAM_INLINE int last_side(const eig_job *job) { return job->left.data ? LEFT : RIGHT; }

TEAM_FUNCTION void store_eigenvector(team owners, const eig_job *job, members m, eigenpair pair, vector y, int n) {
    const pumice_matrix *output = output_of(job, pair.side);
    for (int i = owners.rank; i < n; i += owners.size) {
        cplx entry = *element(y, i);
        store_complex(output, m, pair.wanted, i, pair.column, entry);
        if (!IS_COMPLEX)
            store_complex(output, m, pair.wanted & pair.has_conjugate, i, pair.column + 1, complex_conjugate(entry));
    }
}

// y = Z x, from the first `count` entries of x, which a left vector leaves conjugated.
TEAM_FUNCTION void leave_schur_basis(const schur_view *view, int count, vector_scratch s) {
    if (view->side == LEFT)
        conjugate_vector(s.x, count);
    multiply_vector(view->z, view->n, count, s.x, s.y);
}

TEAM_FUNCTION void undo_scaling(team t, team owners, eig_work w, int side, vector y) {
    for (int i = owners.rank; i < w.n; i += owners.size) {
        real factor = w.scaling[slot(t, i)];
        *element(y, i) = complex_scale(*element(y, i), side == LEFT ? unit_scale(factor) : factor);
    }
}

TEAM_FUNCTION void finish_eigenvector(team t, team owners, const eig_job *job, members m, eig_work w, eigenpair pair,
                                      bool is_scaled, vector y) {
    if (is_scaled)
        undo_scaling(t, owners, w, pair.side, y);
    normalise_eigenvector(owners, y, w.n);
    store_eigenvector(owners, job, m, pair, y, w.n);
}

// Whether image = value y misses by more than the tolerance.
TEAM_FUNCTION flag misses(const eig_state *state, int n, cplx value, vector y, vector image) {
    real sum = real_of(0);
    for (int i = 0; i < n; i++)
        sum += complex_abs_squared(complex_add_product(*element(image, i), complex_negate(value), *element(y, i)));
    return unless(sum <= state->tolerance_squared);
}

// Checks the unit vector s.y against the unbalanced matrix; s.x is overwritten.
TEAM_FUNCTION flag is_poor(eig_work w, const eig_state *state, int side, cplx value, vector_scratch s) {
    if (side == LEFT)
        conjugate_vector(s.y, w.n);
    multiply_vector(side == LEFT ? transposed(w.original) : w.original, w.n, w.n, s.y, s.x);
    flag poor = misses(state, w.n, value, s.y, s.x);
    if (side == LEFT)
        conjugate_vector(s.y, w.n);
    return poor;
}

TEAM_FUNCTION cplx in_original_units(const eig_state *state, cplx value) {
    return complex_scale_widely(value, wide_power_of_two(state->input_exponent - state->exponent));
}

TEAM_FUNCTION void record_verdict(team t, eig_work w, eigenpair pair, cplx value, flag poor) {
    for (int lane = 0; lane < LANES; lane++) {
        if (!LANE(pair.wanted, lane))
            continue;
        verdict *v = verdict_on(t, w, pair.side, (int)LANE(pair.column, lane));
        LANE(v->value.re, lane) = LANE(value.re, lane);
        LANE(v->value.im, lane) = LANE(value.im, lane);
        LANE(v->poor, lane) = LANE(poor, lane);
        LANE(v->has_conjugate, lane) = LANE(pair.has_conjugate, lane);
    }
}

TEAM_FUNCTION void clear_verdicts(team t, eig_work w) {
    verdict good = {complex_constant(0), flag_of(false), flag_of(false)};
    for (int j = t.rank; j < w.n; j += t.size)
        *verdict_on(t, w, RIGHT, j) = *verdict_on(t, w, LEFT, j) = good;
    team_sync(t);
}

// Finds the `place`-th eigenvalue from the bottom, counting pairs once, and returns its row or -1. The long
// substitutions thus come first, and a last round that does not fill the team is a short one.
TEAM_FUNCTION integer find_eigenvalue(const schur_view *view, int place, cplx *value) {
    // A complex matrix has no pairs, so only one row need be looked at.
    int skipped = IS_COMPLEX ? place : 0, top = IS_COMPLEX ? MAX(view->n - 1 - place, 0) : 0;
    integer row = integer_of(-1), seen = integer_of(skipped);
    *value = complex_constant(0);
    for (int i = view->n - 1 - skipped; i >= top; i--) {
        cplx candidate = diagonal_at(view, i).value;
        flag counts = unless(closes_block(candidate)), found = counts & (seen == place);
        row = choose_integer(found, integer_of(i), row);
        *value = complex_choose(found, candidate, *value);
        seen = choose_integer(counts, seen + 1, seen);
    }
    return row;
}

// Stores one side's eigenvectors of the `wanted` matrices, and tells whether any of this thread's was poor.
TEAM_FUNCTION flag solve_side(team t, const eig_job *job, members m, eig_work w, const eig_state *state, int side,
                              flag wanted, vector_scratch s) {
    schur_view view = view_from(t, w, side);
    bool is_checked = cohort_any(state->is_scaled);
    flag any_poor = flag_of(false);
    NOT_UNROLLED
    for (int place = t.rank;; place += t.size) {
        cplx found;
        integer row = find_eigenvalue(&view, place, &found);
        eigenpair pair = eigenpair_of(t, job, w, side, row, found, wanted & (row >= 0));
        integer last_row = choose_integer(pair.has_conjugate, row + 1, row);
        int last = cohort_max(choose_integer(pair.wanted, last_row, integer_of(-1)));
        if (last < 0)
            return any_poor;
        if (!any_lane(pair.wanted))
            continue;

        last = FIXED_ORDER ? w.n - 1 : last;
        for (int i = 0; i <= last; i++)
            *element(s.x, i) = complex_constant(0);
        back_substitute(&view, own_shift(pair.value), row, 0, last, last, s.x);
        leave_schur_basis(&view, last + 1, s);
        finish_eigenvector(t, lone_thread(), job, m, w, pair, is_checked, s.y);
        if (is_checked) {
            cplx value = in_original_units(state, pair.value);
            flag poor = pair.wanted & state->is_scaled & is_poor(for_rare_path(job, w), state, side, value, s);
            record_verdict(t, w, pair, value, poor);
            any_poor |= poor;
        }
    }
}

// Stores the eigenvectors of the `wanted` matrices, and tells which of those have a poor one.
TEAM_FUNCTION flag solve_eigenvectors(team t, const eig_job *job, members m, eig_work w, const eig_state *state,
                                      flag wanted, vector_scratch s) {
    flag any_poor = flag_of(false);
    if (cohort_any(state->is_scaled))
        clear_verdicts(t, w);
    wanted &= state->status == (int)PUMICE_OK;
    NOT_UNROLLED
    for (int side = RIGHT; side <= last_side(job); side++)
        any_poor |= solve_side(t, job, m, w, state, side, wanted, s);
    return team_any(t, any_poor);
}
