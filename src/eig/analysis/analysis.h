// What can follow a decomposition, on the device that holds its outputs: condition numbers, and a reordered Schur form.
#pragma once

#include "eig/job.h"

BEGIN_C

typedef struct {
    pumice_status (*find_conditions)(pumice_context *ctx, const eig_job *job, pumice_matrix condition);
    pumice_status (*reorder)(pumice_context *ctx, const eig_job *job, pumice_selection select, pumice_matrix mask,
                             pumice_matrix count);
    size_t (*reorder_bytes)(const pumice_context *ctx, int n); // for each member
} eig_analysis;

extern const eig_analysis FOR_EACH_TYPE(eig_analysis);

END_C
