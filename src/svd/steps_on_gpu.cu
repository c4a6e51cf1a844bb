// The steps of steps.h on the GPU, with a column of blocks to a member.
#include "backend/cuda/launch.h"
#include "core/arena.h"
#include "svd/step_bodies.h"

#define STEP_THREADS 1024
#define WARPS_PER_PROCESSOR 64

static __global__ void __launch_bounds__(STEP_THREADS) step_members(const __grid_constant__ step_job job) {
    step_member(team_of_block(1), &job, blockIdx.x, {blockIdx.y, gridDim.y});
}

pumice_status take_step_on_gpu(pumice_context *ctx, const step_job *job) {
    int64_t warps = divide_up(MIN(job->a.rows + 1, STEP_THREADS), WARP_WIDTH);
    int64_t columns = job->step == SUM_SQUARES ? job->a.columns : job->step < KEEP_RANGE ? 1 : job->x.columns;
    int64_t shares =
        MIN(MAX(columns, 1), divide_up((int64_t)WARPS_PER_PROCESSOR * ctx->gpu->processors, warps * job->a.batch));
    return launch(ctx, step_members, dim3(job->a.batch, shares), (int)warps * WARP_WIDTH, 0, *job);
}
