// What is done about the members on which elimination grew.
#include <limits.h>

#include "factor/call.h"
#include "factor/system.h"

static pumice_status retry_members(pumice_context *ctx, const small_job *job, member_retry *again, const void *argument,
                                   int32_t *codes, bool *is_any_left) {
    pumice_matrix a = job->a;
    TRY(read_back(ctx, a.location, job->statuses.codes, codes, a.batch * sizeof *codes));
    for (int64_t member = 0; member < a.batch; member++) {
        if (codes[member] != NEEDS_REPAIR)
            continue;
        TRY(again(ctx, argument, member));
        TRY(read_back(ctx, a.location, job->statuses.codes + member, codes + member, sizeof *codes));
        *is_any_left |= codes[member] == NEEDS_REPAIR;
    }
    return PUMICE_OK;
}

pumice_status repair_growth(pumice_context *ctx, small_job job, member_retry *again, const void *argument) {
    pumice_matrix a = job.a;
    bool looks =
        a.location == PUMICE_CPU || (a.rows >= tuned(ctx, SOLVE_WAITS_MIN_N, a.type) && can_wait(ctx, a.location));
    bool is_any_left = !looks;
    if (looks) {
        int32_t *codes;
        TRY(acquire_workspace(ctx, PUMICE_CPU, a.batch * sizeof *codes, (void **)&codes));
        pumice_status status = retry_members(ctx, &job, again, argument, codes, &is_any_left);
        release_workspace(ctx, PUMICE_CPU, codes);
        TRY(status);
    }
    job.is_repair = true;
    bool fits_team = a.rows * (a.rows + job.x.columns + 1) <= INT_MAX; // else it is published as unconverged
    return is_any_left && fits_team ? run_small_job(ctx, &job) : PUMICE_OK;
}
