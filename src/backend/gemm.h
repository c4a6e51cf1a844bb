// Matrix products on either back end.
#pragma once

#include "backend/backend.h"

BEGIN_C

// Whether BLAS can take the members as they are: one stride is 1 and the other spans a whole line.
bool is_blas_layout(pumice_matrix a);

// c = alpha a b + beta c, for operands of one type, on one device and in BLAS layout.
pumice_status gemm(pumice_context *ctx, const double alpha[2], pumice_matrix a, pumice_matrix b, const double beta[2],
                   pumice_matrix c);

// c = alpha form(a) form(b) + beta c, for column-major operands.
pumice_status multiply_blocks(pumice_context *ctx, double alpha, pumice_matrix a, blas_form a_form, pumice_matrix b,
                              blas_form b_form, double beta, pumice_matrix c);

END_C
