#include "eigh/reflectors.h"
#include "backend/cpu/variants.h"

#include "backend/gemm.h"
#include "backend/scratch.h"

// Wider blocks make fewer and faster products, but dearer factors: 64 reflectors of 512, 128 of 2048.
#define WIDTH_SQUARED_PER_REFLECTOR 8

static const reflector_kernels *kernels_for(pumice_type type) { return OF_TYPE(type, reflector_kernels); }

int most_panel_rows(const pumice_context *ctx) {
    return MIN(resident_blocks(ctx), MAX_PANEL_BLOCKS) * PANEL_BLOCK_ROWS;
}
size_t panel_mail_bytes(pumice_type type, int64_t rows_at_first) {
    return kernels_for(type)->mail_bytes(rows_at_first);
}
pumice_status factor_panel(pumice_context *ctx, panel_qr qr) {
    return kernels_for(qr.panel.type)->factor_panel(ctx, &qr);
}

// The panel goes first, on the caller's stream, so that its blocks find the multiprocessors free.
pumice_status factor_panel_beside(pumice_context *ctx, panel_qr qr, bool overlaps, other_work *work,
                                  const void *argument) {
    void *own = ctx->stream, *side = own;
    if (overlaps) {
        TRY(side_stream(ctx, 1, &side));
        TRY(order_streams(ctx, own, side));
    }
    TRY(factor_panel(ctx, qr));
    ctx->stream = side;
    pumice_status status = work(ctx, argument);
    ctx->stream = own;
    TRY(overlaps ? order_streams(ctx, side, own) : PUMICE_OK);
    return status;
}

static int block_width(const pumice_context *ctx, pumice_type type, int count) {
    int width = (int)MAX(1, MIN(tuned(ctx, EIGH_GPU_REFLECTOR_MIN_BLOCK, type), MAX_REFLECTOR_BLOCK));
    while (2 * width <= MAX_REFLECTOR_BLOCK && width * width < WIDTH_SQUARED_PER_REFLECTOR * count)
        width *= 2;
    return width;
}

int reflector_columns(const pumice_context *ctx, pumice_type type, int count) {
    return (int)round_up(count, block_width(ctx, type, count));
}

static pumice_matrix take_matrices(arena *memory, pumice_matrix like, int64_t rows, int64_t columns, int64_t batch) {
    pumice_matrix a = pumice_column_major(NULL, like.type, rows, columns, batch);
    a.data = arena_take(memory, total_bytes(a), 1, 0);
    a.location = like.location;
    return a;
}

typedef struct {
    pumice_matrix grams, factors; // V^H V and T of each block, where its product is I - V T V^H
    pumice_matrix weights, scaled;
} block_work;

static block_work take_block_work(arena *memory, int count, pumice_matrix x, int width) {
    int64_t blocks = divide_up(count, width) * x.batch;
    return (block_work){take_matrices(memory, x, width, width, blocks), take_matrices(memory, x, width, width, blocks),
                        take_matrices(memory, x, x.rows, width, x.batch),
                        take_matrices(memory, x, x.rows, width, x.batch)};
}

size_t reflector_bytes(const pumice_context *ctx, pumice_type type, int count, int64_t vectors) {
    arena measure = {NULL, 0};
    take_block_work(&measure, count, pumice_column_major(NULL, type, vectors, 1, 1), block_width(ctx, type, count));
    return measure.used;
}

// Block `number` of each member, among `count` that lie in a row for each.
static pumice_matrix every_nth(pumice_matrix a, int64_t number, int64_t count) {
    pumice_matrix chosen = pumice_members(a, number, 1);
    chosen.batch = a.batch / count;
    chosen.batch_stride = a.batch_stride * count;
    return chosen;
}

static pumice_status form_grams(pumice_context *ctx, reflector_set q, int width, int blocks, pumice_matrix grams) {
    pumice_matrix all = block_of(q.v, 0, 0, q.v.rows, width);
    if (q.v.batch == 1 || q.v.batch_stride == (int64_t)blocks * width * q.v.column_stride) {
        all.batch *= blocks;
        all.batch_stride = width * q.v.column_stride;
        return multiply_blocks(ctx, 1, all, ADJOINT, all, PLAIN, 0, grams);
    }
    for (int b = 0; b < blocks; b++) {
        pumice_matrix v = block_of(q.v, b * width, b * width, q.v.rows - b * width, width);
        TRY(multiply_blocks(ctx, 1, v, ADJOINT, v, PLAIN, 0, every_nth(grams, b, blocks)));
    }
    return PUMICE_OK;
}

