#include "backend/gemm.h"

#include <limits.h>

// The leading dimension if the members are column-major, else zero.
static int leading_dimension(pumice_matrix a) {
    int64_t least = MAX(a.rows, 1), leading = a.columns <= 1 || a.rows == 0 ? least : a.column_stride;
    bool is_contiguous = a.rows <= 1 || a.columns == 0 || a.row_stride == 1;
    return is_contiguous && leading >= least && leading <= INT_MAX ? (int)leading : 0;
}

bool is_blas_layout(pumice_matrix a) {
    return (leading_dimension(a) || leading_dimension(transpose(a))) && a.batch_stride >= 0;
}

pumice_status gemm(pumice_context *ctx, const double alpha[2], pumice_matrix a, pumice_matrix b, const double beta[2],
                   pumice_matrix c) {
    if (is_empty(c))
        return PUMICE_OK;
    gemm_call call = {.a = a, .b = b, .c = c, .alpha = alpha, .beta = beta};
    if (!leading_dimension(c)) { // c^T = b^T a^T
        call.a = transpose(b);
        call.b = transpose(a);
        call.c = transpose(c);
    }
    call.a_transposed = !leading_dimension(call.a);
    call.b_transposed = !leading_dimension(call.b);
    call.a_leading = leading_dimension(call.a_transposed ? transpose(call.a) : call.a);
    call.b_leading = leading_dimension(call.b_transposed ? transpose(call.b) : call.b);
    call.c_leading = leading_dimension(call.c);

    float single[2][2] = {{(float)alpha[0], (float)alpha[1]}, {(float)beta[0], (float)beta[1]}};
    if (pumice_complex_type(c.type) == PUMICE_COMPLEX64) {
        call.alpha = single[0];
        call.beta = single[1];
    }
    return backend_of(c.location)->gemm(ctx, &call);
}
