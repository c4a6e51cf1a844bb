// The small solver on the GPU: one kernel for each stage, one block for each cohort, and no word to the host between.
//
// The reduction holds the whole matrix in shared memory and is bound by that memory's bandwidth. The iteration holds
// only the packed Hessenberg matrix there, with all but a tiny Z in global memory; it is bound by the latency of
// the bulge chase divided by the number of matrices that fit on a multiprocessor. Eigenvectors go one to a thread,
// through the cache. The kernels for a matrix to a thread are in fixed_order.cu.
#include "eig/on_gpu.h"

#define MAX_TEAM_THREADS 256
// From this many seats on, the eigenvectors are short enough to pay their way in shared memory.
#define SEATS_FOR_SHARED_VECTORS 4
// The repair pass is one kernel, under the name of its last stage.
#define REPAIR_PASS REPAIR_VECTORS
#define KERNEL_KINDS (REPAIR_PASS + 1)

template <eig_stage STAGE, int SEATS, bool IN_SHARED>
static __global__ void __launch_bounds__(SEATS > 1 ? WARP_WIDTH : MAX_TEAM_THREADS)
    stage_kernel(const __grid_constant__ stage_arguments p) {
    team t = team_of_block(SEATS);
    arena memory = {p.work + blockIdx.x * p.work_stride, 0};
    arena fast = {IN_SHARED ? dynamic_shared_memory() : p.spill + blockIdx.x * p.spill_stride, 0};
    run_stage(STAGE, t, &p.job, members_of(t, blockIdx.x, p.job.a.batch), take_work(&memory, t, p.job.n), fast, fast);
}

// Repairs are rare, so one kernel serves every width of team: the block takes its cohort's matrices in turn, and moves
// a narrow team's verdicts to a workspace of its own.
static __global__ void __launch_bounds__(MAX_TEAM_THREADS) repair_kernel(const __grid_constant__ stage_arguments p) {
    team t = team_of_block(1), seated = {0, 1, t.rank % p.seats, p.seats};
    int n = p.job.n;
    arena cohort = {p.work + blockIdx.x * p.work_stride, 0}, memory = cohort,
          spill = {p.spill + blockIdx.x * p.spill_stride, 0};
    unsigned needy = __ballot_sync(WHOLE_WARP, take_work(&memory, seated, n).state->needs_repair) &
                     WHOLE_WARP >> (WARP_WIDTH - p.seats);
    for (; needy; needy &= needy - 1) {
        seated.seat = __ffs(needy) - 1;
        memory = cohort;
        arena rest = spill;
        eig_work first = take_work(&memory, seated, n), w = p.seats > 1 ? take_work(&rest, t, n) : first;
        w.original = first.original;
        for (int k = t.rank; k < 2 * n; k += t.size)
            w.verdicts[k] = first.verdicts[slot(seated, k)];
        save_state(t, w, *first.state);
        arena fast = p.is_spilled ? rest : arena{dynamic_shared_memory(), 0};
        run_steps(FIRST_PASS_STAGES, stage_count(&p.job), t, &p.job, members_of(seated, blockIdx.x, p.job.a.batch), w,
                  fast, rest);
    }
}

template <int SEATS> static kernel_pointer kernel_of_class(eig_stage stage, bool in_shared) {
    constexpr bool MUST_FIT = SEATS > 1;
    switch (stage) {
    case REDUCE:
        return in_shared ? stage_kernel<REDUCE, SEATS, true> : stage_kernel<REDUCE, SEATS, MUST_FIT>;
    case ITERATE:
        return in_shared ? stage_kernel<ITERATE, SEATS, true> : stage_kernel<ITERATE, SEATS, MUST_FIT>;
    case SOLVE_VECTORS:
        return stage_kernel<SOLVE_VECTORS, SEATS, SEATS >= SEATS_FOR_SHARED_VECTORS>;
    default:
        return repair_kernel;
    }
}

static kernel_pointer kernel_for(eig_stage stage, int n, int seats, bool in_shared) {
    if (seats == WARP_WIDTH)
        return stage == REPAIR_PASS ? repair_kernel : TYPED(kernel_of_order)(stage, n);
    return (seats == 16  ? kernel_of_class<16>
            : seats == 8 ? kernel_of_class<8>
            : seats == 4 ? kernel_of_class<4>
            : seats == 2 ? kernel_of_class<2>
                         : kernel_of_class<1>)(stage, in_shared);
}

typedef struct {
    int seats; // of a cohort in the workspace
    int warp_seats[KERNEL_KINDS], threads[KERNEL_KINDS];
    size_t shared_bytes[KERNEL_KINDS]; // zero where the stage spills
    size_t work_bytes, spill_bytes;
} gpu_plan;

static team team_shape(int seats, int threads) {
    team t = {0, threads / seats, 0, seats};
    return t;
}

static size_t bytes_for_schur_form(team t, int n) { return MAX(fast_bytes(REDUCE, t, n), fast_bytes(ITERATE, t, n)); }

