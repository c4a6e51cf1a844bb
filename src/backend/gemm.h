// Matrix products on either back end.
#pragma once

#include "backend/backend.h"

BEGIN_C

// Whether BLAS can take the members as they are: one stride is 1 and the other spans a whole line.
bool is_blas_layout(pumice_matrix a);

// c = alpha a b + beta c, for operands of one type, on one device and in BLAS layout.
pumice_status gemm(pumice_context *ctx, const double alpha[2], pumice_matrix a, pumice_matrix b, const double beta[2],
                   pumice_matrix c);

END_C
