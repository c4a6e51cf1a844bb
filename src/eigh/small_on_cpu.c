// The small solver on the CPU. Built for each type, with one matrix to a core and with one to a SIMD lane; VARIANT
// names the result.
#include "backend/cpu/cohorts.h"
#include "eigh/small.h"

static void solve_cohort(int64_t cohort, void *scratch, const void *argument) {
    const eigh_job *job = argument;
    team t = team_of_one();
    solve_small(t, job, job->n, job->n == JACOBI_ORDER, members_of(t, cohort, job->a.batch), (arena){scratch, 0});
}

static pumice_status solve(pumice_context *ctx, const eigh_job *job) {
    return parallel_with_scratch(ctx, divide_up(job->a.batch, LANES), small_work_bytes(team_of_one(), job->n),
                                 solve_cohort, job);
}

const eigh_solver TYPED(PASTE(eigh_in_, VARIANT)) = {NULL, NULL, solve};
