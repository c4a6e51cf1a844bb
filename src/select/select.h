// The k-th smallest of each row of a batch.
#pragma once

#include "backend/scratch.h"
#include "backend/visit.h"

BEGIN_C

typedef struct {
    pumice_matrix x, result; // n x 1 and 1 x 1, on the context's device
    int64_t rank;
    bool magnitude, approximate;
    int64_t samples;  // for a long row; else 0
    int64_t capacity; // for the keys between its splitters
} select_job;

typedef pumice_status selector(pumice_context *ctx, const select_job *job);
extern selector FOR_EACH_TYPE(select_on_cpu), FOR_EACH_TYPE(select_on_gpu);

// It fills in the samples and the capacity.
pumice_status run_selection(pumice_context *ctx, select_job job);

END_C
