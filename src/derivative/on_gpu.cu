// Derivatives on the GPU, with a thread to each column. A small member stays in shared memory from its first load to
// its last store, and is bound by the instructions that it issues; the steps of a large one are bound by global
// memory's.
#include "backend/cuda/launch.h"
#include "derivative/steps.h"

#define COLUMN_THREADS 64

template <int SEATS> INLINE team team_of_columns(int lane) {
    return {lane / SEATS, WARP_WIDTH / SEATS, lane % SEATS, SEATS, WITHIN_BLOCK, NULL};
}

template <int SEATS>
static __global__ void __launch_bounds__(WARP_WIDTH, SEATS >= 4 ? 3 * SEATS + 8 : 8)
    whole_rule(const __grid_constant__ derivative_job job) {
    team t = team_of_columns<SEATS>(threadIdx.x % WARP_WIDTH);
    run_rule(t, &job, members_of(t, blockIdx.x, job.operands[VECTORS].batch), {dynamic_shared_memory(), 0});
}

template <int SEATS> static pumice_status launch_whole_rule(pumice_context *ctx, const derivative_job *job) {
    arena measure = {NULL, 0};
    take_squares(&measure, team_of_columns<SEATS>(0), job);
    return launch(ctx, whole_rule<SEATS>, divide_up(job->operands[VECTORS].batch, SEATS), WARP_WIDTH, measure.used,
                  *job);
}

static __global__ void __launch_bounds__(COLUMN_THREADS) column_steps(const __grid_constant__ derivative_job job) {
    int64_t column = (int64_t)blockIdx.x * COLUMN_THREADS + threadIdx.x;
    if (column < job.operands[VECTORS].batch * job.n)
        run_column_steps(&job, column / job.n, (int)(column % job.n));
}

pumice_status TYPED(derivative_on_gpu)(pumice_context *ctx, const derivative_job *job) {
    int64_t batch = job->operands[VECTORS].batch;
    if (job->memory)
        return launch(ctx, column_steps, divide_up(batch * job->n, COLUMN_THREADS), COLUMN_THREADS, 0, *job);
    return (job->n <= 4    ? launch_whole_rule<8>
            : job->n <= 8  ? launch_whole_rule<4>
            : job->n <= 16 ? launch_whole_rule<2>
                           : launch_whole_rule<1>)(ctx, job);
}
