// What the entry points of the factorisations share.
#pragma once

#include "backend/batch.h"

// Within the reach of BLAS's integers.
pumice_status check_order(pumice_context *ctx, const char *name, int64_t lines);
pumice_status check_precision(pumice_context *ctx, pumice_precision precision);
// For a matrix of the given type. Tells the precision that the triangles have on this device.
pumice_status check_factors(pumice_context *ctx, const pumice_factors *f, pumice_type type,
                            pumice_precision *precision);
// Of floating type, and square.
pumice_status check_square_operand(pumice_context *ctx, const char *name, pumice_matrix a);
// Every member starts without a failure.
pumice_status clear_statuses(pumice_context *ctx, pumice_matrix a, status_sink statuses);
// Fills in the rest of a call on the context's device, whose first operand is a and whose statuses live with `output`.
pumice_status run_factor_call(pumice_context *ctx, batch_call *call, pumice_matrix output, int32_t *info);
