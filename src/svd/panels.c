// The factorisations that eliminate a panel at a time, and leave the rest to matrix products.
#include "backend/gemm.h"
#include "svd/on_gpu.h"

// An update must be this many times longer than in eigh to pay for the extra product.
#define LOOK_AHEAD_SQUARES 6

// Panels take turns with two of v and z.
typedef struct {
    pumice_matrix v, z, weights;
    void *mail;
    bool is_two_sided;
} panel_work;

static panel_work take_panel_work(arena *memory, pumice_matrix a, bool is_two_sided) {
    panel_work w = {take_columns(memory, a, a.type, (int64_t)round_up(a.rows, COLUMN_ALIGNMENT), 2 * PANEL_WIDTH)};
    w.z = take_columns(memory, a, a.type, w.v.rows, w.v.columns);
    w.weights = take_columns(memory, a, a.type, PANEL_WIDTH, is_two_sided ? a.rows : a.columns);
    w.mail = arena_take(memory, a.batch, panel_mail_bytes(a.type, w.v.rows), 0);
    w.is_two_sided = is_two_sided;
    return w;
}

// The first columns of `a`, in either layout.
static panel_qr first_panel(const panel_work *w, pumice_matrix a, int turn) {
    int64_t left = turn % 2 * PANEL_WIDTH;
    return (panel_qr){block_of(a, 0, 0, a.rows, PANEL_WIDTH), block_of(w->v, 0, left, a.rows, PANEL_WIDTH),
                      block_of(w->z, 0, left, a.rows, PANEL_WIDTH), .mail = w->mail, (int)w->v.rows};
}

static pumice_matrix columns_from(pumice_matrix a, int64_t first) {
    return block_of(a, 0, first, a.rows, a.columns - first);
}

static pumice_status subtract_product(pumice_context *ctx, const void *argument) {
    const pumice_matrix *m = argument;
    return multiply_blocks(ctx, -1, m[0], PLAIN, m[1], PLAIN, 1, m[2]);
}

// c -= x y, and then the next panel, which lies in the first columns of c. Those go ahead of a long update, if the
// panel leaves it some multiprocessors.
static pumice_status update_and_factor(pumice_context *ctx, pumice_matrix x, pumice_matrix y, pumice_matrix c,
                                       panel_qr next) {
    int64_t least = tuned(ctx, EIGH_GPU_LOOK_AHEAD_MIN_N, c.type),
            blocks = c.batch * divide_up(c.rows, PANEL_BLOCK_ROWS);
    bool overlaps = c.batch * c.rows * c.columns >= LOOK_AHEAD_SQUARES * least * least &&
                    4 * blocks <= 3 * (int64_t)ctx->gpu->processors;
    int64_t ahead = overlaps ? MIN(PANEL_WIDTH, c.columns) : c.columns;
    TRY(subtract_product(ctx,
                         (pumice_matrix[]){x, block_of(y, 0, 0, y.rows, ahead), block_of(c, 0, 0, c.rows, ahead)}));
    return factor_panel_beside(ctx, next, overlaps, subtract_product,
                               (pumice_matrix[]){x, columns_from(y, ahead), columns_from(c, ahead)});
}

// With two sides, what is left of the matrix is transposed after each panel.
static pumice_status eliminate_in(pumice_context *ctx, pumice_matrix a, panel_work w) {
    TRY(cuda_backend.clear(ctx, w.mail, a.batch * panel_mail_bytes(a.type, w.v.rows)));
    TRY(factor_panel(ctx, first_panel(&w, a, 0)));
    for (int turn = 0; a.columns > PANEL_WIDTH; turn++) {
        panel_qr qr = first_panel(&w, a, turn);
        pumice_matrix rest = columns_from(a, PANEL_WIDTH),
                      weights = block_of(w.weights, 0, 0, PANEL_WIDTH, rest.columns);
        TRY(multiply_blocks(ctx, 1, qr.v, ADJOINT, rest, PLAIN, 0, weights));
        a = w.is_two_sided ? transpose(rest) : transpose(columns_from(transpose(rest), PANEL_WIDTH));
        panel_qr next = first_panel(&w, a, turn + 1);
        TRY(w.is_two_sided ? update_and_factor(ctx, transpose(weights), transpose(qr.z), a, next)
                           : update_and_factor(ctx, qr.z, weights, rest, next));
    }
    return PUMICE_OK;
}

static pumice_status eliminate_panels(pumice_context *ctx, pumice_matrix a, bool is_two_sided) {
    CARVE(w, ctx, ctx->device, take_panel_work, a, is_two_sided);
    return eliminate_in(ctx, a, w);
}

pumice_status factor_qr(pumice_context *ctx, pumice_matrix a) { return eliminate_panels(ctx, a, false); }
pumice_status reduce_to_upper_band(pumice_context *ctx, pumice_matrix a) { return eliminate_panels(ctx, a, true); }
