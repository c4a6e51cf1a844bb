// The small solver on the GPU: one kernel for each stage, one block for each cohort, and no word to the host between.
//
// The reduction holds the whole matrix in shared memory and is bound by that memory's bandwidth. The iteration holds
// only the packed Hessenberg matrix there, with Z in global memory; it is bound by the latency of the bulge chase
// divided by the number of matrices that fit on a multiprocessor. Eigenvectors go one to a thread, through the cache.
#include "backend/cuda/launch.h"
#include "eig/stages.h"

#define MAX_TEAM_THREADS 256
#define STAGE_KINDS (REPAIR_VECTORS + 1)

typedef struct {
    eig_job job;
    char *work, *spill; // `spill` stands in for shared memory
    size_t work_stride, spill_stride;
} stage_arguments;

template <eig_stage STAGE, int SEATS, bool IN_SHARED>
static __global__ void __launch_bounds__(SEATS > 1 ? WARP_WIDTH : MAX_TEAM_THREADS)
    stage_kernel(const __grid_constant__ stage_arguments p) {
    team t = team_of_block(SEATS);
    arena memory = {p.work + blockIdx.x * p.work_stride, 0};
    arena fast = {IN_SHARED ? dynamic_shared_memory() : p.spill + blockIdx.x * p.spill_stride, 0};
    run_stage(STAGE, t, &p.job, members_of(t, blockIdx.x, p.job.a.batch), take_work(&memory, t, p.job.n), fast);
}

typedef void (*kernel_pointer)(stage_arguments);

template <int SEATS> static kernel_pointer kernel_of_class(eig_stage stage, bool in_shared) {
    constexpr bool MUST_FIT = SEATS > 1;
    switch (stage) {
    case REDUCE:
        return in_shared ? stage_kernel<REDUCE, SEATS, true> : stage_kernel<REDUCE, SEATS, MUST_FIT>;
    case ITERATE:
        return in_shared ? stage_kernel<ITERATE, SEATS, true> : stage_kernel<ITERATE, SEATS, MUST_FIT>;
    case SOLVE_VECTORS:
        return in_shared ? stage_kernel<SOLVE_VECTORS, SEATS, true> : stage_kernel<SOLVE_VECTORS, SEATS, false>;
    default:
        return stage_kernel<REPAIR_VECTORS, SEATS, false>;
    }
}

static kernel_pointer kernel_for(eig_stage stage, int seats, bool in_shared) {
    return (seats == 32   ? kernel_of_class<32>
            : seats == 16 ? kernel_of_class<16>
            : seats == 8  ? kernel_of_class<8>
            : seats == 4  ? kernel_of_class<4>
            : seats == 2  ? kernel_of_class<2>
                          : kernel_of_class<1>)(stage, in_shared);
}

typedef struct {
    int seats, threads[STAGE_KINDS];
    size_t shared_bytes[STAGE_KINDS]; // zero where the stage spills
    size_t work_bytes, spill_bytes;
} gpu_plan;

static team team_shape(int seats, int threads) {
    team t = {0, threads / seats, 0, seats};
    return t;
}

static bool fits_in_shared(const pumice_context *ctx, int seats, int n) {
    team t = team_shape(seats, WARP_WIDTH);
    return MAX(fast_bytes(REDUCE, t, n), fast_bytes(ITERATE, t, n)) <= max_shared_bytes(ctx);
}

static int choose_seats(const pumice_context *ctx, const eig_job *job) {
    pumice_type type = job->a.type;
    int64_t forced = tuned(ctx, EIG_GPU_TEAM, type);
    int64_t warps_wanted = tuned(ctx, GPU_MIN_WARPS_PER_PROCESSOR, type) * ctx->gpu->processors;
    int seats = WARP_WIDTH;
    for (int key = EIG_GPU_TEAM_1_MAX_N; seats > 1; key++, seats /= 2) {
        int width = WARP_WIDTH / seats;
        bool suits =
            job->n <= tuned(ctx, (tuning_key)key, type) && (job->call_batch >= warps_wanted * seats || width >= job->n);
        if ((forced ? width >= forced : suits) && fits_in_shared(ctx, seats, job->n))
            break;
    }
    return seats;
}

// A block-wide team has a thread for each row, column or eigenvector.
static int choose_threads(const pumice_context *ctx, const eig_job *job, eig_stage stage) {
    tuning_key key = stage == REDUCE    ? EIG_GPU_REDUCE_THREADS
                     : stage == ITERATE ? EIG_GPU_ITERATE_THREADS
                                        : EIG_GPU_VECTOR_THREADS;
    int64_t forced = tuned(ctx, key, job->a.type);
    int64_t threads = forced ? forced : stage >= SOLVE_VECTORS && !IS_COMPLEX ? job->n / 2 : job->n;
    return (int)MIN(round_up(MAX(threads, 1), WARP_WIDTH), MAX_TEAM_THREADS);
}

static gpu_plan make_plan(const pumice_context *ctx, const eig_job *job) {
    gpu_plan plan = {};
    plan.seats = choose_seats(ctx, job);
    plan.work_bytes = work_bytes(team_shape(plan.seats, WARP_WIDTH), job->n);
    for (int stage = 0; stage < STAGE_KINDS; stage++) {
        plan.threads[stage] = plan.seats > 1 ? WARP_WIDTH : choose_threads(ctx, job, (eig_stage)stage);
        size_t bytes = fast_bytes((eig_stage)stage, team_shape(plan.seats, plan.threads[stage]), job->n);
        size_t limit = stage < SOLVE_VECTORS ? max_shared_bytes(ctx)
                       : stage == SOLVE_VECTORS
                           ? MIN(max_shared_bytes(ctx), (size_t)tuned(ctx, EIG_GPU_VECTOR_SHARED_BYTES, job->a.type))
                           : 0;
        if (bytes <= limit)
            plan.shared_bytes[stage] = bytes;
        else
            plan.spill_bytes = MAX(plan.spill_bytes, bytes);
    }
    return plan;
}

static size_t bytes_per_member(const pumice_context *ctx, const eig_job *job) {
    gpu_plan plan = make_plan(ctx, job);
    return (plan.work_bytes + plan.spill_bytes) / plan.seats;
}

static pumice_status solve(pumice_context *ctx, const eig_job *job) {
    gpu_plan plan = make_plan(ctx, job);
    int64_t cohorts = divide_up(job->a.batch, plan.seats);
    stage_arguments arguments = {*job, NULL, NULL, plan.work_bytes, plan.spill_bytes};
    TRY(acquire_workspace(ctx, ctx->device, cohorts * (plan.work_bytes + plan.spill_bytes), (void **)&arguments.work));
    arguments.spill = arguments.work + cohorts * plan.work_bytes;
    pumice_status status = PUMICE_OK;
    for (int step = 0; step < stage_count(job) && status == PUMICE_OK; step++) {
        eig_stage stage = stage_at(step);
        arguments.job.is_repair = step >= FIRST_PASS_STAGES;
        status = launch(ctx, kernel_for(stage, plan.seats, plan.shared_bytes[stage] > 0), cohorts, plan.threads[stage],
                        plan.shared_bytes[stage], arguments);
    }
    release_workspace(ctx, ctx->device, arguments.work);
    return status;
}

const eig_solver TYPED(eig_on_gpu) = {bytes_per_member, solve};
