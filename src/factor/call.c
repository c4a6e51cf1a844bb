#include "factor/call.h"

#include <inttypes.h>

#include "factor/factors.h"

// Twice this still fits an int.
#define MAX_ORDER (1 << 29)
// Of the matrices that each thread has in one piece, which is whole cohorts of any width.
#define PIECE_BYTES (256 << 10)
#define MOST_LANES 16

pumice_status check_square_operand(pumice_context *ctx, const char *name, pumice_matrix a) {
    TRY(check_floating(ctx, name, a));
    TRY(check_view(ctx, name, a, false));
    if (a.rows != a.columns)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s must be square, not %" PRId64 " x %" PRId64, name, a.rows, a.columns);
    return check_order(ctx, name, a.rows);
}

pumice_status check_order(pumice_context *ctx, const char *name, int64_t lines) {
    if (lines <= MAX_ORDER)
        return PUMICE_OK;
    return fail(ctx, PUMICE_NOT_SUPPORTED, "%s has %" PRId64 " rows or columns; at most %d are supported", name, lines,
                MAX_ORDER);
}

pumice_status check_precision(pumice_context *ctx, pumice_precision precision) {
    if ((unsigned)precision <= PUMICE_PRECISION_FP16)
        return PUMICE_OK;
    return fail(ctx, PUMICE_BAD_ARGUMENT, "there is no precision numbered %d", (int)precision);
}

pumice_status check_factors(pumice_context *ctx, const pumice_factors *f, pumice_type type,
                            pumice_precision *precision) {
    if (!f)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the factors are NULL");
    TRY(check_precision(ctx, f->precision));
    *precision = f->precision == PUMICE_PRECISION_AUTO ? PUMICE_PRECISION_FULL : f->precision;
    if (ctx->device == PUMICE_CPU && *precision != PUMICE_PRECISION_FULL)
        *precision = PUMICE_PRECISION_FP32;
    pumice_matrix t = f->triangles;
    TRY(check_square_operand(ctx, "the triangles", t));
    TRY(check_shape(ctx, "the triangles", t, factor_type(type, *precision), t.rows, t.rows, t.batch));
    return check_shape(ctx, "the pivots", f->pivots, PUMICE_INT32, t.rows, PIVOT_COLUMNS, t.batch);
}

pumice_status clear_statuses(pumice_context *ctx, pumice_matrix a, status_sink statuses) {
    return backend_of(a.location)->clear(ctx, statuses.codes, a.batch * sizeof *statuses.codes);
}

typedef struct {
    batch_call call;
    __typeof__(((batch_call *)NULL)->run) run_piece;
} pieced_call;

// The CPU makes several passes over a chunk, so it takes it in pieces that stay in the cache.
static pumice_status run_in_pieces(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                   status_sink statuses) {
    int64_t batch = chunk[0].batch, each = PIECE_BYTES / MAX(member_bytes(chunk[0]), 1);
    int64_t pieces = MAX(batch / (MAX(each, 1) * pumice_get_threads()), 1);
    int64_t size = (int64_t)round_up(divide_up(batch, pieces), each < MOST_LANES ? 1 : MOST_LANES);
    for (int64_t first = 0; first < batch; first += size) {
        pumice_matrix piece[MAX_OPERANDS];
        for (int k = 0; k < MAX_OPERANDS; k++)
            piece[k] = pumice_members(chunk[k], first, MIN(size, batch - first));
        TRY(((const pieced_call *)call)->run_piece(ctx, call, piece, (status_sink){statuses.codes + first}));
    }
    return PUMICE_OK;
}

pumice_status run_factor_call(pumice_context *ctx, batch_call *call, pumice_matrix output, int32_t *info) {
    pumice_matrix a = call->operands[0].view;
    call->device = ctx->device;
    for (operand *o = call->operands; o < call->operands + MAX_OPERANDS; o++) // the frame does not move an empty one
        if (is_empty(o->view) && !is_none(o->view))
            o->view = (pumice_matrix){NULL, o->view.type, ctx->device, o->view.rows, o->view.columns, o->view.batch};
    call->work_per_member = (double)a.rows * (double)a.columns * (double)MIN(a.rows, a.columns) / 30;
    call->has_statuses = true;
    call->info = info;
    call->info_location = output.location;
    pieced_call pieced = {*call, call->run};
    if (ctx->device == PUMICE_CPU && a.batch > 1)
        pieced.call.run = run_in_pieces;
    return run_batch(ctx, &pieced.call);
}
