#include <limits.h>

#include "backend/batch.h"
#include "backend/gemm.h"

static pumice_status multiply_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                    status_sink statuses) {
    (void)statuses;
    const pumice_matmul_options *options = call->plan;
    return gemm(ctx, options->alpha, chunk[0], chunk[1], options->beta, chunk[2]);
}

pumice_status pumice_matmul(pumice_context *ctx, pumice_matrix a, pumice_matrix b, pumice_matrix c,
                            const pumice_matmul_options *options) {
    pumice_matmul_options given = options ? *options : (pumice_matmul_options){.alpha = {1}};
    TRY(check_floating(ctx, "a", a));
    TRY(check_shape(ctx, "b", b, a.type, a.columns, b.columns, a.batch));
    TRY(check_shape(ctx, "c", c, a.type, a.rows, b.columns, a.batch));
    if (!is_complex_type(a.type) && (given.alpha[1] != 0 || given.beta[1] != 0))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "alpha and beta must be real for real matrices");
    if (MAX(MAX(a.rows, a.columns), b.columns) > INT_MAX)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "BLAS takes at most %d rows and columns", INT_MAX);
    bool reads_c = given.beta[0] != 0 || given.beta[1] != 0;
    batch_call call = {.operands = {{"a", a, INPUT, !is_blas_layout(a)},
                                    {"b", b, INPUT, !is_blas_layout(b)},
                                    {"c", c, reads_c ? UPDATED : OUTPUT, !is_blas_layout(c)}},
                       .device = ctx->device,
                       .work_per_member = (double)a.rows * (double)a.columns * (double)b.columns / 10,
                       .plan = &given,
                       .run = multiply_chunk};
    return run_batch(ctx, &call);
}
