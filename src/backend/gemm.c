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

static pumice_status run_gemm(pumice_context *ctx, const double alpha[2], const double beta[2], gemm_call call) {
    if (is_empty(call.c))
        return PUMICE_OK;
    call.a_leading = leading_dimension(call.a_form == PLAIN ? call.a : transpose(call.a));
    call.b_leading = leading_dimension(call.b_form == PLAIN ? call.b : transpose(call.b));
    call.c_leading = leading_dimension(call.c);
    float single[2][2] = {{(float)alpha[0], (float)alpha[1]}, {(float)beta[0], (float)beta[1]}};
    bool is_single = pumice_complex_type(call.c.type) == PUMICE_COMPLEX64;
    call.alpha = is_single ? (const void *)single[0] : alpha;
    call.beta = is_single ? (const void *)single[1] : beta;
    return backend_of(call.c.location)->gemm(ctx, &call);
}

static blas_form stored_form(pumice_matrix a) { return leading_dimension(a) ? PLAIN : TRANSPOSED; }

pumice_status gemm(pumice_context *ctx, const double alpha[2], pumice_matrix a, pumice_matrix b, const double beta[2],
                   pumice_matrix c) {
    gemm_call call = {a, b, c};
    if (!leading_dimension(c)) // c^T = b^T a^T
        call = (gemm_call){transpose(b), transpose(a), transpose(c)};
    call.a_form = stored_form(call.a);
    call.b_form = stored_form(call.b);
    return run_gemm(ctx, alpha, beta, call);
}

pumice_status multiply_blocks(pumice_context *ctx, double alpha, pumice_matrix a, blas_form a_form, pumice_matrix b,
                              blas_form b_form, double beta, pumice_matrix c) {
    gemm_call call = {a_form == PLAIN ? a : transpose(a), b_form == PLAIN ? b : transpose(b), c, a_form, b_form};
    return run_gemm(ctx, (double[2]){alpha}, (double[2]){beta}, call);
}
