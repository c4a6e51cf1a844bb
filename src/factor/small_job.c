// Chooses the teams for a job.
#include "factor/small_job.h"

#include "backend/cpu/threads.h"

bool suits_teams(const pumice_context *ctx, pumice_device device, pumice_type type, int64_t order) {
    return order <= tuned(ctx, device == PUMICE_CPU ? FACTOR_CPU_TEAM_MAX_N : FACTOR_GPU_TEAM_MAX_N, type);
}

// Lanes serve even a batch of one, so that a member's result does not depend on how the batch was cut.
pumice_status run_small_job(pumice_context *ctx, const small_job *job) {
    pumice_type type = job->a.type;
#ifdef HAS_GPU
    if (job->a.location != PUMICE_CPU)
        return FUNCTION_OF_TYPE(small_solver, type, small_on_gpu)(ctx, job);
#endif
#ifdef __x86_64__
    int64_t vector_bytes = MIN(cpu_vector_bytes(), tuned(ctx, CPU_VECTOR_BYTES, type));
    if (vector_bytes >= 64 && !job->is_repair)
        return FUNCTION_OF_TYPE(small_solver, type, small_in_avx512_lanes)(ctx, job);
    if (vector_bytes >= 32 && !job->is_repair)
        return FUNCTION_OF_TYPE(small_solver, type, small_in_avx2_lanes)(ctx, job);
#endif
    return FUNCTION_OF_TYPE(small_solver, type, small_in_one_lane)(ctx, job);
}
