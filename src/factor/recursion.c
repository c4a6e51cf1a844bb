// The blocked algorithms of the GPU. Each cuts its range in two, so that most of the work is in a few deep products.
#include "factor/blocked.h"
#include "factor/kernels.h"
#include "factor/small_job.h"
#include "factor/update.h"

static pumice_matrix rows_of(pumice_matrix a, int64_t first, int64_t count) {
    return block_of(a, first, 0, count, a.columns);
}

static triangle diagonal_block(triangle t, int64_t first, int64_t order) {
    t.a = block_of(t.a, first, first, order, order);
    return t;
}

// Row i of b is zero from column i + `reach` on.
static pumice_status substitute_halves(pumice_context *ctx, const update_plan *plan, triangle t, pumice_matrix b,
                                       int64_t reach) {
    int64_t n = b.rows;
    b.columns = MIN(b.columns, n - 1 + reach);
    if (n <= plan->base)
        return FUNCTION_OF_TYPE(substitution_kernel, b.type, substitute_in_block)(ctx, t, b);
    bool is_forward = (t.half == LOWER_HALF) == (t.form == PLAIN);
    int64_t early = split_point(plan, n, plan->base), late = n - early;
    int64_t early_row = is_forward ? 0 : late, late_row = is_forward ? early : 0;
    pumice_matrix coupling = block_of(t.form == PLAIN ? t.a : transpose(t.a), late_row, early_row, late, early);
    pumice_matrix reached = block_of(b, 0, 0, n, MIN(b.columns, early - 1 + reach));
    TRY(substitute_halves(ctx, plan, diagonal_block(t, early_row, early), rows_of(b, early_row, early), reach));
    TRY(subtract_blocks(ctx, plan, coupling, t.form == ADJOINT, rows_of(reached, early_row, early),
                        rows_of(reached, late_row, late)));
    return substitute_halves(ctx, plan, diagonal_block(t, late_row, late), rows_of(b, late_row, late), reach + early);
}

pumice_status substitute_on_gpu(pumice_context *ctx, triangle t, pumice_matrix b, bool is_triangular) {
    update_plan plan;
    TRY(plan_updates(ctx, t.a, PUMICE_PRECISION_FULL, &plan));
    return substitute_halves(ctx, &plan, t, b, is_triangular ? 1 : b.columns);
}

// The leading columns of what remains of the matrix: A11 = L11 L11^H, and conj(L11) L21^T = A21^T.
static pumice_status factor_definite_columns(pumice_context *ctx, const update_plan *plan, pumice_matrix a) {
    int64_t m = a.rows, n = a.columns;
    if (n <= plan->base) {
        pumice_matrix top = rows_of(a, 0, n);
        TRY(FUNCTION_OF_TYPE(cholesky_kernel, a.type, factor_diagonal_block)(ctx, top));
        return m == n ? PUMICE_OK
                      : substitute_halves(ctx, plan, (triangle){transpose(top), UPPER_HALF, ADJOINT},
                                          transpose(rows_of(a, n, m - n)), m);
    }
    int64_t split = split_point(plan, n, plan->base);
    pumice_matrix rest = block_of(a, split, split, m - split, n - split);
    TRY(factor_definite_columns(ctx, plan, block_of(a, 0, 0, m, split)));
    TRY(subtract_trapezoid(ctx, plan, block_of(a, split, 0, m - split, split), rest));
    return factor_definite_columns(ctx, plan, rest);
}

pumice_status factor_definite_on_gpu(pumice_context *ctx, pumice_matrix a, pumice_precision precision) {
    update_plan plan;
    TRY(plan_updates(ctx, a, precision, &plan));
    pumice_status status = factor_definite_columns(ctx, &plan, a);
    release_updates(ctx, a, &plan);
    return status;
}
