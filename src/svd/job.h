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

typedef pumice_status svd_solver(pumice_context *ctx, const svd_job *job);

extern svd_solver FOR_EACH_TYPE(svd_small_on_gpu), FOR_EACH_TYPE(svd_in_one_lane), FOR_EACH_TYPE(svd_in_avx2_lanes),
    FOR_EACH_TYPE(svd_in_avx512_lanes), svd_large;

// For any shape of `a`, whose operands are on the context's device.
pumice_status svd_of_chunk(pumice_context *ctx, svd_job job);
size_t svd_bytes_per_member(const pumice_context *ctx, svd_job job);
pumice_status check_svd_operand(pumice_context *ctx, pumice_matrix a);

// What svd_large() leaves to the device: `a` is finite, near 1 and by columns, and is spoilt. The conjugates of the
// left and the right vectors go to the rows of x and y, which are by columns too. `codes` gets each member's status.
typedef struct {
    pumice_matrix a, x, s, y;
    int32_t *codes;
    const int32_t *earlier; // members that have failed already may be skipped
    int64_t call_batch;
} scaled_svd;

// Rows and columns that the GPU needs `a` to have room for, and finds zeros in.
int64_t padded_rows(const pumice_context *ctx, int64_t rows);
int64_t padded_columns(const pumice_context *ctx, pumice_type type, int64_t columns);
bool suits_one_block(const pumice_context *ctx, pumice_type type, int64_t n, int64_t call_batch);
pumice_status scaled_svd_on_gpu(pumice_context *ctx, const scaled_svd *p);
pumice_status scaled_svd_by_lapack(pumice_context *ctx, const scaled_svd *p);

END_C
