// What the entry points of the factorisations share.
#pragma once

#include "backend/batch.h"

// Of floating type, square, and within the reach of BLAS's integers.
pumice_status check_square_operand(pumice_context *ctx, const char *name, pumice_matrix a);
// Every member starts without a failure.
pumice_status clear_statuses(pumice_context *ctx, pumice_matrix a, status_sink statuses);
// Fills in the rest of a call on the context's device, whose first operand is a and whose statuses live with `output`.
pumice_status run_factor_call(pumice_context *ctx, batch_call *call, pumice_matrix output, int32_t *info);
