#include "core/tuning.h"

#include <string.h>

#include "core/context.h"

#define ALL(value)                                                                                                     \
    { value, value, value, value }

// One value for each of float32, float64, complex64 and complex128; measured as docs/performance.md describes.
static const struct {
    const char *name;
    int64_t value[FLOATING_TYPES];
} table[TUNING_KEYS] = {
    // Workspace and staging for one chunk: below 1 GiB by a margin for the allocator's rounding.
    [CHUNK_BYTES] = {"chunk_bytes", ALL(960 << 20)},
    // The sum of n³ that a thread takes between two reports of progress: about a fifth of a second.
    [CPU_CHUNK_WORK] = {"cpu_chunk_work", ALL(100000000)},
    // The widest SIMD registers to use, if the processor has them.
    [CPU_VECTOR_BYTES] = {"cpu_vector_bytes", ALL(64)},

    // LAPACK's limit; an ordinary matrix takes two.
    [EIG_SWEEPS_PER_ROW] = {"eig_sweeps_per_row", ALL(30)},
    // One matrix to a SIMD lane, while a cohort fits in cache and each thread has enough matrices to fill some lanes.
    [EIG_CPU_LANES_MAX_N] = {"eig_cpu_lanes_max_n", {128, 128, 96, 96}},
    [EIG_CPU_LANES_MIN_BATCH] = {"eig_cpu_lanes_min_batch", ALL(3)},
    // One matrix to a core; LAPACK above.
    [EIG_CPU_CORE_MAX_N] = {"eig_cpu_core_max_n", ALL(56)},

    // Our kernels, for any batch and for a large one; the host's LAPACK above.
    [EIG_GPU_MAX_N] = {"eig_gpu_max_n", ALL(128)},
    [EIG_GPU_BATCHED_MAX_N] = {"eig_gpu_batched_max_n", ALL(256)},
    [EIG_GPU_BATCHED_MIN_BATCH] = {"eig_gpu_batched_min_batch", ALL(32)},
    // Narrow teams share the scalar work among more matrices; wide ones need less shared memory for each warp.
    [EIG_GPU_TEAM_1_MAX_N] = {"eig_gpu_team_1_max_n", ALL(5)},
    [EIG_GPU_TEAM_2_MAX_N] = {"eig_gpu_team_2_max_n", ALL(7)},
    [EIG_GPU_TEAM_4_MAX_N] = {"eig_gpu_team_4_max_n", ALL(12)},
    [EIG_GPU_TEAM_8_MAX_N] = {"eig_gpu_team_8_max_n", ALL(20)},
    [EIG_GPU_TEAM_16_MAX_N] = {"eig_gpu_team_16_max_n", ALL(32)},
    // If positive, these replace the team width that the rows above choose, and the threads of a block-wide team.
    [EIG_GPU_TEAM] = {"eig_gpu_team", ALL(0)},
    [EIG_GPU_REDUCE_THREADS] = {"eig_gpu_reduce_threads", ALL(0)},
    [EIG_GPU_ITERATE_THREADS] = {"eig_gpu_iterate_threads", ALL(0)},
    [EIG_GPU_VECTOR_THREADS] = {"eig_gpu_vector_threads", ALL(0)},
    [EIG_GPU_VECTOR_SHARED_BYTES] = {"eig_gpu_vector_shared_bytes", ALL(0)},
    // Teams are widened until the batch gives each multiprocessor this many warps.
    [GPU_MIN_WARPS_PER_PROCESSOR] = {"gpu_min_warps_per_processor", ALL(4)},
    // Shared memory for one block, if the device has that much.
    [GPU_SHARED_BYTES] = {"gpu_shared_bytes", ALL(1 << 20)},
};

int64_t tuned(const pumice_context *ctx, tuning_key key, pumice_type type) {
    return ctx->tuning.is_set[key] ? ctx->tuning.value[key] : table[key].value[type % FLOATING_TYPES];
}

pumice_status pumice_context_tune(pumice_context *ctx, const char *name, int64_t value) {
    if (!name) {
        ctx->tuning = (tuning_overrides){0};
        return PUMICE_OK;
    }
    if (value < 0 || value > INT32_MAX)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the tuning value of %s must be from 0 to %d", name, INT32_MAX);
    for (int key = 0; key < TUNING_KEYS; key++) {
        if (strcmp(name, table[key].name) == 0) {
            ctx->tuning.is_set[key] = true;
            ctx->tuning.value[key] = value;
            return PUMICE_OK;
        }
    }
    return fail(ctx, PUMICE_BAD_ARGUMENT, "there is no tuning value named %s", name);
}
