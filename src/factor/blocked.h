// Factorisations and substitution in place, for a batch in BLAS layout on either device. They neither check nor scale.
// The CPU calls LAPACK; the GPU recurses on halves down to our own kernels, with cuBLAS for the products.
#pragma once

#include "backend/gemm.h"

BEGIN_C

// The lower half becomes L. From a failing minor on, the diagonal is not positive. On the GPU a precision other than
// full wants a row-major matrix in single precision, with entries near 1, and spoils its upper half.
pumice_status factor_definite(pumice_context *ctx, pumice_matrix a, pumice_precision precision);

// P a = L U, for `a` in a layout that is_factor_layout() or take_factors() gives. The rows of `order` are exchanged
// with those of `a`, and `exchanges`, if set, counts that for each member. A zero pivot is passed over. The precision
// is as above; below full, the GPU does without pivoting if there is no `order`.
pumice_status factor_general(pumice_context *ctx, pumice_matrix a, pumice_matrix order, int32_t *exchanges,
                             pumice_precision precision);

// Each column-major member becomes R and the reflectors, or with `forms_q` the reflectors become Q, as in LAPACK.
pumice_status library_qr(pumice_context *ctx, pumice_matrix a, pumice_matrix tau, bool forms_q);

// b = t⁻¹ b, for the whole batch at once. A complex adjoint is laid out like b.
pumice_status substitute(pumice_context *ctx, triangle t, pumice_matrix b);

// For a preconditioner: diagonal blocks may be inverted, which is faster but not backward stable.
pumice_status substitute_roughly(pumice_context *ctx, triangle t, pumice_matrix b);

// The inverse of a lower triangle, with zeros above it.
pumice_status invert_lower(pumice_context *ctx, pumice_matrix l, bool is_unit, pumice_matrix inverse);

pumice_status factor_definite_on_cpu(pumice_context *ctx, pumice_matrix a);
pumice_status factor_general_on_cpu(pumice_context *ctx, pumice_matrix a, pumice_matrix order, int32_t *exchanges);
pumice_status lapack_qr(pumice_context *ctx, pumice_matrix a, pumice_matrix tau, bool forms_q);

pumice_status factor_definite_on_gpu(pumice_context *ctx, pumice_matrix a, pumice_precision precision);
pumice_status factor_general_on_gpu(pumice_context *ctx, pumice_matrix a, pumice_matrix order, int32_t *exchanges,
                                    pumice_precision precision);

END_C
