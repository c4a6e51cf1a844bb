// The blocked algorithms of the GPU. Each cuts its range in two, so that most of the work is in a few deep products.
#include "backend/cuda/gpu.h"
#include "backend/scratch.h"
#include "factor/blocked.h"
#include "factor/kernels.h"
#include "factor/small_job.h"
#include "factor/substitution.h"

// The tiles take a whole triangle up to this many times the depth of an update.
#define TILED_DEPTHS 8

// A few leading columns, without pivoting: A11 = L11 U11, and U11^T L21^T = A21^T.
static pumice_status factor_unpivoted(pumice_context *ctx, const update_plan *plan, pumice_matrix a) {
    int64_t m = a.rows, n = a.columns;
    pumice_matrix top = rows_of(a, 0, n);
    triangle u = {top, UPPER_HALF, TRANSPOSED};
    TRY((is_complex_type(a.type) ? factor_diagonal_block_complex64 : factor_diagonal_block_float32)(ctx, top));
    return m == n ? PUMICE_OK : substitute_halves(ctx, plan, u, transpose(rows_of(a, n, m - n)), m);
}

bool suits_tiles(const pumice_context *ctx, pumice_matrix a) {
    return a.location != PUMICE_CPU && !is_empty(a) &&
           a.rows <= TILED_DEPTHS * MAX(tuned(ctx, FACTOR_DEPTH, a.type), 1);
}

static pumice_status factor_panel(pumice_context *ctx, pumice_matrix a) {
    return OF_TYPE(a.type, factor_in_tiles)(ctx, a, pumice_none(), a);
}

// The leading columns of what remains of the matrix. Products in a lesser precision outrun the tiles' own much sooner.
static pumice_status factor_definite_columns(pumice_context *ctx, const update_plan *plan, pumice_matrix a) {
    int64_t m = a.rows, n = a.columns, panel = NARROW_PANEL_BASES * plan->base;
    if (n <= panel)
        return factor_panel(ctx, a);
    int64_t split = split_point(plan, n, panel);
    pumice_matrix rest = block_of(a, split, split, m - split, n - split);
    TRY(factor_definite_columns(ctx, plan, block_of(a, 0, 0, m, split)));
    TRY(subtract_trapezoid(ctx, plan, block_of(a, split, 0, m - split, split), rest));
    return factor_definite_columns(ctx, plan, rest);
}

// cuBLAS is the faster at the updates of a large matrix, so panels are taken from that until the rest suits the tiles.
static pumice_status factor_in_panels(pumice_context *ctx, pumice_matrix a) {
    int64_t width = MAX(tuned(ctx, FACTOR_DEPTH, a.type), 1);
    while (!suits_tiles(ctx, a)) {
        int64_t rest = a.rows - width;
        pumice_matrix below = block_of(a, width, 0, rest, width);
        TRY(factor_panel(ctx, block_of(a, 0, 0, a.rows, width)));
        a = block_of(a, width, width, rest, rest);
        TRY(rank_k_update(ctx, -1, below, PLAIN, 1, a, LOWER_HALF));
    }
    return factor_panel(ctx, a);
}

pumice_status factor_definite_on_gpu(pumice_context *ctx, pumice_matrix a, pumice_precision precision) {
    if (is_empty(a))
        return PUMICE_OK;
    if (precision == PUMICE_PRECISION_FULL)
        return factor_in_panels(ctx, a);
    update_plan plan;
    TRY(plan_updates(ctx, a, precision, &plan));
    pumice_status status = factor_definite_columns(ctx, &plan, a);
    release_updates(ctx, a, &plan);
    return status;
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
        return factor_unpivoted(ctx, plan, block_of(a, first, first, a.rows - first, width));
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
