// The first of two stages: A = Q B Q^H, with B of half bandwidth PANEL_WIDTH. All but the panels' QR is matrix
// products, and the next panel is factored on a side stream while the rest of the update runs.
#pragma once

#include "backend/gemm.h"
#include "eigh/hermitian_update.h"
#include "eigh/reflectors.h"

// A panel's V, Z, W and Z again lie side by side, so that [Z W] and [W Z] are both views. Panels take turns with two
// such.
enum { V_PART, Z_PART, W_PART, Z_AGAIN, PANEL_PARTS };

typedef struct {
    pumice_matrix a, parts, small;
    void *mail;
} band_work;

// For the panel whose first row is `top`.
static pumice_matrix panel_parts(const band_work &w, int top, int part, int count = 1) {
    return block_of(w.parts, 0, (top / PANEL_WIDTH % 2 * PANEL_PARTS + part) * PANEL_WIDTH, w.a.rows - top,
                    count * PANEL_WIDTH);
}

static panel_qr band_panel(const band_work &w, int top) {
    return {block_of(w.a, top, top - PANEL_WIDTH, w.a.rows - top, PANEL_WIDTH),
            panel_parts(w, top, V_PART),
            panel_parts(w, top, Z_PART),
            panel_parts(w, top, Z_AGAIN),
            w.mail,
            (int)w.a.rows};
}

// With Q^H = I - Z V^H and W = A V - Z (V^H A V) / 2, Q^H A Q = A - [Z W] [W Z]^H.
static pumice_status form_w(pumice_context *ctx, const band_work &work, int top) {
    pumice_matrix v = panel_parts(work, top, V_PART), w = panel_parts(work, top, W_PART);
    TRY(multiply_blocks(ctx, 1, block_of(work.a, top, top, v.rows, v.rows), PLAIN, v, PLAIN, 0, w));
    TRY(multiply_blocks(ctx, 1, v, ADJOINT, w, PLAIN, 0, work.small));
    return multiply_blocks(ctx, -0.5, panel_parts(work, top, Z_PART), PLAIN, work.small, PLAIN, 1, w);
}

// Some columns of the trailing matrix from its diagonal entry `first` on.
static hermitian_update trailing_update(const band_work &w, int top, int first, int64_t columns) {
    int64_t rows = w.a.rows - top - first;
    return {block_of(w.a, top + first, top + first, rows, columns),
            block_of(panel_parts(w, top, Z_PART, 2), first, 0, rows, 2 * PANEL_WIDTH),
            block_of(panel_parts(w, top, W_PART, 2), first, 0, columns, 2 * PANEL_WIDTH)};
}

static pumice_status run_update(pumice_context *ctx, const void *argument) {
    const hermitian_update &u = *(const hermitian_update *)argument;
    return u.c.columns == u.c.rows ? subtract_hermitian_product(ctx, u)
                                   : multiply_blocks(ctx, -1, u.x, PLAIN, u.y, ADJOINT, 1, u.c);
}

static pumice_status update_and_factor_next(pumice_context *ctx, const band_work &w, int top) {
    int64_t rest = w.a.rows - top - PANEL_WIDTH;
    hermitian_update u = trailing_update(w, top, 0, MIN(PANEL_WIDTH, rest + PANEL_WIDTH));
    TRY(run_update(ctx, &u));
    if (rest <= 0)
        return PUMICE_OK;
    u = trailing_update(w, top, PANEL_WIDTH, rest);
    return factor_panel_beside(ctx, band_panel(w, top + PANEL_WIDTH),
                               rest >= tuned(ctx, EIGH_GPU_LOOK_AHEAD_MIN_N, SCALAR_TYPE), run_update, &u);
}

// From both triangles of `a`, which gets the lower half of B, and under it reflectors with a shift of PANEL_WIDTH.
static pumice_status reduce_to_band(pumice_context *ctx, pumice_matrix a) {
    band_work w = {a, columns_on_card(ctx, NULL, a.column_stride, 2 * PANEL_PARTS * PANEL_WIDTH, a.batch),
                   columns_on_card(ctx, NULL, PANEL_WIDTH, PANEL_WIDTH, a.batch)};
    size_t mail_bytes = a.batch * panel_mail_bytes(a.type, a.rows);
    return with_workspace(ctx, total_bytes(w.parts) + total_bytes(w.small) + mail_bytes, [&](void *memory) {
        w.parts.data = memory;
        w.small.data = (char *)w.parts.data + total_bytes(w.parts);
        w.mail = (char *)w.small.data + total_bytes(w.small);
        TRY(cuda_backend.clear(ctx, w.mail, mail_bytes));
        TRY(factor_panel(ctx, band_panel(w, PANEL_WIDTH)));
        for (int top = PANEL_WIDTH; top < a.rows; top += PANEL_WIDTH) {
            TRY(form_w(ctx, w, top));
            TRY(update_and_factor_next(ctx, w, top));
        }
        return PUMICE_OK;
    });
}
