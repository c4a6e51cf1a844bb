// A step of an analysis with a block for each member or window, and a thread for each of its rows.
#include "backend/cuda/launch.h"
#include "eig/analysis/steps.h"

#define MAX_ANALYSIS_THREADS 512

static __global__ void __launch_bounds__(MAX_ANALYSIS_THREADS) analyse(const __grid_constant__ analysis_run run) {
    run_analysis_step(team_of_block(1), &run, blockIdx.x, {dynamic_shared_memory(), 0});
}

pumice_status TYPED(run_analysis_on_gpu)(pumice_context *ctx, const analysis_run *run) {
    size_t threads = round_up(run->step == SORT_WINDOW ? run->window : MAX(run->job.n, 1), WARP_WIDTH);
    return launch(ctx, analyse, run->job.a.batch * count_windows(run), (int)MIN(threads, MAX_ANALYSIS_THREADS),
                  window_bytes(run), *run);
}
