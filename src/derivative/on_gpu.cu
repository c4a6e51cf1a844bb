// Derivatives on the GPU, with a thread to each column. A small member stays in shared memory from its first load to
// its last store, and is bound by that memory's bandwidth; the steps of a large one are bound by global memory's.
#include "backend/cuda/launch.h"
#include "derivative/steps.h"

#define COLUMN_THREADS 64

template <int SEATS>
static __global__ void __launch_bounds__(WARP_WIDTH, SEATS == 8 ? 32 : 16)
    whole_rule(const __grid_constant__ derivative_job job) {
    team t = team_of_block(SEATS);
    run_rule(t, &job, members_of(t, blockIdx.x, job.operands[VECTORS].batch), {dynamic_shared_memory(), 0});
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
    int seats = job->n <= 4 ? 8 : job->n <= 8 ? 4 : job->n <= 16 ? 2 : 1;
    arena measure = {NULL, 0};
    take_squares(&measure, {0, 1, 0, seats}, job);
    return launch(ctx,
                  seats == 8   ? whole_rule<8>
                  : seats == 4 ? whole_rule<4>
                  : seats == 2 ? whole_rule<2>
                               : whole_rule<1>,
                  divide_up(batch, seats), WARP_WIDTH, measure.used, *job);
}
