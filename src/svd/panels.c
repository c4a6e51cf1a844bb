// The factorisations that eliminate a panel at a time, and leave the rest to matrix products.
#include "backend/gemm.h"
#include "svd/on_gpu.h"

typedef struct {
    pumice_matrix v, z, weights;
    void *mail;
} panel_work;

static panel_work take_panel_work(arena *memory, pumice_matrix a, bool is_two_sided) {
    panel_work w = {take_columns(memory, a, a.type, (int64_t)round_up(a.rows, COLUMN_ALIGNMENT), PANEL_WIDTH)};
    w.z = take_columns(memory, a, a.type, w.v.rows, PANEL_WIDTH);
    w.weights = take_columns(memory, a, a.type, PANEL_WIDTH, is_two_sided ? a.rows : a.columns);
    w.mail = arena_take(memory, a.batch, panel_mail_bytes(a.type, w.v.rows), 0);
    return w;
}

// Of the part of `a` from (top, left) on. Either layout will do.
static pumice_status eliminate_panel(pumice_context *ctx, pumice_matrix a, int64_t top, int64_t left, panel_work w) {
    int64_t rows = a.rows - top, later = a.columns - left - PANEL_WIDTH;
    panel_qr qr = {block_of(a, top, left, rows, PANEL_WIDTH), block_of(w.v, 0, 0, rows, PANEL_WIDTH),
                   block_of(w.z, 0, 0, rows, PANEL_WIDTH), .mail = w.mail, (int)w.v.rows};
    TRY(factor_panel(ctx, qr));
    if (later <= 0)
        return PUMICE_OK;
    pumice_matrix rest = block_of(a, top, left + PANEL_WIDTH, rows, later),
                  weights = block_of(w.weights, 0, 0, PANEL_WIDTH, later);
    TRY(multiply_blocks(ctx, 1, qr.v, ADJOINT, rest, PLAIN, 0, weights));
    return multiply_blocks(ctx, -1, qr.z, PLAIN, weights, PLAIN, 1, rest);
}

static pumice_status eliminate_in(pumice_context *ctx, pumice_matrix a, bool is_two_sided, panel_work w) {
    TRY(cuda_backend.clear(ctx, w.mail, a.batch * panel_mail_bytes(a.type, w.v.rows)));
    for (int64_t k = 0; k < a.columns; k += PANEL_WIDTH) {
        TRY(eliminate_panel(ctx, a, k, k, w));
        if (is_two_sided && k + PANEL_WIDTH < a.columns)
            TRY(eliminate_panel(ctx, transpose(a), k + PANEL_WIDTH, k, w));
    }
    return PUMICE_OK;
}

static pumice_status eliminate_panels(pumice_context *ctx, pumice_matrix a, bool is_two_sided) {
    arena memory = {NULL, 0};
    take_panel_work(&memory, a, is_two_sided);
    TRY(open_arena(ctx, ctx->device, &memory));
    pumice_status status = eliminate_in(ctx, a, is_two_sided, take_panel_work(&memory, a, is_two_sided));
    release_workspace(ctx, ctx->device, memory.base);
    return status;
}

pumice_status factor_qr(pumice_context *ctx, pumice_matrix a) { return eliminate_panels(ctx, a, false); }
pumice_status reduce_to_upper_band(pumice_context *ctx, pumice_matrix a) { return eliminate_panels(ctx, a, true); }
