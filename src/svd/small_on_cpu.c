// The small solvers on the CPU. Built for each type, with one matrix to a core and with one to a SIMD lane; VARIANT
// names the result.
#include "backend/cpu/cohorts.h"
#include "svd/by_ql.h"

// A full cohort has code of its own, in which the loops over lanes have vanished.
__attribute__((flatten)) static void solve_full_cohort(const svd_job *given, int64_t first, void *scratch) {
    const svd_job job = *given;
    solve_by_ql(&job, (members){first, LANES}, take_ql_work(&(arena){scratch, 0}, &job));
}

static void solve_cohort(int64_t cohort, void *scratch, const void *argument) {
    const svd_job *job = argument;
    members m = members_of(team_of_one(), cohort, job->a.batch);
    if (LANES > 1 && m.count == LANES)
        solve_full_cohort(job, m.first, scratch);
    else
        solve_by_ql(job, m, take_ql_work(&(arena){scratch, 0}, job));
}

pumice_status TYPED(PASTE(svd_in_, VARIANT))(pumice_context *ctx, const svd_job *job) {
    arena measure = {NULL, 0};
    take_ql_work(&measure, job);
    return parallel_with_scratch(ctx, divide_up(job->a.batch, LANES), measure.used, solve_cohort, job);
}
