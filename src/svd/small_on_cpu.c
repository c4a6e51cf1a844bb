// The small solver on the CPU. Built for each type, with one matrix to a core and with one to a SIMD lane; VARIANT
// names the result.
#include "backend/cpu/cohorts.h"
#include "svd/small.h"

static void solve_cohort(int64_t cohort, void *scratch, const void *argument) {
    const svd_job *job = argument;
    team t = team_of_one();
    solve_by_jacobi(
        t, job, members_of(t, cohort, job->a.batch),
        take_jacobi_work(&(arena){scratch, 0}, t, (int)job->a.rows, (int)job->a.columns, (int)job->u.columns));
}

pumice_status TYPED(PASTE(svd_in_, VARIANT))(pumice_context *ctx, const svd_job *job) {
    return parallel_with_scratch(ctx, divide_up(job->a.batch, LANES), jacobi_bytes(team_of_one(), job), solve_cohort,
                                 job);
}
