// Chooses the teams for a job.
#include "factor/small_job.h"

#include "backend/cpu/cohorts.h"

// Up to this order, a cohort is faster than the blocked routines even for one matrix.
#define ALWAYS_TEAMS_ORDER 12

// A cohort takes as long however few of its lanes are filled. At the largest order, it needs most of them to pay.
bool suits_teams(const pumice_context *ctx, pumice_device device, pumice_type type, int64_t order, int64_t batch) {
    if (device != PUMICE_CPU)
        return order <= tuned(ctx, FACTOR_GPU_TEAM_MAX_N, type);
    int64_t most = tuned(ctx, FACTOR_CPU_TEAM_MAX_N, type);
    int64_t lanes = widest_lanes(ctx, type) / (int64_t)pumice_type_size(pumice_real_type(type));
    return order <= most && (order <= ALWAYS_TEAMS_ORDER || 2 * MIN(batch, lanes) * most >= lanes * (order + most / 2));
}

pumice_status run_small_job(pumice_context *ctx, const small_job *job) {
    pumice_type type = job->a.type;
#ifdef HAS_GPU
    if (job->a.location != PUMICE_CPU)
        return OF_TYPE(type, small_on_gpu)(ctx, job);
#endif
    int lane_bytes = job->is_repair ? 0 : widest_lanes(ctx, type);
    return IN_LANES(type, small, lane_bytes)(ctx, job);
}
