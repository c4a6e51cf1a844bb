#include "backend/visit.h"

void end_visit(visit *v) {
    if (v->device != PUMICE_CPU)
        cuda_backend.leave(v->ctx);
}

pumice_status visit_device(visit *v, const char *name, pumice_device device) {
    if (device == PUMICE_CPU || device == v->device)
        return PUMICE_OK;
    if (v->device != PUMICE_CPU)
        return fail(v->ctx, PUMICE_NOT_SUPPORTED, "%s is on cuda:%d, but the call uses cuda:%d; copy it there first",
                    name, device - PUMICE_CUDA(0), v->device - PUMICE_CUDA(0));
    TRY(cuda_backend.enter(v->ctx, device));
    v->device = device;
    return PUMICE_OK;
}

pumice_status visit_operand(visit *v, const char *name, pumice_matrix a, bool is_written) {
    TRY(check_view(v->ctx, name, a, is_written));
    if (a.batch != 1)
        return fail(v->ctx, PUMICE_BAD_ARGUMENT, "%s must be one matrix, not a batch", name);
    TRY(visit_device(v, name, a.location));
    return v->device == PUMICE_CPU || is_empty(a) ? PUMICE_OK : cuda_backend.check_location(v->ctx, name, a);
}

pumice_status poll_progress(pumice_context *ctx, double fraction_done) {
    if (ctx->progress && ctx->progress(ctx->progress_user, fraction_done))
        return fail(ctx, PUMICE_CANCELLED, "the call was cancelled");
    return PUMICE_OK;
}
