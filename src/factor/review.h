// Steps of O(n) work on each member, between the passes and factorisations of the blocked routines. They run where the
// data is, so the host need not wait. One that gives a status leaves an earlier failure as it is.
#pragma once

#include "backend/batch.h"
#include "backend/entries.h"

BEGIN_C

typedef enum {
    START_PIVOTS,  // `x` and `counts`; with a `variant`, the exponents balance the diagonal of `a`
    LIFT_DIAGONAL, // the `exponents` that bring those of its entries near 1 which are near underflow; clears the status
    SHUFFLE,       // a[j] = j `variant` mod n
    UNDO_ORDER,    // `x` gets the inverse of the order `a`, and beside it the `exponents` in that order
    JUDGE_DOMINANCE,    // of `a`, from the `sizes` of its rows, into `counts`
    FIND_FAILING_MINOR, // of the Cholesky factor `a` of `b`, scaled by `exponents`; `x` gets its order
    CONCLUDE_CHOLESKY,  // likewise; then it undoes the scaling, finds the cause of a failure, and publishes
    CONCLUDE_INVERSE,   // the last two for the inverse `a` of the lower half of `b`, with ones if there is a `variant`
    FIND_ZERO_PIVOT,    // on the diagonal of `a`, after growth in the `sizes` of U; NaN there has the status `variant`
    DETERMINANT,        // of the factors `a`, after `counts` and `variant` exchanges: sign `b` and logarithm `x`
    ESTIMATE_CONDITION, // step `variant` on the vector `a`, into `x`, from the `sizes` of the columns
    MULTIPLY_NORMS,   // or after its first step, from those and the `sizes` of the inverse's, which follow the batch's
    MEASURE_RESIDUAL, // `a` of the system with `b` and `x`, into `errors`: normwise, or with a `variant` row by row
    WRITE_REPORT,     // `x`, from the `errors` of the columns of `a`, and the `history`
    PUBLISH           // fill `a` and `b` of a failed member with NaN; with a `variant`, only bad input then fails
} review_step;

// Whether in every row one entry outweighs the rest, and where.
typedef enum { NOT_DOMINANT, DOMINANT, DIAGONALLY_DOMINANT } dominance;

typedef struct {
    review_step step;
    status_sink statuses;
    pumice_matrix a, b, x;
    pumice_matrix exponents, weights; // by which the rows and the columns were scaled
    const row_size *sizes;
    double *errors;
    int32_t *counts;
    int variant, history[PUMICE_REPORT_BACKWARD_ERROR];
} review_job;

INLINE int64_t review_teams(const review_job *job) {
    return job->a.batch * (job->step == MEASURE_RESIDUAL ? job->a.columns : 1);
}

pumice_status review(pumice_context *ctx, const review_job *job);
pumice_status review_on_gpu(pumice_context *ctx, const review_job *job);

END_C
