// How the solvers for small matrices begin and end.
#pragma once

#include "core/householder.h"
#include "eig/work.h"
#include "eigh/conventions.h"
#include "svd/job.h"

// With its largest entry near 2^exponent; a matrix that is not finite becomes zero.
TEAM_INLINE outcome load_scaled(team t, const svd_job *job, members m, square a, int rows, int columns, int exponent) {
    real largest = real_of(0);
    for (int j = t.rank; j < columns; j += t.size) {
        UNROLLED_BY_4
        for (int i = 0; i < rows; i++)
            largest =
                real_max(largest, magnitude_of(*at(a, i, j) = load_scalar(&job->a, m, integer_of(i), integer_of(j))));
    }
    largest = team_max(t, largest);
    outcome o = {choose_integer(is_finite(largest), integer_of(PUMICE_OK), integer_of(PUMICE_NOT_FINITE)),
                 exponent - exponent_of(largest), integer_of(0)};
    for (int j = t.rank; j < columns; j += t.size)
        for (int i = 0; i < rows; i++)
            *at(a, i, j) = zero_unless(is_finite(largest), scale_widely(*at(a, i, j), wide_power_of_two(o.exponent)));
    return o;
}

// Given the largest singular value. Returns 1, or NaN for a matrix that has failed.
TEAM_INLINE real report_outcome(team t, const svd_job *job, members m, outcome o, flag converged, real largest) {
    o.status = choose_integer(converged, o.status, integer_of(PUMICE_NO_CONVERGENCE));
    flag overflows = unless(is_finite(in_callers_units(largest, o)));
    o.status = choose_integer((o.status == (int)PUMICE_OK) & overflows, integer_of(PUMICE_OVERFLOW), o.status);
    for (int lane = 0; t.rank == 0 && lane < LANES && lane < m.count; lane++)
        report_status(job->statuses, m.first + lane, (int32_t)LANE(o.status, lane));
    return choose(o.status == (int)PUMICE_OK, real_of(1), real_of(NAN));
}

// Where the conjugates of the right vectors go, as columns.
TEAM_INLINE pumice_matrix vh_transposed(const svd_job *job) {
    pumice_matrix w = job->vh;
    w.row_stride = job->vh.column_stride;
    w.column_stride = job->vh.row_stride;
    return w;
}

// Column j of conj(V). Returns the factor for its partner in U.
TEAM_INLINE scalar anchor_in_place(team t, const pumice_matrix *right, int64_t member, int j) {
    eigenvector x = {(const scalar *)right->data + entry_index(right, member, 0, j), (offset)right->row_stride, false,
                     false, real_of(1)};
    members m = {member, 1};
    return conjugate(store_eigenvector(t, x, (int)right->rows, right, m, flag_of(true), integer_of(j)));
}
