// A chunk of linear systems, and the ways to solve it.
#pragma once

#include "factor/factors.h"
#include "factor/small_job.h"

// a x = b, or conj(a) x = b. Without b, x is the inverse.
typedef struct {
    pumice_matrix a, b, x, report;
    status_sink statuses;
    bool is_definite, conjugates;
    blas_half half; // that gives a definite a
} linear_system;

// What a report says besides the backward error.
typedef struct {
    pumice_precision precision;
    int iterations;
    bool fell_back;
} solve_history;

linear_system members_of_system(linear_system s, int64_t first, int64_t count);

// With factors in the system's own precision, and no check of the answer. `is_transposed`: they are those of a^T.
pumice_status solve_with(pumice_context *ctx, const linear_system *s, const factors *f, bool is_transposed);

// Refines from factors in a lesser precision until the backward error is that of the system's own, classically and then
// by GMRES. A member that does not get there within `most_iterations` has no convergence; the
// host gets a copy of the statuses. `sizes` are those of a's scaled rows, or NULL.
typedef struct {
    const factors *f;
    bool is_transposed;
    const row_size *sizes;
    int most_iterations;
    solve_history *history;
    int32_t *outcomes;
} refinement;

pumice_status refine(pumice_context *ctx, const linear_system *s, const refinement *how);
// Of an x that is already there.
pumice_status write_report(pumice_context *ctx, const linear_system *s, solve_history history);

// Elimination that grew is done again with the columns shuffled, and failing that by reflections in one team.
// `again` redoes one member in the first way; `job` is the whole chunk's, for the second.
typedef pumice_status member_retry(pumice_context *ctx, const void *argument, int64_t member);
pumice_status repair_growth(pumice_context *ctx, small_job job, member_retry *again, const void *argument);
