// The small solver on the GPU: a warp is a cohort, with its matrices in shared memory, whose bandwidth bounds it.
#include "backend/cuda/launch.h"
#include "svd/jacobi.h"

// A compile-time order lets the loops of the commonest tiny matrices unroll.
#define FIXED_ORDER 3

template <int SEATS, int ORDER = 0>
static __global__ void __launch_bounds__(WARP_WIDTH) rotate_cohorts(const __grid_constant__ svd_job job) {
    team t = team_of_warp(SEATS);
    arena memory = {dynamic_shared_memory(), 0};
    jacobi_work w = ORDER ? take_jacobi_work(&memory, t, ORDER, ORDER, ORDER)
                          : take_jacobi_work(&memory, t, (int)job.a.rows, (int)job.a.columns, (int)job.u.columns);
    solve_by_jacobi(t, &job, members_of(t, blockIdx.x, job.a.batch), w);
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
    void (*kernels[])(svd_job) = {rotate_cohorts<32>, rotate_cohorts<16>, rotate_cohorts<8>,
                                  rotate_cohorts<4>,  rotate_cohorts<2>,  rotate_cohorts<1>};
    bool is_fixed = seats == WARP_WIDTH && job->a.rows == FIXED_ORDER && job->a.columns == FIXED_ORDER;
    return launch(ctx, is_fixed ? rotate_cohorts<32, FIXED_ORDER> : kernels[halvings], divide_up(job->a.batch, seats),
                  WARP_WIDTH, shared_bytes(seats, job), *job);
}
