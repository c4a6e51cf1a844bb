// The steps of steps.h, for a team that has one member. Steps on columns are shared among several teams.
#pragma once

#include "backend/wide.h"
#include "svd/steps.h"

typedef struct {
    int64_t first, step;
} column_share;

TEAM_FUNCTION void choose_scale(team t, const step_job *job, int64_t member) {
    double largest = 0;
    for (int64_t i = t.rank; i < job->a.rows; i += t.size)
        largest = fmax(largest, job->sizes[member * job->a.rows + i].largest);
    largest = team_max(t, largest);
    if (t.rank == 0) {
        job->statuses[member] = is_finite(largest) ? PUMICE_OK : PUMICE_NOT_FINITE;
        job->exponents[member] = unit_exponent(largest);
    }
}

TEAM_FUNCTION int rank_by_cutoff(const step_job *job, int64_t member) {
    int rank = (int)job->a.rows;
    while (rank > 0 &&
           !(wide_entry(&job->a, member, rank - 1, 0).re > job->cutoff * wide_entry(&job->a, member, 0, 0).re))
        rank--;
    return rank;
}

TEAM_FUNCTION void truncate_rows(team t, const step_job *job, int64_t member, column_share share) {
    int rank = rank_by_cutoff(job, member);
    for (int64_t j = share.first; j < job->x.columns; j += share.step) {
        for (int i = t.rank; i < job->x.rows; i += t.size) {
            double divisor = job->step == DIVIDE_ROWS ? wide_entry(&job->a, member, i, 0).re : 1;
            cplx x = wide_entry(&job->x, member, i, j);
            set_wide_entry(&job->x, member, i, j, i < rank ? complex_of(x.re / divisor, x.im / divisor) : constant(0));
        }
    }
}

TEAM_FUNCTION void sum_squares(team t, const step_job *job, int64_t member, column_share share) {
    for (int64_t j = share.first; j < job->a.columns; j += share.step) {
        double sum = 0;
        for (int64_t i = t.rank; i < job->a.rows; i += t.size)
            sum += abs_squared(wide_entry(&job->a, member, i, j));
        sum = team_sum(t, sum);
        if (t.rank == 0)
            set_wide_entry(&job->x, member, j, 0, from_real(sum));
    }
}

TEAM_FUNCTION void step_member(team t, const step_job *job, int64_t member, column_share share) {
    switch (job->step) {
    case CHOOSE_SCALE:
        choose_scale(t, job, member);
        break;
    case COUNT_RANK:
        if (t.rank == 0)
            *index_at(&job->x, member, 0) = rank_by_cutoff(job, member);
        break;
    case KEEP_RANGE:
    case DIVIDE_ROWS:
        truncate_rows(t, job, member, share);
        break;
    case SUM_SQUARES:
        sum_squares(t, job, member, share);
        break;
    }
}
