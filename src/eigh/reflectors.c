#include "eigh/reflectors.h"

#include "backend/gemm.h"
#include "core/arena.h"

// Wider blocks make fewer and faster products, but dearer factors: 64 reflectors of 512, 128 of 2048.
#define WIDTH_SQUARED_PER_REFLECTOR 8

static const reflector_kernels *kernels_for(pumice_type type) {
    return ((const reflector_kernels *[]){FOR_EACH_TYPE(&reflector_kernels)})[type];
}

int resident_blocks(const pumice_context *ctx) {
    int64_t forced = tuned(ctx, GPU_RESIDENT_BLOCKS, PUMICE_FLOAT64);
    return forced ? (int)forced : ctx->gpu->processors;
}

int most_panel_rows(const pumice_context *ctx) {
    return MIN(resident_blocks(ctx), MAX_PANEL_BLOCKS) * PANEL_BLOCK_ROWS;
}
size_t panel_mail_bytes(pumice_type type, int64_t rows_at_first) {
    return kernels_for(type)->mail_bytes(rows_at_first);
}
pumice_status factor_panel(pumice_context *ctx, panel_qr qr) {
    return kernels_for(qr.panel.type)->factor_panel(ctx, &qr);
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

static size_t take_block_work(void *base, reflector_set q, pumice_matrix x, int width, block_work *w) {
    arena memory = {base, 0};
    int64_t blocks = divide_up(q.count, width) * x.batch;
    w->grams = take_matrices(&memory, x, width, width, blocks);
    w->factors = take_matrices(&memory, x, width, width, blocks);
    w->weights = take_matrices(&memory, x, x.rows, width, x.batch);
    w->scaled = take_matrices(&memory, x, x.rows, width, x.batch);
    return memory.used;
}

size_t reflector_bytes(const pumice_context *ctx, pumice_type type, int count, int64_t vectors) {
    return take_block_work(NULL, (reflector_set){.count = count}, pumice_column_major(NULL, type, vectors, 1, 1),
                           block_width(ctx, type, count), &(block_work){0});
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
    block_work w;
    void *memory;
    TRY(acquire_workspace(ctx, ctx->device, take_block_work(NULL, q, x, width, &w), &memory));
    take_block_work(memory, q, x, width, &w);
    pumice_status status = apply_blocks(ctx, q, x, width, w);
    release_workspace(ctx, ctx->device, memory);
    return status;
}
