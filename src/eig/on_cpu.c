// The small solver on the CPU: a thread takes a cohort through all the stages in its own workspace.
// Built for each type, with one matrix to a core and with one to a SIMD lane; VARIANT names the result.
#include "backend/cpu/cohorts.h"
#include "eig/stages.h"

static void solve_cohort(int64_t cohort, void *scratch, const void *argument) {
    const eig_job job = *(const eig_job *)argument;
    team t = team_of_one();
    arena memory = {scratch, 0};
    eig_work w = take_work(&memory, t, job.n);
    run_steps(0, stage_count(&job), t, &job, members_of(t, cohort, job.a.batch), w, memory, memory);
}

static pumice_status solve(pumice_context *ctx, const eig_job *job) {
    team t = team_of_one();
    size_t fast = 0;
    for (eig_stage stage = REDUCE; stage <= REPAIR_VECTORS; stage++)
        fast = MAX(fast, fast_bytes(stage, t, job->n));
    return parallel_with_scratch(ctx, divide_up(job->a.batch, LANES), work_bytes(t, job->n) + fast, solve_cohort, job);
}

static size_t bytes_per_member(const pumice_context *ctx, const eig_job *job) { return (void)ctx, (void)job, 0; }

const eig_solver TYPED(PASTE(eig_in_, VARIANT)) = {bytes_per_member, solve};
