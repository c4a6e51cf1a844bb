// Steps of O(n) work on each member, between the passes and factorisations of the blocked routines. They run where the
// data is, so the host need not wait. One that gives a status leaves an earlier failure as it is.
#pragma once

#include "backend/batch.h"
#include "backend/entries.h"

BEGIN_C

typedef enum {
    FIND_FAILING_MINOR, // of the Cholesky factor `a` of `b`, scaled by `exponents`; `x` gets its order
    FIND_ZERO_PIVOT,    // on the diagonal of `a`; with the `sizes` of U's rows, first look for growth
    PUBLISH             // fill `a` and `b` of each failed member with NaN, and report its status
} review_step;

typedef struct {
    review_step step;
    status_sink statuses;
    pumice_matrix a, b, x, exponents;
    const row_size *sizes;
} review_job;

pumice_status review(pumice_context *ctx, const review_job *job);
pumice_status review_on_gpu(pumice_context *ctx, const review_job *job);

END_C
