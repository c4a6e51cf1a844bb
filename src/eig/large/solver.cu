// The large solver: the order of its stages, and those stages that are the small solver's own code on a team of blocks.
#include "eig/large/work.h"
#include "eig/prepare.h"
#include "eig/repair.h"

#define TEAM_THREADS 256

typedef enum { PREPARE, CONCLUDE, REPAIR } team_stage;

// Z starts as the permutation.
TEAM_INLINE void start_iteration(team t, const large_run *run, large_work work, const eig_state *state) {
    eig_work w = work.w;
    bool has_z = needs_vectors(&run->job, w, state);
    for (int i = t.rank; has_z && i < w.n; i += t.size) {
        int place = state->is_permuted ? balance_at(t, w, i)->place : i;
        for (int j = 0; j < w.n; j++)
            *at(w.z, i, j) = constant((word)(j == place));
    }
    if (t.rank == 0) {
        *work.progress = {w.n - 1};
        atomicMax(&run->answers[ANY_SCALED], (int)state->is_scaled);
    }
}

template <team_stage STAGE>
static __global__ void __launch_bounds__(TEAM_THREADS) team_kernel(const __grid_constant__ large_run run) {
    large_work work = work_of_member(&run, blockIdx.y);
    eig_work w = work.w;
    block_group group = {barrier_of_member(&run), (real *)work.partials};
    team t = team_of_blocks(&group);
    if (is_idle(w))
        return;
    if (STAGE == PREPARE) {
        eig_state state = prepare(t, &run.job, this_member(), w, w.t);
        start_iteration(t, &run, work, &state);
    } else if (STAGE == CONCLUDE) {
        conclude_iteration(t, &run.job, this_member(), w, *w.state, work.progress->high < 0);
        if (w.state->is_scaled)
            clear_verdicts(t, w);
    } else {
        repair_eigenvectors(t, &run.job, this_member(), w, vector_scratch_in((cplx *)work.panels, t, w.n));
    }
}

static pumice_status run_team_stage(pumice_context *ctx, const large_run *run, void (*kernel)(large_run)) {
    return launch_groups(ctx, run, kernel, divide_up(run->job.n, TEAM_THREADS), TEAM_THREADS, 0, *run);
}

static pumice_status compute_schur_form(pumice_context *ctx, const large_run *run, bool updates_z) {
    TRY(TYPED(reduce_in_panels)(ctx, run, updates_z));
    TRY(TYPED(iterate_with_chains)(ctx, run));
    return run_team_stage(ctx, run, team_kernel<CONCLUDE>);
}

static pumice_status repair(pumice_context *ctx, large_run run) {
    int is_needed = true;
    TRY(ask(ctx, &run, ANY_NEEDS_REPAIR, &is_needed));
    if (!is_needed)
        return PUMICE_OK;
    run.is_repair = true;
    TRY(run_team_stage(ctx, &run, team_kernel<PREPARE>));
    TRY(compute_schur_form(ctx, &run, true));
    return launch_groups(ctx, &run, team_kernel<REPAIR>, run.panel_vectors / MIN_SCRATCH_VECTORS, MIN_SCRATCH_VECTORS,
                         0, run);
}

static pumice_status solve_prepared(pumice_context *ctx, const large_run *run, bool any_scaled) {
    const eig_job *job = &run->job;
    TRY(compute_schur_form(ctx, run, wants_vectors(job) || any_scaled));
    if (job->right.data)
        TRY(TYPED(solve_vectors_in_panels)(ctx, run, RIGHT, any_scaled));
    if (job->left.data)
        TRY(TYPED(solve_vectors_in_panels)(ctx, run, LEFT, any_scaled));
    return any_scaled ? repair(ctx, *run) : PUMICE_OK;
}

// Vectors that only the check of a scaled matrix needs are not allocated until one turns up.
static pumice_status solve_in_workspace(pumice_context *ctx, large_run run) {
    TRY(cuda_backend.clear(ctx, run.answers, QUESTIONS * sizeof *run.answers));
    TRY(run_team_stage(ctx, &run, team_kernel<PREPARE>));
    int any_scaled = may_scale(&run.job);
    if (any_scaled)
        TRY(ask(ctx, &run, ANY_SCALED, &any_scaled));
    if (!any_scaled || run.job.right.data)
        return solve_prepared(ctx, &run, any_scaled);
    run.job.right = vectors_like(run.job.a);
    TRY(acquire_workspace(ctx, ctx->device, total_bytes(run.job.right), &run.job.right.data));
    pumice_status status = solve_prepared(ctx, &run, true);
    release_workspace(ctx, ctx->device, run.job.right.data);
    return status;
}

// T, Z and the unbalanced matrix take 3 n² elements, and the panels of a large matrix less than n² more.
static large_run make_plan(const pumice_context *ctx, const eig_job *job, int64_t count) {
    large_run run = {*job};
    run.most_blocks = (int)MAX(1, MIN(resident_blocks(ctx) / count, MAX_GROUP_BLOCKS));
    int64_t least = MIN(tuned(ctx, EIG_GPU_PANEL_VECTORS, SCALAR_TYPE), job->n);
    run.panel_vectors = (int)round_up(MAX(least, job->n / (IS_COMPLEX ? 3 : 5)), WARP_WIDTH);
    arena measure = {NULL, 0};
    take_large_work(&measure, &run);
    run.member_bytes = measure.used;
    return run;
}

static pumice_status solve(pumice_context *ctx, const eig_job *job) {
    int64_t count = job->a.batch;
    large_run run = make_plan(ctx, job, count);
    size_t bytes =
        count * (run.member_bytes + COUNTER_SPACING * sizeof *run.counters) + QUESTIONS * sizeof *run.answers;
    TRY(acquire_workspace(ctx, ctx->device, bytes, (void **)&run.memory));
    run.counters = (unsigned *)(run.memory + count * run.member_bytes);
    run.answers = (int *)(run.counters + count * COUNTER_SPACING);
    pumice_status status = solve_in_workspace(ctx, run);
    release_workspace(ctx, ctx->device, run.memory);
    return status;
}

// Rounding depends on how many members share a chunk. So that eig and eigvals agree, the room that vectors would
// take is claimed whether or not they are wanted: as scratch, or as copies on their way to the host.
static size_t bytes_per_member(const pumice_context *ctx, const eig_job *job) {
    int absent = job->a.location == PUMICE_CPU ? !job->right.data + !job->left.data : 0;
    return make_plan(ctx, job, job->call_batch).member_bytes + (1 + 2 * absent) * member_bytes(vectors_like(job->a));
}

const eig_solver TYPED(eig_large_on_gpu) = {bytes_per_member, solve, true};
