// Small matrices on the GPU: one launch, with each cohort in shared memory from its load to its store. The tiniest
// are bound by memory, and the others by the bandwidth of shared memory. What does not fit works from global memory.
#include "backend/cuda/launch.h"
#include "factor/small.h"

#define MOST_TEAM_THREADS 256
// The largest orders at which 32 and 4 matrices share a warp.
#define ONE_THREAD_MAX_N 5
#define EIGHT_THREADS_MAX_N 16
#define SPILLING_BLOCKS_PER_PROCESSOR 2

typedef struct {
    small_job job;
    char *spill; // if set, it stands in for shared memory
    size_t bytes;
    int64_t cohorts;
} small_arguments;

template <int SEATS, bool IN_SHARED>
static __global__ void __launch_bounds__(SEATS > 1 ? WARP_WIDTH : MOST_TEAM_THREADS, SEATS > 1 ? 32 : 3)
    small_kernel(const __grid_constant__ small_arguments p) {
    team t = team_of_block(SEATS);
    arena memory = {IN_SHARED ? dynamic_shared_memory() : p.spill + blockIdx.x * p.bytes, 0};
    for (int64_t cohort = blockIdx.x; cohort < p.cohorts; cohort += gridDim.x)
        run_small(t, &p.job, members_of(t, cohort, p.job.a.batch), memory, false);
}

// With a thread to each system of a given ORDER, or else a warp to each system of any order.
template <int ORDER>
static __global__ void __launch_bounds__(WARP_WIDTH, ORDER ? 32 : MIN(32, 160 / sizeof(scalar)))
    plain_solve_kernel(const __grid_constant__ small_arguments p) {
    team t = team_of_block(ORDER ? WARP_WIDTH : 1);
    t.size = ORDER ? 1 : WARP_WIDTH;
    t.rank = ORDER ? 0 : t.rank;
    small_job job = as_plain_solve(p.job, ORDER ? ORDER : (int)p.job.a.rows);
    run_small(t, &job, members_of(t, blockIdx.x, job.a.batch), {dynamic_shared_memory(), 0}, !ORDER);
}

static size_t bytes_for(const small_job *job, int seats) {
    team t = {0, 1, 0, seats};
    arena measure = {NULL, 0};
    take_small_work(&measure, t, job);
    return measure.used;
}

pumice_status TYPED(small_on_gpu)(pumice_context *ctx, const small_job *job) {
    int64_t order = MAX(job->a.rows, job->a.columns);
    int seats = order <= ONE_THREAD_MAX_N ? 32 : order <= EIGHT_THREADS_MAX_N ? 4 : 1;
    if (bytes_for(job, seats) > max_shared_bytes(ctx))
        seats = 1;
    int threads = seats > 1 ? WARP_WIDTH : (int)MIN(round_up(order, WARP_WIDTH), MOST_TEAM_THREADS);
    small_arguments p = {*job, NULL, bytes_for(job, seats), divide_up(job->a.batch, seats)};
    if (p.bytes <= max_shared_bytes(ctx) && is_plain_solve(job) && seats == 32 && order >= 2 &&
        order <= GROWTHLESS_ORDER)
        return launch(ctx,
                      order == 2   ? plain_solve_kernel<2>
                      : order == 3 ? plain_solve_kernel<3>
                                   : plain_solve_kernel<4>,
                      p.cohorts, threads, p.bytes, p);
    if (p.bytes <= max_shared_bytes(ctx) && is_plain_solve(job) && seats == 1 && order <= WARP_WIDTH)
        return launch(ctx, plain_solve_kernel<0>, p.cohorts, threads, p.bytes, p);
    if (p.bytes <= max_shared_bytes(ctx) && !job->is_repair)
        return launch(ctx,
                      seats == 32  ? small_kernel<32, true>
                      : seats == 4 ? small_kernel<4, true>
                                   : small_kernel<1, true>,
                      p.cohorts, threads, p.bytes, p);

    p.bytes = bytes_for(job, 1);
    p.cohorts = job->a.batch;
    int64_t blocks = MIN(p.cohorts, SPILLING_BLOCKS_PER_PROCESSOR * ctx->gpu->processors);
    TRY(acquire_workspace(ctx, job->a.location, blocks * p.bytes, (void **)&p.spill));
    pumice_status status = launch(ctx, small_kernel<1, false>, blocks, threads, 0, p);
    release_workspace(ctx, job->a.location, p.spill);
    return status;
}