static pumice_status apply_blocks(pumice_context *ctx, reflector_set q, pumice_matrix x, int width, block_work w) {
    int blocks = (int)divide_up(q.count, width);
    q.v.columns = blocks * width;
    TRY(kernels_for(x.type)->expose(ctx, &q));
    TRY(form_grams(ctx, q, width, blocks, w.grams));
    TRY(kernels_for(x.type)->form_factors(ctx, w.grams, w.factors.data));
    for (int b = blocks - 1; b >= 0; b--) {
        int64_t top = b * width + q.shift / PANEL_WIDTH * PANEL_WIDTH; // a shift of 1 would spoil the alignment
        pumice_matrix v = block_of(q.v, top, b * width, q.v.rows - top, width),
                      part = block_of(x, 0, top, x.rows, v.rows);
        TRY(multiply_blocks(ctx, 1, part, PLAIN, v, PLAIN, 0, w.weights));
        TRY(multiply_blocks(ctx, 1, w.weights, PLAIN, every_nth(w.factors, b, blocks), ADJOINT, 0, w.scaled));
        TRY(multiply_blocks(ctx, -1, w.scaled, PLAIN, v, ADJOINT, 1, part));
    }
    return PUMICE_OK;
}

pumice_status apply_reflectors(pumice_context *ctx, reflector_set q, pumice_matrix x) {
    if (q.count <= 0 || is_empty(x))
        return PUMICE_OK;
    int width = block_width(ctx, x.type, q.count);
    CARVE(w, ctx, ctx->device, take_block_work, q.count, x, width);
    return apply_blocks(ctx, q, x, width, w);
}

// x = x0 + C V^H, so the blocks need only find their columns of C, from those of the later ones and V^H V.
typedef struct {
    pumice_matrix grams; // of each block with itself and the later ones
    pumice_matrix factors, weights, c;
} top_work;

static top_work take_top_work(arena *memory, pumice_matrix x, int width, int blocks) {
    return (top_work){take_matrices(memory, x, blocks * width, width, blocks * x.batch),
                      take_matrices(memory, x, width, width, blocks * x.batch),
                      take_matrices(memory, x, x.rows, blocks * width, x.batch),
                      take_matrices(memory, x, x.rows, blocks * width, x.batch)};
}

static pumice_status find_coefficients(pumice_context *ctx, reflector_set q, int width, int blocks, top_work w) {
    for (int b = 0; b < blocks; b++) {
        pumice_matrix v = block_of(q.v, b * width, b * width, q.v.rows - b * width, (blocks - b) * width);
        TRY(multiply_blocks(ctx, 1, v, ADJOINT, block_of(v, 0, 0, v.rows, width), PLAIN, 0,
                            block_of(every_nth(w.grams, b, blocks), 0, 0, v.columns, width)));
    }
    TRY(kernels_for(w.c.type)->form_factors(ctx, block_of(w.grams, 0, 0, width, width), w.factors.data));
    for (int b = blocks - 1, later = 0; b >= 0; b--, later += width) {
        pumice_matrix weights = block_of(w.weights, 0, b * width, w.c.rows, width);
        if (later > 0)
            TRY(multiply_blocks(ctx, 1, block_of(w.c, 0, (b + 1) * width, w.c.rows, later), PLAIN,
                                block_of(every_nth(w.grams, b, blocks), width, 0, later, width), PLAIN, 1, weights));
        TRY(multiply_blocks(ctx, -1, weights, PLAIN, every_nth(w.factors, b, blocks), ADJOINT, 0,
                            block_of(w.c, 0, b * width, w.c.rows, width)));
    }
    return PUMICE_OK;
}

static pumice_status apply_to_top(pumice_context *ctx, reflector_set q, pumice_matrix x, int width, top_work w) {
    int64_t n = q.count, below = q.v.rows - n;
    q.v.columns = w.c.columns;
    pumice_matrix x_top = block_of(x, 0, 0, x.rows, n), v_top = block_of(q.v, 0, 0, n, q.v.columns);
    TRY(kernels_for(x.type)->expose(ctx, &q));
    TRY(multiply_blocks(ctx, 1, x_top, PLAIN, v_top, PLAIN, 0, w.weights));
    TRY(find_coefficients(ctx, q, width, (int)q.v.columns / width, w));
    TRY(multiply_blocks(ctx, 1, w.c, PLAIN, v_top, ADJOINT, 1, x_top));
    return multiply_blocks(ctx, 1, w.c, PLAIN, block_of(q.v, n, 0, below, q.v.columns), ADJOINT, 0,
                           block_of(x, 0, n, x.rows, below));
}

pumice_status apply_reflectors_to_top(pumice_context *ctx, reflector_set q, pumice_matrix x) {
    int width = block_width(ctx, x.type, q.count), blocks = (int)divide_up(q.count, width);
    CARVE(w, ctx, ctx->device, take_top_work, x, width, blocks);
    return apply_to_top(ctx, q, x, width, w);
}
