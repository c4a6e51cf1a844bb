// The entry points of the singular value decomposition: check, choose a solver, run.
#include "backend/cpu/cohorts.h"
#include "backend/cpu/variants.h"
#include "backend/entries.h"
#include "core/arena.h"
#include "factor/call.h"
#include "svd/job.h"

// The large solvers' workspace, beside the copies of a and u: squares of the shorter side rounded up to a panel, which
// are fewer where one block reduces a matrix, and something for each row.
#define SQUARES_OF_WORKSPACE 22
#define SQUARES_IN_ONE_BLOCK 12
#define SIDE_STEP 32
#define ENTRIES_PER_ROW 256

enum { A, U, S, VH };

static svd_solver *choose_solver(const pumice_context *ctx, const svd_job *job) {
    pumice_matrix a = job->a;
#ifdef HAS_GPU
    if (ctx->device != PUMICE_CPU) {
        bool is_small =
            a.columns <= tuned(ctx, SVD_GPU_SMALL_MAX_N, a.type) && a.rows <= tuned(ctx, SVD_SMALL_MAX_ROWS, a.type);
        return is_small ? OF_TYPE(a.type, svd_small_on_gpu) : svd_large;
    }
#endif
    if (a.rows > tuned(ctx, SVD_SMALL_MAX_ROWS, a.type))
        return svd_large;
    int lane_bytes =
        a.columns <= tuned(ctx, SVD_CPU_LANES_MAX_N, a.type) ? lane_bytes_for(ctx, a.type, job->call_batch) : 0;
    if (lane_bytes > 0 || a.columns <= tuned(ctx, SVD_CPU_CORE_MAX_N, a.type))
        return IN_LANES(a.type, svd, lane_bytes);
    return svd_large;
}

static pumice_status set_identity(pumice_context *ctx, pumice_matrix a) {
    return is_empty(a) ? PUMICE_OK : map_entries(ctx, &(entry_source){a, IDENTITY_MATRIX}, a, false);
}

// A wide matrix is the transpose of a tall one, and so are its factors.
pumice_status svd_of_chunk(pumice_context *ctx, svd_job job) {
    if (is_empty(job.a)) {
        TRY(set_identity(ctx, job.u));
        TRY(set_identity(ctx, job.vh));
        return backend_of(ctx->device)->clear(ctx, job.statuses.codes, job.a.batch * sizeof *job.statuses.codes);
    }
    if (job.a.rows < job.a.columns)
        job = (svd_job){transpose(job.a), transpose(job.vh), job.s, transpose(job.u), job.statuses, job.call_batch};
    job.max_sweeps = (int)tuned(ctx, SVD_MAX_SWEEPS, job.a.type);
    return choose_solver(ctx, &job)(ctx, &job);
}

size_t svd_bytes_per_member(const pumice_context *ctx, svd_job job) {
    size_t longer = MAX(job.a.rows, job.a.columns), shorter = MIN(job.a.rows, job.a.columns);
    job.a = job.a.rows < job.a.columns ? transpose(job.a) : job.a;
    if (choose_solver(ctx, &job) != svd_large)
        return 0;
    size_t squares = SQUARES_OF_WORKSPACE, side = round_up(shorter, SIDE_STEP);
#ifdef HAS_GPU
    if (ctx->device != PUMICE_CPU && suits_one_block(ctx, job.a.type, (int64_t)shorter, job.call_batch))
        squares = SQUARES_IN_ONE_BLOCK + 2 * (longer > shorter);
#endif
    size_t vectors = MAX(job.u.columns, job.vh.rows);
    return (squares * side * side + longer * (side + vectors + ENTRIES_PER_ROW)) * pumice_type_size(job.a.type);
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
