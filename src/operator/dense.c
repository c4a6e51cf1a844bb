// Dense products between sweeps. On the CPU each of the sweeps' threads takes a slab of the rows: the BLAS's own
// threads share a narrow product badly, and then spin on the cores that the next sweep needs.
#include "backend/gemm.h"
#include "operator/operator.h"

#define LEAST_SLAB_ROWS 16

static int64_t count_slabs(pumice_matrix x, int64_t least_rows) {
    int64_t threads = x.location == PUMICE_CPU ? pumice_get_threads() : 1;
    return x.rows >= threads * MAX(least_rows, LEAST_SLAB_ROWS) ? threads : 1;
}

static pumice_matrix slabs_of(pumice_matrix x, int64_t count) {
    x.rows /= count, x.batch = count, x.batch_stride = x.rows * x.row_stride;
    return x;
}

static pumice_matrix after_slabs(pumice_matrix x, int64_t count) {
    return block_of(x, x.rows - x.rows % count, 0, x.rows % count, x.columns);
}

static pumice_status multiply_whole(pumice_context *ctx, double alpha, pumice_matrix a, bool adjoint, pumice_matrix x,
                                    double beta, pumice_matrix y) {
    if (adjoint && is_complex_type(a.type)) // y^T = x^T (a^T)^H
        return multiply_blocks(ctx, alpha, transpose(x), PLAIN, transpose(a), ADJOINT, beta, transpose(y));
    return gemm(ctx, (double[2]){alpha}, adjoint ? transpose(a) : a, x, (double[2]){beta}, y);
}

pumice_status multiply_dense(pumice_context *ctx, double alpha, pumice_matrix a, bool adjoint, pumice_matrix x,
                             double beta, pumice_matrix y) {
    int64_t count = count_slabs(y, 0);
    if (count == 1)
        return multiply_whole(ctx, alpha, a, adjoint, x, beta, y);
    pumice_matrix like_y = adjoint ? transpose(a) : a, slabs = slabs_of(like_y, count),
                  rest = after_slabs(like_y, count);
    TRY(multiply_whole(ctx, alpha, adjoint ? transpose(rest) : rest, adjoint, x, beta, after_slabs(y, count)));
    x.batch = count, x.batch_stride = 0;
    return multiply_whole(ctx, alpha, adjoint ? transpose(slabs) : slabs, adjoint, x, beta, slabs_of(y, count));
}

pumice_status inner_products(workbench *bench, pumice_matrix x, pumice_matrix y, pumice_matrix c) {
    pumice_context *ctx = bench->ctx;
    SCRATCH(memory, ctx);
    int64_t count = count_slabs(x, x.columns);
    pumice_matrix parts = c;
    if (count > 1)
        TRY(take_block(&memory, c.type, c.location, count * c.rows, c.columns, &parts));
    parts = slabs_of(parts, count);
    TRY(multiply_whole(ctx, 1, slabs_of(x, count), true, slabs_of(y, count), 0, parts));
    for (int64_t k = 0; k < count && count > 1; k++)
        TRY(update(bench, (sweep){.y = c, pumice_members(parts, k, 1), .of_other = fixed(1), fixed(k > 0)}));
    if (x.rows % count > 0)
        TRY(multiply_whole(ctx, 1, after_slabs(x, count), true, after_slabs(y, count), 1, c));
    return reduce_block(bench, c, PUMICE_REDUCE_SUM);
}
