#include "backend/cpu/cohorts.h"

#include "backend/cpu/threads.h"

int widest_lanes(const pumice_context *ctx, pumice_type type) {
    int64_t bytes = MIN(cpu_vector_bytes(), tuned(ctx, CPU_VECTOR_BYTES, type));
    return bytes < 32 ? 0 : bytes < 64 ? 32 : 64;
}

int lane_bytes_for(const pumice_context *ctx, pumice_type type, int64_t batch) {
    return batch >= tuned(ctx, EIG_CPU_LANES_MIN_BATCH, type) * pumice_get_threads() ? widest_lanes(ctx, type) : 0;
}

typedef struct {
    item_body *body;
    const void *argument;
    size_t bytes;
    char *memory;
} scratch_run;

static void run_item(int64_t item, int thread, void *argument) {
    const scratch_run *run = argument;
    run->body(item, run->memory + thread * run->bytes, run->argument);
}

pumice_status run_with_scratch(pumice_context *ctx, int64_t items, int threads, size_t bytes, item_body *body,
                               const void *argument) {
    scratch_run run = {body, argument, bytes, NULL};
    TRY(acquire_workspace(ctx, PUMICE_CPU, threads * bytes, (void **)&run.memory));
    parallel_for(items, threads, run_item, &run);
    release_workspace(ctx, PUMICE_CPU, run.memory);
    return PUMICE_OK;
}

pumice_status parallel_with_scratch(pumice_context *ctx, int64_t items, size_t bytes, item_body *body,
                                    const void *argument) {
    return run_with_scratch(ctx, items, threads_for(items), bytes, body, argument);
}
