// The small solver on the CPU: a thread takes a cohort through all the stages in its own workspace.
// Built for each type, with one matrix to a core and with one to a SIMD lane; VARIANT names the result.
#include "backend/cpu/threads.h"
#include "eig/stages.h"

typedef struct {
    const eig_job *job;
    char *memory;
    size_t bytes_per_thread;
} cpu_run;

static void solve_cohort(int64_t cohort, int thread, void *argument) {
    const cpu_run *run = argument;
    const eig_job job = *run->job;
    team t = team_of_one();
    arena memory = {run->memory + thread * run->bytes_per_thread, 0};
    eig_work w = take_work(&memory, t, job.n);
    run_steps(0, stage_count(&job), t, &job, members_of(t, cohort, job.a.batch), w, memory, memory);
}

static pumice_status solve(pumice_context *ctx, const eig_job *job) {
    team t = team_of_one();
    size_t fast = 0;
    for (eig_stage stage = REDUCE; stage <= REPAIR_VECTORS; stage++)
        fast = MAX(fast, fast_bytes(stage, t, job->n));
    cpu_run run = {job, NULL, work_bytes(t, job->n) + fast};
    int64_t cohorts = divide_up(job->a.batch, LANES);
    int threads = threads_for(cohorts);
    TRY(acquire_workspace(ctx, PUMICE_CPU, threads * run.bytes_per_thread, (void **)&run.memory));
    parallel_for(cohorts, threads, solve_cohort, &run);
    release_workspace(ctx, PUMICE_CPU, run.memory);
    return PUMICE_OK;
}

static size_t bytes_per_member(const pumice_context *ctx, const eig_job *job) { return (void)ctx, (void)job, 0; }

const eig_solver TYPED(PASTE(eig_in_, VARIANT)) = {bytes_per_member, solve};
