#include "core/context.h"

#include <stdarg.h>
#include <stdio.h>

pumice_status fail(pumice_context *ctx, pumice_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(ctx->error, sizeof ctx->error, format, arguments);
    va_end(arguments);
    return status;
}

const char *pumice_context_error(const pumice_context *ctx) {
    return ctx ? ctx->error : pumice_status_text(PUMICE_OUT_OF_MEMORY);
}

int64_t pumice_context_failed_member(const pumice_context *ctx) { return ctx->failed_member; }

void pumice_context_set_stream(pumice_context *ctx, void *stream) { ctx->stream = stream; }

void pumice_context_set_allocator(pumice_context *ctx, const pumice_allocator *allocator) {
    ctx->allocator = allocator ? *allocator : (pumice_allocator){0};
}

void pumice_context_set_progress(pumice_context *ctx, pumice_progress progress, void *user) {
    ctx->progress = progress;
    ctx->progress_user = user;
}

pumice_status report_progress(pumice_context *ctx, double fraction_of_chunk) {
    double done = ctx->chunk_start + ctx->chunk_share * fraction_of_chunk;
    if (ctx->progress && ctx->progress(ctx->progress_user, done))
        return fail(ctx, PUMICE_CANCELLED, "cancelled when about %.0f%% was done", 100 * done);
    return PUMICE_OK;
}
