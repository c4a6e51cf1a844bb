// One chunk of a least-squares problem on the CPU, as LAPACK receives it.
#pragma once

#include "backend/batch.h"

// Results other than x may have no data.
typedef struct {
    pumice_matrix a, b, x, rank, s, residuals;
    status_sink statuses;
    int64_t call_batch;
    double cutoff;
} lstsq_job;

typedef pumice_status lstsq_solver(pumice_context *ctx, const lstsq_job *job);
extern lstsq_solver FOR_EACH_TYPE(lstsq_by_lapack);
