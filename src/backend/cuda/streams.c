// A context's side streams, made when first needed.
#include "backend/cuda/gpu.h"

// The driver clamps this to the range that the device has.
#define HIGHEST_PRIORITY (-100)

pumice_status side_stream(pumice_context *ctx, int number, void **stream) {
    cudaStream_t *slot = &ctx->gpu->side_streams[number];
    if (!*slot)
        TRY(check_cuda(ctx,
                       cudaStreamCreateWithPriority(slot, cudaStreamNonBlocking, number == 0 ? HIGHEST_PRIORITY : 0)));
    *stream = *slot;
    return PUMICE_OK;
}

// A wait captures the event as it then stands, so one event serves them all.
pumice_status order_streams(pumice_context *ctx, void *earlier, void *later) {
    if (!ctx->gpu->event)
        TRY(check_cuda(ctx, cudaEventCreateWithFlags(&ctx->gpu->event, cudaEventDisableTiming)));
    TRY(check_cuda(ctx, cudaEventRecord(ctx->gpu->event, earlier)));
    return check_cuda(ctx, cudaStreamWaitEvent(later, ctx->gpu->event, 0));
}

int stream_number(const pumice_context *ctx) {
    for (int number = 0; ctx->stream && number < SIDE_STREAMS; number++)
        if (ctx->stream == ctx->gpu->side_streams[number])
            return 1 + number;
    return 0;
}

void close_streams(gpu_link *gpu) {
    for (int number = 0; number < SIDE_STREAMS; number++)
        if (gpu->side_streams[number])
            cudaStreamDestroy(gpu->side_streams[number]);
    if (gpu->event)
        cudaEventDestroy(gpu->event);
}
