// The small solver on the GPU: a warp is a cohort, with its matrices in shared memory from load to store. It is bound
// by the latency of the QL sweeps, divided by the number of matrices that fit on a multiprocessor.
#include "backend/cuda/launch.h"
#include "eigh/small.h"

template <int SEATS, bool BY_JACOBI = false>
static __global__ void __launch_bounds__(WARP_WIDTH) solve_cohorts(const __grid_constant__ eigh_job job) {
    team t = team_of_warp(SEATS);
    solve_small(t, &job, BY_JACOBI ? JACOBI_ORDER : job.n, BY_JACOBI, members_of(t, blockIdx.x, job.a.batch),
                {dynamic_shared_memory(), 0});
}

static size_t shared_bytes(int seats, int n) { return small_work_bytes({0, WARP_WIDTH / seats, 0, seats}, n); }

// A thread rotates up to ROTATED_ROWS rows at once. Teams are widened while the batch leaves multiprocessors short of
// warps, or a cohort does not fit.
static int choose_seats(const pumice_context *ctx, const eigh_job *job) {
    int64_t rows = MAX(1, tuned(ctx, EIGH_GPU_THREAD_ROWS, SCALAR_TYPE));
    int64_t warps_wanted = tuned(ctx, GPU_MIN_WARPS_PER_PROCESSOR, SCALAR_TYPE) * ctx->gpu->processors;
    int seats = WARP_WIDTH;
    for (int width = 1; seats > 1; width *= 2, seats /= 2)
        if (width * rows >= job->n && (job->call_batch >= warps_wanted * seats || 2 * width >= job->n) &&
            shared_bytes(seats, job->n) <= max_shared_bytes(ctx))
            break;
    return seats;
}

static bool accepts(const pumice_context *ctx, int n) { return shared_bytes(1, n) <= max_shared_bytes(ctx); }

static pumice_status solve(pumice_context *ctx, const eigh_job *job) {
    int seats = job->n == JACOBI_ORDER ? WARP_WIDTH : choose_seats(ctx, job);
    void (*kernel)(eigh_job) = job->n == JACOBI_ORDER ? solve_cohorts<32, true>
                               : seats == 32          ? solve_cohorts<32>
                               : seats == 16          ? solve_cohorts<16>
                               : seats == 8           ? solve_cohorts<8>
                               : seats == 4           ? solve_cohorts<4>
                               : seats == 2           ? solve_cohorts<2>
                                                      : solve_cohorts<1>;
    return launch(ctx, kernel, divide_up(job->a.batch, seats), WARP_WIDTH, shared_bytes(seats, job->n), *job);
}

const eigh_solver TYPED(eigh_small_on_gpu) = {accepts, NULL, solve};
