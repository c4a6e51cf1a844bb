// The small solver on the CPU. Built for each type, with one matrix to a core and with one to a SIMD lane; VARIANT
// names the result.
#include "backend/cpu/threads.h"
#include "eigh/small.h"

typedef struct {
    const eigh_job *job;
    char *memory;
    size_t bytes_per_thread;
} small_run;

static void solve_cohort(int64_t cohort, int thread, void *argument) {
    const small_run *run = argument;
    team t = team_of_one();
    solve_small(t, run->job, run->job->n, run->job->n == JACOBI_ORDER, members_of(t, cohort, run->job->a.batch),
                (arena){run->memory + thread * run->bytes_per_thread, 0});
}

static pumice_status solve(pumice_context *ctx, const eigh_job *job) {
    small_run run = {job, NULL, small_work_bytes(team_of_one(), job->n)};
    int64_t cohorts = divide_up(job->a.batch, LANES);
    int threads = threads_for(cohorts);
    TRY(acquire_workspace(ctx, PUMICE_CPU, threads * run.bytes_per_thread, (void **)&run.memory));
    parallel_for(cohorts, threads, solve_cohort, &run);
    release_workspace(ctx, PUMICE_CPU, run.memory);
    return PUMICE_OK;
}

const eigh_solver TYPED(PASTE(eigh_in_, VARIANT)) = {NULL, NULL, solve};
