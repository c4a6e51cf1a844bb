// Small matrices on the CPU. Built for each type, with one matrix to a core and with one to a SIMD lane.
#include "backend/cpu/threads.h"
#include "factor/small.h"

// A thread is worth starting for this many entries.
#define ENTRIES_PER_THREAD 2048

typedef struct {
    const small_job *job;
    char *memory;
    size_t bytes_per_thread;
} small_run;

// A full cohort of the commonest job has code of its own, in which the loops over lanes have vanished.
__attribute__((flatten)) static void solve_full_cohort(const small_job *given, int64_t first, arena memory) {
    small_job job = as_plain_solve(*given, (int)given->a.rows);
    run_small(team_of_one(), &job, (members){first, LANES}, memory, false);
}

static void run_cohort(int64_t cohort, int thread, void *argument) {
    const small_run *run = argument;
    team t = team_of_one();
    arena memory = {run->memory + thread * run->bytes_per_thread, 0};
    members m = members_of(t, cohort, run->job->a.batch);
    if (LANES > 1 && m.count == LANES && is_plain_solve(run->job))
        solve_full_cohort(run->job, m.first, memory);
    else
        run_small(t, run->job, m, memory, false);
}

pumice_status TYPED(PASTE(small_in_, VARIANT))(pumice_context *ctx, const small_job *job) {
    arena measure = {NULL, 0};
    take_small_work(&measure, team_of_one(), job);
    small_run run = {job, NULL, measure.used};
    int64_t cohorts = divide_up(job->a.batch, LANES);
    int threads = threads_for(MIN(cohorts, job->a.batch * job->a.rows * job->a.columns / ENTRIES_PER_THREAD));
    TRY(acquire_workspace(ctx, PUMICE_CPU, threads * run.bytes_per_thread, (void **)&run.memory));
    parallel_for(cohorts, threads, run_cohort, &run);
    release_workspace(ctx, PUMICE_CPU, run.memory);
    return PUMICE_OK;
}
