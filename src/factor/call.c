#include "factor/call.h"

#include <inttypes.h>

// Twice this still fits an int.
#define MAX_ORDER (1 << 29)

pumice_status check_square_operand(pumice_context *ctx, const char *name, pumice_matrix a) {
    TRY(check_floating(ctx, name, a));
    TRY(check_view(ctx, name, a, false));
    if (a.rows != a.columns)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s must be square, not %" PRId64 " x %" PRId64, name, a.rows, a.columns);
    if (a.rows > MAX_ORDER)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "%s has %" PRId64 " rows; at most %d are supported", name, a.rows,
                    MAX_ORDER);
    return PUMICE_OK;
}

pumice_status clear_statuses(pumice_context *ctx, pumice_matrix a, status_sink statuses) {
    return backend_of(a.location)->clear(ctx, statuses.codes, a.batch * sizeof *statuses.codes);
}

pumice_status run_factor_call(pumice_context *ctx, batch_call *call, pumice_matrix output, int32_t *info) {
    pumice_matrix a = call->operands[0].view;
    call->device = ctx->device;
    call->work_per_member = (double)a.rows * (double)a.columns * (double)MIN(a.rows, a.columns) / 30;
    call->has_statuses = true;
    call->info = info;
    call->info_location = output.location;
    return run_batch(ctx, call);
}
