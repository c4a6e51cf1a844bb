// One chunk of a singular value decomposition, as the solvers receive it.
#pragma once

#include "backend/batch.h"

BEGIN_C

// a = u diag(s) vh, where a has at least as many rows as columns. Vectors that are not wanted have no data.
typedef struct {
    pumice_matrix a, u, s, vh;
    status_sink statuses;
    int64_t call_batch; // solvers plan from this, so that results do not depend on the chunks
    int max_sweeps;
} svd_job;

// Each row of vh follows the eigenvectors' phase convention, so it is found even where only u is wanted.
INLINE bool needs_right_vectors(const svd_job *job) { return job->u.data || job->vh.data; }

// The factors of the transpose are the transposes.
static inline svd_job transposed_job(svd_job job) {
    pumice_matrix u = job.u;
    job.a = transpose(job.a);
    job.u = transpose(job.vh);
    job.vh = transpose(u);
    return job;
}

typedef pumice_status svd_solver(pumice_context *ctx, const svd_job *job);

extern svd_solver FOR_EACH_TYPE(svd_small_on_gpu), FOR_EACH_TYPE(svd_in_one_lane), FOR_EACH_TYPE(svd_in_avx2_core),
    FOR_EACH_TYPE(svd_in_avx2_lanes), FOR_EACH_TYPE(svd_in_avx512_lanes),
    FOR_EACH_TYPE(svd_by_lapack), svd_large_on_gpu, FOR_EACH_TYPE(fix_phases);
// For each member of a job of svd_large_on_gpu().
size_t svd_bytes_on_gpu(const pumice_context *ctx, const svd_job *job);

// For any shape of `a`, whose operands are on the context's device.
pumice_status svd_of_chunk(pumice_context *ctx, svd_job job);
bool is_svd_by_lapack(const pumice_context *ctx, svd_job job);
size_t svd_bytes_per_member(const pumice_context *ctx, svd_job job);
pumice_status check_svd_operand(pumice_context *ctx, pumice_matrix a);

END_C
