// Chooses the teams for a job.
#include "factor/small_job.h"

#include "backend/cpu/cohorts.h"

bool suits_teams(const pumice_context *ctx, pumice_device device, pumice_type type, int64_t order) {
    return order <= tuned(ctx, device == PUMICE_CPU ? FACTOR_CPU_TEAM_MAX_N : FACTOR_GPU_TEAM_MAX_N, type);
}

// Lanes serve even a batch of one, so that a member's result does not depend on how the batch was cut.
pumice_status run_small_job(pumice_context *ctx, const small_job *job) {
    pumice_type type = job->a.type;
#ifdef HAS_GPU
    if (job->a.location != PUMICE_CPU)
        return OF_TYPE(type, small_on_gpu)(ctx, job);
#endif
    int lane_bytes = job->is_repair ? 0 : widest_lanes(ctx, type);
    return IN_LANES(type, small, lane_bytes)(ctx, job);
}
