// The blocked algorithms of the GPU. Each cuts its range in two, so that most of the work is in a few deep products.
#include "backend/cuda/gpu.h"
#include "backend/scratch.h"
#include "factor/blocked.h"
#include "factor/kernels.h"
#include "factor/small_job.h"
#include "factor/substitution.h"

// A few leading columns, without pivoting: A11 = L11 U11, and U11^T L21^T = A21^T. For a Hermitian A, U11 is L11^H.
static pumice_status factor_unpivoted(pumice_context *ctx, const update_plan *plan, pumice_matrix a,
                                      bool is_hermitian) {
    int64_t m = a.rows, n = a.columns;
    pumice_matrix top = rows_of(a, 0, n);
    triangle u = {is_hermitian ? transpose(top) : top, UPPER_HALF, is_hermitian ? ADJOINT : TRANSPOSED};
    TRY(OF_TYPE(a.type, factor_diagonal_block)(ctx, top, is_hermitian));
    return m == n ? PUMICE_OK : substitute_halves(ctx, plan, u, transpose(rows_of(a, n, m - n)), m);
}

// The leading columns of what remains of the matrix.
static pumice_status factor_definite_columns(pumice_context *ctx, const update_plan *plan, pumice_matrix a) {
    int64_t m = a.rows, n = a.columns;
    // With nothing under it and multiprocessors to spare, a block may be larger than a substitution takes.
    bool is_last = m == n && a.batch <= ctx->gpu->processors;
    if (n <= plan->base || (is_last && n <= MIN(tuned(ctx, FACTOR_BASE, a.type), DIAGONAL_ORDER)))
        return factor_unpivoted(ctx, plan, a, true);
    int64_t split = split_point(plan, n, plan->base);
    pumice_matrix rest = block_of(a, split, split, m - split, n - split);
    TRY(factor_definite_columns(ctx, plan, block_of(a, 0, 0, m, split)));
    TRY(subtract_trapezoid(ctx, plan, block_of(a, split, 0, m - split, split), rest));
    return factor_definite_columns(ctx, plan, rest);
}

// The next panel is updated and factored on an urgent stream, while the caller's stream updates the rest.
static pumice_status factor_definite_ahead(pumice_context *ctx, const update_plan *plan, pumice_matrix a, void *own,
                                           void *urgent) {
    int64_t n = a.rows, depth = split_point(plan, n, plan->base);
    TRY(order_streams(ctx, own, urgent));
    for (int64_t first = 0;; first += depth) {
        int64_t next = MIN(n, first + depth), rest = MIN(n, next + depth);
        ctx->stream = urgent;
        TRY(factor_definite_columns(ctx, plan, block_of(a, first, first, n - first, next - first)));
        if (next == n)
            return PUMICE_OK;
        TRY(order_streams(ctx, own, urgent));
        TRY(order_streams(ctx, urgent, own));
        TRY(subtract_trapezoid(ctx, plan, block_of(a, next, first, n - next, depth),
                               block_of(a, next, next, n - next, rest - next)));
        ctx->stream = own;
        if (rest < n)
            TRY(subtract_trapezoid(ctx, plan, block_of(a, rest, first, n - rest, depth),
                                   block_of(a, rest, rest, n - rest, n - rest)));
    }
}

// A batch fills the GPU by itself, and so do the products in a lesser precision. A capture cannot start a second
// cuBLAS handle.
pumice_status factor_definite_on_gpu(pumice_context *ctx, pumice_matrix a, pumice_precision precision) {
    update_plan plan;
    TRY(plan_updates(ctx, a, precision, &plan));
    if (precision != PUMICE_PRECISION_FULL || a.batch > 1 || a.rows <= 2 * MAX(plan.deepest, plan.base) ||
        !can_wait(ctx, a.location)) {
        pumice_status status = factor_definite_columns(ctx, &plan, a);
        release_updates(ctx, a, &plan);
        return status;
    }
    void *own = ctx->stream, *urgent;
    TRY(side_stream(ctx, 0, &urgent));
    pumice_status status = factor_definite_ahead(ctx, &plan, a, own, urgent);
    ctx->stream = own;
    pumice_status joined = order_streams(ctx, urgent, own);
    return status == PUMICE_OK ? joined : status;
}

// A22 -= L21 U12, where the columns from `first` have been factored up to `split`, and A22 reaches to `end`.
static pumice_status update_after(pumice_context *ctx, const update_plan *plan, pumice_matrix a, int64_t first,
                                  int64_t split, int64_t end) {
    int64_t below = a.rows - split;
    if (split == end)
        return PUMICE_OK;
    return subtract_blocks(ctx, plan, block_of(a, split, first, below, split - first), false,
                           block_of(a, first, split, split - first, end - split),
                           block_of(a, split, split, below, end - split));
}

// A panel is updated after every leaf. It may be wide if it stays in cache, which spares the launches of a recursion.
static pumice_status factor_columns(pumice_context *ctx, const update_plan *plan, lu_leaf *leaf, int64_t first,
                                    int64_t end) {
    pumice_matrix a = leaf->a;
    int64_t width = end - first, panel = leaf->order.data ? MAX(1, tuned(ctx, LU_PANEL, a.type)) : plan->base;
    if (!leaf->order.data && width <= panel)
        return factor_unpivoted(ctx, plan, block_of(a, first, first, a.rows - first, width), false);
    if (leaf->order.data &&
        (width <= panel || a.batch * (a.rows - first) * width <= tuned(ctx, LU_PANEL_ENTRIES, a.type))) {
        leaf->panel_end = (int)end;
        for (leaf->first = (int)first; leaf->first < end; leaf->first += leaf->width) {
            TRY(OF_TYPE(a.type, factor_leaf)(ctx, leaf));
            TRY(update_after(ctx, plan, a, leaf->first, leaf->first + leaf->width, end));
        }
        return PUMICE_OK;
    }
    int64_t left = split_point(plan, width, panel), split = first + left;
    TRY(factor_columns(ctx, plan, leaf, first, split));
    TRY(substitute_halves(ctx, plan, (triangle){block_of(a, first, first, left, left), LOWER_HALF, PLAIN, true},
                          block_of(a, first, split, left, end - split), end - split));
    TRY(update_after(ctx, plan, a, first, split, end));
    return factor_columns(ctx, plan, leaf, split, end);
}

pumice_status factor_general_on_gpu(pumice_context *ctx, pumice_matrix a, pumice_matrix order, int32_t *exchanges,
                                    pumice_precision precision) {
    update_plan plan;
    lu_leaf leaf = {a, order, .exchanges = exchanges, .stamp = 1};
    size_t mail_bytes = sizeof *leaf.mailbox * 2 * MAIL_WORDS(a.type) * ctx->gpu->processors;
    TRY(plan_updates(ctx, a, precision, &plan));
    pumice_status status =
        acquire_workspace(ctx, a.location, mail_bytes + a.batch * sizeof *leaf.moves, (void **)&leaf.mailbox);
    if (status == PUMICE_OK) {
        leaf.moves = (row_moves *)((char *)leaf.mailbox + mail_bytes);
        status = cuda_backend.clear(ctx, leaf.mailbox, mail_bytes);
    }
    if (status == PUMICE_OK)
        status = factor_columns(ctx, &plan, &leaf, 0, a.rows);
    release_workspace(ctx, a.location, leaf.mailbox);
    release_updates(ctx, a, &plan);
    return status;
}
