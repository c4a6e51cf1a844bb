// The steps of steps.h on the GPU, with a block to a member.
#include "backend/cuda/launch.h"
#include "core/arena.h"
#include "svd/step_bodies.h"

#define STEP_THREADS 1024

static __global__ void __launch_bounds__(STEP_THREADS) step_members(const __grid_constant__ step_job job) {
    step_member(team_of_block(1), &job, blockIdx.x);
}

pumice_status take_step_on_gpu(pumice_context *ctx, const step_job *job) {
    int64_t warps = divide_up(MIN(job->a.rows + 1, STEP_THREADS), WARP_WIDTH);
    return launch(ctx, step_members, job->a.batch, (int)warps * WARP_WIDTH, 0, *job);
}