static bool fits_in_shared(const pumice_context *ctx, int seats, int n) {
    team t = team_shape(seats, WARP_WIDTH);
    return MAX(bytes_for_schur_form(t, n), fast_bytes(SOLVE_VECTORS, t, n)) <= max_shared_bytes(ctx);
}

static int choose_seats(const pumice_context *ctx, const eig_job *job, int max_thread_order) {
    pumice_type type = job->a.type;
    int64_t forced = tuned(ctx, EIG_GPU_TEAM, type);
    int64_t warps_wanted = tuned(ctx, GPU_MIN_WARPS_PER_PROCESSOR, type) * ctx->gpu->processors;
    int seats = WARP_WIDTH;
    for (int key = EIG_GPU_TEAM_1_MAX_N; seats > 1; key++, seats /= 2) {
        int width = WARP_WIDTH / seats;
        bool fills = job->call_batch >= warps_wanted * MIN(seats, WARP_WIDTH / 2);
        bool is_quickest = width >= job->n || job->n <= MAX_THREAD_ORDER; // for one matrix
        bool suits = job->n <= tuned(ctx, (tuning_key)key, type) && (fills || is_quickest);
        bool has_kernels = width > 1 || (job->n >= 2 && job->n <= max_thread_order);
        if (has_kernels && (forced ? width >= forced : suits) && fits_in_shared(ctx, seats, job->n))
            break;
    }
    return seats;
}

// A block-wide team has a thread for each row, column or eigenvector.
static int choose_threads(const eig_job *job, eig_stage stage) {
    int threads = stage == SOLVE_VECTORS && !IS_COMPLEX ? job->n / 2 : job->n;
    return (int)MIN(round_up(MAX(threads, 1), WARP_WIDTH), MAX_TEAM_THREADS);
}

static gpu_plan make_plan(const pumice_context *ctx, const eig_job *job) {
    gpu_plan plan = {};
    int n = job->n;
    plan.seats = choose_seats(ctx, job, MAX_THREAD_ORDER);
    bool in_registers = choose_seats(ctx, job, MAX_REGISTER_ORDER) == WARP_WIDTH;
    plan.work_bytes = work_bytes(team_shape(plan.seats, WARP_WIDTH), n);
    for (int kind = 0; kind < KERNEL_KINDS; kind++) {
        eig_stage stage = (eig_stage)kind;
        plan.warp_seats[kind] = stage == ITERATE && in_registers ? WARP_WIDTH : plan.seats;
        plan.threads[kind] = plan.warp_seats[kind] > 1 ? WARP_WIDTH : choose_threads(job, stage);
        team t = team_shape(stage == REPAIR_PASS ? 1 : plan.warp_seats[kind], plan.threads[kind]);
        size_t bytes = stage == REPAIR_PASS ? bytes_for_schur_form(t, n) : fast_bytes(stage, t, n);
        bool may_share = stage != SOLVE_VECTORS || plan.seats >= SEATS_FOR_SHARED_VECTORS;
        plan.shared_bytes[kind] = may_share && bytes <= max_shared_bytes(ctx) ? bytes : 0;
        size_t spilled = plan.shared_bytes[kind] ? 0 : bytes;
        if (stage == REPAIR_PASS)
            spilled = MAX(spilled, fast_bytes(stage, t, n)) + (plan.seats > 1 ? work_bytes(t, n) : 0);
        plan.spill_bytes = MAX(plan.spill_bytes, spilled);
    }
    return plan;
}

static size_t bytes_per_member(const pumice_context *ctx, const eig_job *job) {
    gpu_plan plan = make_plan(ctx, job);
    return (plan.work_bytes + plan.spill_bytes) / plan.seats;
}

static pumice_status solve(pumice_context *ctx, const eig_job *job) {
    gpu_plan plan = make_plan(ctx, job);
    int64_t all_seats = round_up(job->a.batch, plan.warp_seats[ITERATE]), cohorts = all_seats / plan.seats;
    stage_arguments arguments = {*job, NULL, NULL, plan.work_bytes, plan.spill_bytes, plan.seats};
    TRY(acquire_workspace(ctx, ctx->device, cohorts * (plan.work_bytes + plan.spill_bytes), (void **)&arguments.work));
    arguments.spill = arguments.work + cohorts * plan.work_bytes;
    pumice_status status = PUMICE_OK;
    for (int step = 0; step <= FIRST_PASS_STAGES && step < stage_count(job) && status == PUMICE_OK; step++) {
        eig_stage stage = step == FIRST_PASS_STAGES ? REPAIR_PASS : stage_at(step);
        arguments.is_spilled = plan.shared_bytes[stage] == 0;
        status = launch(ctx, kernel_for(stage, job->n, plan.warp_seats[stage], !arguments.is_spilled),
                        all_seats / plan.warp_seats[stage], plan.threads[stage], plan.shared_bytes[stage], arguments);
    }
    release_workspace(ctx, ctx->device, arguments.work);
    return status;
}

const eig_solver TYPED(eig_on_gpu) = {bytes_per_member, solve};
