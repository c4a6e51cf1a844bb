// The entry points of the singular value decomposition: check, choose a solver, run.
#include "backend/cpu/cohorts.h"
#include "backend/cpu/variants.h"
#include "backend/entries.h"
#include "factor/call.h"
#include "svd/job.h"

// A thread's copies of the matrix and its vectors, and LAPACK's own workspace, in units of those vectors.
#define LAPACK_COPIES 8

enum { A, U, S, VH };

static bool fits_square(pumice_matrix a, int64_t order) { return a.rows * a.columns <= order * order; }

static svd_solver *choose_solver(const pumice_context *ctx, const svd_job *job) {
    pumice_matrix a = job->a;
#ifdef HAS_GPU
    if (ctx->device != PUMICE_CPU) {
        bool is_small =
            a.columns <= tuned(ctx, SVD_GPU_SMALL_MAX_N, a.type) && a.rows <= tuned(ctx, SVD_SMALL_MAX_ROWS, a.type);
        return is_small ? OF_TYPE(a.type, svd_small_on_gpu) : svd_large_on_gpu;
    }
#endif
    int lane_bytes =
        fits_square(a, tuned(ctx, SVD_CPU_LANES_MAX_N, a.type)) ? lane_bytes_for(ctx, a.type, job->call_batch) : 0;
    if (lane_bytes > 0)
        return IN_LANES(a.type, svd, lane_bytes);
    return fits_square(a, tuned(ctx, SVD_CPU_CORE_MAX_N, a.type)) ? ON_ONE_CORE(ctx, a.type, svd)
                                                                  : OF_TYPE(a.type, svd_by_lapack);
}

static pumice_status set_identity(pumice_context *ctx, pumice_matrix a) {
    return is_empty(a) ? PUMICE_OK : map_entries(ctx, &(entry_source){a, IDENTITY_MATRIX}, a, false);
}

static svd_job made_tall(svd_job job) { return job.a.rows < job.a.columns ? transposed_job(job) : job; }

pumice_status svd_of_chunk(pumice_context *ctx, svd_job job) {
    if (is_empty(job.a)) {
        TRY(set_identity(ctx, job.u));
        TRY(set_identity(ctx, job.vh));
        return backend_of(ctx->device)->clear(ctx, job.statuses.codes, job.a.batch * sizeof *job.statuses.codes);
    }
    job = made_tall(job);
    job.max_sweeps = (int)tuned(ctx, SVD_MAX_SWEEPS, job.a.type);
    return choose_solver(ctx, &job)(ctx, &job);
}

bool is_svd_by_lapack(const pumice_context *ctx, svd_job job) {
    job = made_tall(job);
    return !is_empty(job.a) && choose_solver(ctx, &job) == OF_TYPE(job.a.type, svd_by_lapack);
}

size_t svd_bytes_per_member(const pumice_context *ctx, svd_job job) {
    job = made_tall(job);
    if (is_empty(job.a))
        return 0;
#ifdef HAS_GPU
    if (choose_solver(ctx, &job) == svd_large_on_gpu)
        return svd_bytes_on_gpu(ctx, &job);
#endif
    size_t entries = job.a.rows * MAX(job.a.columns, job.u.columns);
    return is_svd_by_lapack(ctx, job) ? LAPACK_COPIES * entries * pumice_type_size(job.a.type) : 0;
}

static pumice_status decompose_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                     status_sink statuses) {
    return svd_of_chunk(ctx,
                        (svd_job){chunk[A], chunk[U], chunk[S], chunk[VH], statuses, call->operands[A].view.batch});
}

pumice_status check_svd_operand(pumice_context *ctx, pumice_matrix a) {
    TRY(check_floating(ctx, "a", a));
    TRY(check_view(ctx, "a", a, false));
    return check_order(ctx, "a", MAX(a.rows, a.columns));
}

pumice_status pumice_svd(pumice_context *ctx, pumice_matrix a, pumice_matrix u, pumice_matrix s, pumice_matrix vh,
                         int32_t *info) {
    int64_t rank = MIN(a.rows, a.columns);
    TRY(check_svd_operand(ctx, a));
    TRY(check_shape(ctx, "s", s, pumice_real_type(a.type), rank, 1, a.batch));
    if (!is_none(u))
        TRY(check_shape(ctx, "u", u, a.type, a.rows, u.columns == a.rows ? a.rows : rank, a.batch));
    if (!is_none(vh))
        TRY(check_shape(ctx, "vh", vh, a.type, vh.rows == a.columns ? a.columns : rank, a.columns, a.batch));
    batch_call call = {.operands = {{"a", a, INPUT}, {"u", u, OUTPUT}, {"s", s, OUTPUT}, {"vh", vh, OUTPUT}},
                       .bytes_per_member = svd_bytes_per_member(ctx, (svd_job){a, u, s, vh, .call_batch = a.batch}),
                       .run = decompose_chunk};
    return run_factor_call(ctx, &call, s, info);
}

pumice_status pumice_svdvals(pumice_context *ctx, pumice_matrix a, pumice_matrix s, int32_t *info) {
    return pumice_svd(ctx, a, pumice_none(), s, pumice_none(), info);
}
