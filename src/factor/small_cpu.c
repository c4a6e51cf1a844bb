// Small matrices on the CPU. Built for each type, with one matrix to a core and with one to a SIMD lane.
#include "backend/cpu/cohorts.h"
#include "backend/cpu/threads.h"
#include "factor/small.h"

// A thread is worth starting for this many entries.
#define ENTRIES_PER_THREAD 2048

// A full cohort of the commonest job has code of its own, in which the loops over lanes have vanished.
__attribute__((flatten)) static void solve_full_cohort(const small_job *given, int64_t first, arena memory) {
    small_job job = as_plain_solve(*given, (int)given->a.rows);
    run_small(team_of_one(), &job, (members){first, LANES}, memory, false);
}

static void run_cohort(int64_t cohort, void *memory, const void *argument) {
    const small_job *job = argument;
    members m = members_of(team_of_one(), cohort, job->a.batch);
    if (LANES > 1 && m.count == LANES && is_plain_solve(job))
        solve_full_cohort(job, m.first, (arena){memory, 0});
    else
        run_small(team_of_one(), job, m, (arena){memory, 0}, false);
}

pumice_status TYPED(PASTE(small_in_, VARIANT))(pumice_context *ctx, const small_job *job) {
    arena measure = {NULL, 0};
    take_small_work(&measure, team_of_one(), job);
    int64_t cohorts = divide_up(job->a.batch, LANES);
    int threads = threads_for(MIN(cohorts, job->a.batch * job->a.rows * job->a.columns / ENTRIES_PER_THREAD));
    return run_with_scratch(ctx, cohorts, threads, measure.used, run_cohort, job);
}
