#include "svd/step_bodies.h"

pumice_status take_step(pumice_context *ctx, const step_job *job) {
#ifdef HAS_GPU
    if (ctx->device != PUMICE_CPU)
        return take_step_on_gpu(ctx, job);
#endif
    for (int64_t member = 0; member < job->a.batch; member++)
        step_member(team_of_one(), job, member, (column_share){0, 1});
    return (void)ctx, PUMICE_OK;
}
