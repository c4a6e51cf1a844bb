// Short steps on each member, between the passes and products of the large solver, pinv and lstsq. They run where the
// data is, so the host need not wait.
#pragma once

#include "backend/batch.h"
#include "backend/entries.h"

BEGIN_C

typedef enum {
    CHOOSE_SCALE, // the status and the exponent, from the `sizes` of the rows of `a`
    COUNT_RANK,   // `x` gets the number of singular values `a` above `cutoff` times the first
    KEEP_RANGE,   // the rows of `x` from the rank on become zero
    DIVIDE_ROWS,  // and here those before it are divided by the singular values `a`
    SUM_SQUARES   // `x` gets the squared norms of the columns of `a`
} svd_step;

typedef struct {
    svd_step step;
    pumice_matrix a, x;
    int32_t *statuses, *exponents;
    const row_size *sizes;
    double cutoff;
} step_job;

pumice_status take_step(pumice_context *ctx, const step_job *job);
pumice_status take_step_on_gpu(pumice_context *ctx, const step_job *job);

END_C
