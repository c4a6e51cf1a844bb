// What the ways to a QR factorisation share. Their job is a SMALL_QR of any size.
#pragma once

#include "backend/entries.h"
#include "factor/small_job.h"

BEGIN_C

// Column j is that of a matrix times 2^exponents[j].
typedef struct {
    pumice_matrix a, exponents;
} scaled_columns;

// Brings each column near 1, and back. A member that is not finite gets its status.
pumice_status copy_equilibrated(pumice_context *ctx, pumice_matrix a, scaled_columns to, int32_t *statuses);
pumice_status copy_unscaled(pumice_context *ctx, scaled_columns from, matrix_part part, pumice_matrix r,
                            int32_t *statuses);

bool suits_panels(const pumice_context *ctx, pumice_matrix a);
pumice_status qr_by_panels(pumice_context *ctx, const small_job *job);

END_C
