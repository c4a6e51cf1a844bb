#include "backend/cpu/threads.h"
#include "factor/review_steps.h"

// A thread is worth starting for this many rows.
#define ROWS_PER_THREAD 4096

static void review_on_one_core(int64_t member, int thread, void *job) {
    (void)thread;
    review_member(team_of_one(), job, member);
}

pumice_status review(pumice_context *ctx, const review_job *job) {
#ifdef HAS_GPU
    if (job->a.location != PUMICE_CPU)
        return review_on_gpu(ctx, job);
#endif
    int64_t batch = review_teams(job);
    parallel_for(batch, threads_for(MIN(batch, batch * job->a.rows / ROWS_PER_THREAD)), review_on_one_core,
                 (void *)job);
    return (void)ctx, PUMICE_OK;
}
