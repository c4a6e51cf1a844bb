// The steps of review.h, for a team that has one member.
#pragma once

#include "backend/wide.h"
#include "factor/divide.h"
#include "factor/review.h"
#include "factor/small_job.h"

TEAM_INLINE double epsilon_of(pumice_type type) {
    return type == PUMICE_FLOAT32 || type == PUMICE_COMPLEX64 ? FLT_EPSILON : DBL_EPSILON;
}

TEAM_INLINE int exponent_at(const pumice_matrix *exponents, int64_t member, int i) {
    return exponents->data ? *index_at(exponents, member, i) : 0;
}

// Tells whether this is the member's first failure.
TEAM_INLINE bool note_failure(const review_job *job, int64_t member, bool has_failed, int32_t cause) {
    bool is_first = has_failed && job->statuses.codes[member] == PUMICE_OK;
    if (is_first)
        job->statuses.codes[member] = cause;
    return is_first;
}

TEAM_FUNCTION void find_failing_minor(team t, const review_job *job, int64_t member) {
    int n = (int)job->a.rows, remaining = 0;
    double least = sqrt(LEAST_DEFINITE_PIVOT * epsilon_of(job->a.type));
    for (int k = t.rank; k < n; k += t.size) {
        double given = times_power(wide_entry(&job->b, member, k, k), 2 * exponent_at(&job->exponents, member, k)).re;
        if (!(wide_entry(&job->a, member, k, k).re > least * sqrt(fabs(given))))
            remaining = MAX(remaining, n - k);
    }
    remaining = team_max_integer(t, remaining);
    if (t.rank > 0)
        return;
    bool is_cause = note_failure(job, member, remaining > 0, PUMICE_NOT_POSITIVE_DEFINITE);
    if (job->x.data)
        *index_at(&job->x, member, 0) = is_cause ? n + 1 - remaining : 0;
}

TEAM_FUNCTION void find_zero_pivot(team t, const review_job *job, int64_t member) {
    int n = (int)job->a.rows;
    bool has_grown = false, has_zero = false;
    for (int k = t.rank; k < n; k += t.size) {
        has_grown |= job->sizes && job->sizes[member * n + k].largest > (double)HARMLESS_GROWTH * n;
        has_zero |= abs1(wide_entry(&job->a, member, k, k)) == 0;
    }
    int verdict = team_max_integer(t, has_grown ? NEEDS_REPAIR : has_zero ? PUMICE_SINGULAR : PUMICE_OK);
    if (t.rank == 0)
        note_failure(job, member, verdict != PUMICE_OK, verdict);
}

TEAM_FUNCTION void fill_with_nan(team t, const pumice_matrix *a, int64_t member) {
    for (int64_t e = t.rank; a->data && e < a->rows * a->columns; e += t.size)
        set_wide_entry(a, member, e / a->columns, e % a->columns, complex_of(NAN, NAN));
}

TEAM_FUNCTION void publish(team t, const review_job *job, int64_t member) {
    if (job->statuses.codes[member] == PUMICE_OK)
        return;
    fill_with_nan(t, &job->a, member);
    fill_with_nan(t, &job->b, member);
    if (t.rank == 0 && job->statuses.any_failure)
        *job->statuses.any_failure = 1;
}

TEAM_FUNCTION void review_member(team t, const review_job *job, int64_t member) {
    switch (job->step) {
    case FIND_FAILING_MINOR:
        find_failing_minor(t, job, member);
        break;
    case FIND_ZERO_PIVOT:
        find_zero_pivot(t, job, member);
        break;
    case PUBLISH:
        publish(t, job, member);
        break;
    }
}
