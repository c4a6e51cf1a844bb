// Cholesky's factorisation and the triangular inverse of one chunk, for routines that build on them. Operands are on
// one device and do not overlap; each member gets a status, and NaN if it failed. Nothing waits for the GPU. See also
// substitute() in blocked.h.
#pragma once

#include "backend/batch.h"

BEGIN_C

// a = L L^H from the lower half, or U^H U from the upper; the other half of the factor is zero. The factor is in BLAS
// layout. `minors` is none, or an int32 for each member: the order of the leading minor that failed, else 0.
pumice_status cholesky_of_chunk(pumice_context *ctx, pumice_matrix a, blas_half half, pumice_matrix factor,
                                pumice_matrix minors, status_sink statuses);

// Both are in BLAS layout, and the other half of the inverse is zero.
pumice_status tri_inv_of_chunk(pumice_context *ctx, pumice_matrix a, blas_half half, bool is_unit,
                               pumice_matrix inverse, status_sink statuses);

END_C
