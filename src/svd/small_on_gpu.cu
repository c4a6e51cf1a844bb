// The small solver on the GPU: a warp is a cohort, with its matrices in shared memory, whose bandwidth bounds it. A few
// matrices are bound by latency instead, and get a block each.
#include "backend/cuda/launch.h"
#include "svd/jacobi.h"

// A compile-time order lets the loops of the commonest tiny matrices unroll.
#define THREAD_ORDER 3
#define PAIRS_PER_WARP 4
#define MOST_BLOCK_THREADS 256
// Fewer rows are not worth the sums across threads.
#define LEAST_SHARED_ROWS 8

template <int SEATS, int ORDER = 0>
static __global__ void __launch_bounds__(WARP_WIDTH) rotate_cohorts(const __grid_constant__ svd_job job) {
    team t = team_of_warp(SEATS);
    arena memory = {dynamic_shared_memory(), 0};
    jacobi_work w = ORDER ? take_jacobi_work(&memory, t, ORDER, ORDER, ORDER)
                          : take_jacobi_work(&memory, t, (int)job.a.rows, (int)job.a.columns, (int)job.u.columns);
    solve_by_jacobi(t, lone_thread(), &job, members_of(t, blockIdx.x, job.a.batch), w);
}

static __global__ void __launch_bounds__(MOST_BLOCK_THREADS) rotate_in_block(const __grid_constant__ svd_job job) {
    team t = team_of_block(1);
    arena memory = {dynamic_shared_memory(), 0};
    jacobi_work w = take_jacobi_work(&memory, t, (int)job.a.rows, (int)job.a.columns, (int)job.u.columns);
    solve_by_jacobi(t, team_of_warp(PAIRS_PER_WARP), &job, members_of(t, blockIdx.x, job.a.batch), w);
}

static size_t shared_bytes(int seats, const svd_job *job) {
    return jacobi_bytes({0, WARP_WIDTH / seats, 0, seats}, job);
}

// A team has a thread for each pair of columns, and more if its cohort would crowd the others out of shared memory.
pumice_status TYPED(svd_small_on_gpu)(pumice_context *ctx, const svd_job *job) {
    int seats = WARP_WIDTH, halvings = 0;
    for (; seats > 1; seats /= 2, halvings++)
        if (WARP_WIDTH / seats >= job->a.columns / 2 && 3 * shared_bytes(seats, job) <= max_shared_bytes(ctx))
            break;
    if (shared_bytes(seats, job) > max_shared_bytes(ctx))
        return svd_large_on_gpu(ctx, job);
    int threads = (int)divide_up(MAX(job->a.columns / 2, 1), PAIRS_PER_WARP) * WARP_WIDTH;
    if (job->a.rows >= LEAST_SHARED_ROWS && threads <= MOST_BLOCK_THREADS &&
        job->call_batch <= tuned(ctx, SVD_GPU_FEW_PER_PROCESSOR, SCALAR_TYPE) * ctx->gpu->processors)
        return launch(ctx, rotate_in_block, job->a.batch, threads, shared_bytes(1, job), *job);
    void (*kernels[])(svd_job) = {rotate_cohorts<32>, rotate_cohorts<16>, rotate_cohorts<8>,
                                  rotate_cohorts<4>,  rotate_cohorts<2>,  rotate_cohorts<1>};
    bool is_fixed = seats == WARP_WIDTH && job->a.rows == THREAD_ORDER && job->a.columns == THREAD_ORDER;
    return launch(ctx, is_fixed ? rotate_cohorts<32, THREAD_ORDER> : kernels[halvings], divide_up(job->a.batch, seats),
                  WARP_WIDTH, shared_bytes(seats, job), *job);
}
