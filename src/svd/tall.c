// Tall matrices on the GPU are cut down to the triangle of their QR factorisation.
#include "backend/gemm.h"
#include "svd/on_gpu.h"

// Columns start on a multiple of this many entries, as the fastest matrix products need.
#define COLUMN_ALIGNMENT 4

// Rows beyond the reach of one panel are cut into equal slabs, which are factored as a batch.
static int64_t slabs_of(const pumice_context *ctx, int64_t rows) { return divide_up(rows, most_panel_rows(ctx)); }

int64_t padded_rows(const pumice_context *ctx, int64_t rows) {
    return (int64_t)round_up(rows, COLUMN_ALIGNMENT * slabs_of(ctx, rows));
}

int64_t padded_columns(const pumice_context *ctx, pumice_type type, int64_t columns) {
    return (int64_t)round_up(reflector_columns(ctx, type, (int)columns), PANEL_WIDTH);
}

pumice_matrix take_padded(const pumice_context *ctx, arena *memory, pumice_matrix like, int64_t rows, int64_t columns) {
    return take_columns(memory, like, like.type, padded_rows(ctx, rows), padded_columns(ctx, like.type, columns));
}

pumice_status clear_all(pumice_context *ctx, pumice_matrix a) {
    return cuda_backend.clear(ctx, a.data, a.batch * a.batch_stride * pumice_type_size(a.type));
}

pumice_status copy_part(pumice_context *ctx, pumice_matrix from, matrix_part part, pumice_matrix to) {
    return is_empty(to) ? PUMICE_OK : map_entries(ctx, &(entry_source){from, part, UPPER_HALF}, to, false);
}

typedef struct {
    pumice_matrix v, z, weights;
    void *mail;
} qr_work;

static qr_work take_qr_work(arena *memory, pumice_matrix a) {
    qr_work w = {take_columns(memory, a, a.type, (int64_t)round_up(a.rows, COLUMN_ALIGNMENT), PANEL_WIDTH)};
    w.z = take_columns(memory, a, a.type, w.v.rows, PANEL_WIDTH);
    w.weights = take_columns(memory, a, a.type, PANEL_WIDTH, a.columns);
    w.mail = arena_take(memory, a.batch, panel_mail_bytes(a.type, a.rows), 0);
    return w;
}

static pumice_status factor_panels(pumice_context *ctx, pumice_matrix a, qr_work w) {
    TRY(cuda_backend.clear(ctx, w.mail, a.batch * panel_mail_bytes(a.type, a.rows)));
    for (int64_t k = 0; k < a.columns; k += PANEL_WIDTH) {
        int64_t rows = a.rows - k, later = a.columns - k - PANEL_WIDTH;
        panel_qr qr = {block_of(a, k, k, rows, PANEL_WIDTH), block_of(w.v, 0, 0, rows, PANEL_WIDTH),
                       block_of(w.z, 0, 0, rows, PANEL_WIDTH), .mail = w.mail, (int)a.rows};
        TRY(factor_panel(ctx, qr));
        if (later <= 0)
            break;
        pumice_matrix rest = block_of(a, k, k + PANEL_WIDTH, rows, later),
                      weights = block_of(w.weights, 0, 0, PANEL_WIDTH, later);
        TRY(multiply_blocks(ctx, 1, qr.v, ADJOINT, rest, PLAIN, 0, weights));
        TRY(multiply_blocks(ctx, -1, qr.z, PLAIN, weights, PLAIN, 1, rest));
    }
    return PUMICE_OK;
}

pumice_status factor_qr(pumice_context *ctx, pumice_matrix a) {
    arena memory = {NULL, 0};
    take_qr_work(&memory, a);
    TRY(open_arena(ctx, ctx->device, &memory));
    pumice_status status = factor_panels(ctx, a, take_qr_work(&memory, a));
    release_workspace(ctx, ctx->device, memory.base);
    return status;
}

// Each member's rows, or the columns of its x, as `count` members. With more than one there is a single member.
static pumice_matrix as_slabs(pumice_matrix a, int64_t count, int64_t height, int64_t spacing) {
    a.rows = height;
    a.batch *= count;
    a.batch_stride = count > 1 ? spacing * a.row_stride : a.batch_stride;
    return a;
}

// The problem of the slabs' triangles, stacked.
static scaled_svd take_stack(const pumice_context *ctx, arena *memory, scaled_svd p, int64_t slabs) {
    int64_t n = p.a.columns;
    pumice_matrix a = take_padded(ctx, memory, p.a, slabs * n, n);
    if (p.x.data)
        p.x = block_of(take_columns(memory, a, a.type, n, a.rows), 0, 0, n, slabs * n);
    p.a = block_of(a, 0, 0, slabs * n, n);
    return p;
}

static pumice_status solve_tall(pumice_context *ctx, const scaled_svd *p, int64_t slabs, scaled_svd stack) {
    int64_t n = p->a.columns, height = slabs > 1 ? p->a.column_stride / slabs : p->a.rows;
    pumice_matrix factors = as_slabs(p->a, slabs, height, height);
    TRY(factor_qr(ctx, factors));
    TRY(clear_all(ctx, stack.a));
    TRY(copy_part(ctx, block_of(factors, 0, 0, n, n), ONE_HALF, as_slabs(stack.a, slabs, n, n)));
    TRY(scaled_svd_on_gpu(ctx, &stack));
    if (!p->x.data)
        return PUMICE_OK;
    pumice_matrix u = as_slabs(transpose(p->x), slabs, height, height);
    TRY(copy_part(ctx, u, IDENTITY_MATRIX, u));
    TRY(copy_part(ctx, as_slabs(transpose(stack.x), slabs, n, n), WHOLE_MATRIX, block_of(u, 0, 0, n, n)));
    return apply_reflectors(ctx, (reflector_set){factors, (int)n, 0}, transpose(u));
}

static scaled_svd member_of(scaled_svd p, int64_t member) {
    return (scaled_svd){pumice_members(p.a, member, 1),
                        pumice_members(p.x, member, 1),
                        pumice_members(p.s, member, 1),
                        pumice_members(p.y, member, 1),
                        p.codes + member,
                        p.earlier + member,
                        1};
}

pumice_status scaled_svd_on_gpu(pumice_context *ctx, const scaled_svd *p) {
    int64_t m = p->a.rows, n = p->a.columns, slabs = slabs_of(ctx, m);
    if (slabs > 1 && (3 * n > most_panel_rows(ctx) || p->x.rows > n))
        return fail(
            ctx, PUMICE_NOT_SUPPORTED,
            "with a side over %d, this GPU gives only the thin decomposition, of a matrix whose other side is under "
            "a third of that",
            most_panel_rows(ctx));
    if (m == n)
        return solve_square(ctx, p);
    if (slabs > 1 && p->a.batch > 1) {
        for (int64_t member = 0; member < p->a.batch; member++) {
            scaled_svd one = member_of(*p, member);
            TRY(scaled_svd_on_gpu(ctx, &one));
        }
        return PUMICE_OK;
    }
    arena memory = {NULL, 0};
    take_stack(ctx, &memory, *p, slabs);
    TRY(open_arena(ctx, ctx->device, &memory));
    pumice_status status = solve_tall(ctx, p, slabs, take_stack(ctx, &memory, *p, slabs));
    release_workspace(ctx, ctx->device, memory.base);
    return status;
}
