// The steps of review.h on the GPU, with a block to a member. They are bound by the latency of a few loads.
#include "backend/cuda/launch.h"
#include "core/arena.h"
#include "factor/review_steps.h"

#define MOST_THREADS 1024

static __global__ void __launch_bounds__(MOST_THREADS) review_kernel(const __grid_constant__ review_job job) {
    review_member(team_of_block(1), &job, blockIdx.x);
}

pumice_status review_on_gpu(pumice_context *ctx, const review_job *job) {
    return launch(ctx, review_kernel, review_teams(job),
                  (int)MIN(round_up(MAX(job->a.rows, 1), WARP_WIDTH), MOST_THREADS), 0, *job);
}
