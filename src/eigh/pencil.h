// Hermitian-definite pencils, as standard problems.
#pragma once

#include "eigh/job.h"

BEGIN_C

typedef struct {
    eigh_job job;
    pumice_matrix b; // read like job.a
    pumice_pencil kind;
    bool b_is_cholesky;
    pumice_matrix minors;
} pencil_job;

// Beyond the solver's.
size_t pencil_bytes_per_member(const pumice_context *ctx, const eigh_job *job);
pumice_status solve_pencil(pumice_context *ctx, const pencil_job *pencil, const eigh_solver *solver);

END_C
