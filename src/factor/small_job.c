// Chooses the teams for a job.
#include "factor/small_job.h"

#include "backend/cpu/cohorts.h"
#include "core/arena.h"

// With this many members the GPU is bound by work, of which teams do less than the blocked routines' padded kernels.
#define GPU_CROWD 256
// This many members fill all of a CPU thread's cohorts but the last.
#define CPU_CROWD_PER_THREAD 16
// Up to this order, a cohort is faster than the blocked routines even for one matrix.
#define ALWAYS_TEAMS_ORDER 15
// A cohort takes as long however few of its lanes are filled. At the largest order, it pays from this share of them.
#define FILLED_AT_LARGEST 0.9

bool suits_teams(const pumice_context *ctx, pumice_device device, pumice_type type, int64_t order, int64_t batch) {
    if (device != PUMICE_CPU) {
        int64_t alone = tuned(ctx, FACTOR_GPU_TEAM_MAX_N, type);
        return order <= alone + (batch < GPU_CROWD ? 0 : alone / (type == PUMICE_COMPLEX128 ? 4 : 2));
    }
    int64_t most = tuned(ctx, FACTOR_CPU_TEAM_MAX_N, type);
    int64_t lanes = MAX(widest_lanes(ctx, type) / (int64_t)pumice_type_size(pumice_real_type(type)), 1);
    double filled = (double)batch / (double)round_up(MAX(batch, 1), lanes);
    return order <= most && (order <= ALWAYS_TEAMS_ORDER || filled * (double)most >= FILLED_AT_LARGEST * (double)order);
}

// The GPU's tiles are the faster for a triangle well before the recursions are for a square. A CPU's cohort does not
// skip the zeros of an inverse, but for many threads even that beats the BLAS, which takes a lock in each call.
bool triangle_suits_teams(const pumice_context *ctx, pumice_matrix a, small_operation operation) {
    if (a.location != PUMICE_CPU)
        return a.rows <= tuned(ctx, FACTOR_GPU_TEAM_MAX_N, a.type) * (a.type == PUMICE_COMPLEX128 ? 3 : 4) / 8;
    int64_t most = tuned(ctx, FACTOR_CPU_TEAM_MAX_N, a.type), threads = pumice_get_threads();
    int64_t in_crowd = threads > 1 ? most : operation == SMALL_CHOLESKY ? most * 5 / 6 : most / 2;
    return a.rows <= MIN(most, tuned(ctx, TRIANGLE_CPU_TEAM_MAX_N, a.type)) ||
           (a.batch >= CPU_CROWD_PER_THREAD * threads && a.rows <= in_crowd);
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
