// Larger matrices on either device: a checked and scaled copy goes to the device's own solver.
#include "backend/scratch.h"
#include "factor/review.h"
#include "svd/job.h"
#include "svd/steps.h"

typedef struct {
    scaled_svd scaled;
    row_size *sizes;
    pumice_matrix exponents;
} large_work;

static large_work take_large_work(const pumice_context *ctx, arena *memory, const svd_job *job) {
    pumice_matrix a = job->a;
    int64_t rows = a.rows, columns = a.columns, height = rows;
#ifdef HAS_GPU
    if (ctx->device != PUMICE_CPU) {
        height = padded_rows(ctx, a.rows);
        columns = padded_columns(ctx, a.type, a.columns);
    }
#endif
    large_work w = {{block_of(take_columns(memory, a, a.type, height, columns), 0, 0, rows, a.columns)}};
    if (job->u.data && ctx->device == PUMICE_CPU)
        w.scaled.x = transpose(take_columns(memory, a, a.type, rows, job->u.columns));
    else if (job->u.data)
        w.scaled.x = block_of(take_columns(memory, a, a.type, job->u.columns, height), 0, 0, job->u.columns, rows);
    if (job->vh.data)
        w.scaled.y = take_columns(memory, a, a.type, a.columns, a.columns);
    w.scaled.s = take_columns(memory, a, job->s.type, a.columns, 1);
    w.scaled.codes = take_columns(memory, a, PUMICE_INT32, 1, 1).data;
    w.scaled.earlier = job->statuses.codes;
    w.scaled.call_batch = job->call_batch;
    w.sizes = arena_take(memory, a.batch * rows, sizeof(row_size), 0);
    w.exponents = take_columns(memory, a, PUMICE_INT32, 1, 1);
    w.exponents.rows = rows; // one for all of a member's rows
    w.exponents.row_stride = 0;
    return w;
}

static pumice_status solve_scaled(pumice_context *ctx, const scaled_svd *p) {
#ifdef HAS_GPU
    if (ctx->device != PUMICE_CPU)
        return scaled_svd_on_gpu(ctx, p);
#endif
    return scaled_svd_by_lapack(ctx, p);
}

static pumice_status store_vectors(pumice_context *ctx, pumice_matrix from, bool is_left, pumice_matrix to) {
    return ctx->device == PUMICE_CPU ? copy_matrix(ctx, from, to)
                                     : map_entries(ctx, &(entry_source){from, .conjugates = is_left}, to, false);
}

static pumice_status scale_and_solve(pumice_context *ctx, const svd_job *job, large_work w) {
    scaled_svd *p = &w.scaled;
    int32_t *statuses = job->statuses.codes;
    TRY(measure_rows(ctx, &(entry_source){job->a}, pumice_none(), w.sizes));
    TRY(take_step(ctx, &(step_job){CHOOSE_SCALE, job->a, .statuses = statuses, w.exponents.data, .sizes = w.sizes}));
    if (ctx->device != PUMICE_CPU)
        TRY(cuda_backend.clear(ctx, p->a.data, p->a.batch * p->a.batch_stride * pumice_type_size(p->a.type)));
    TRY(map_entries(ctx, &(entry_source){job->a, .rows.exponents = w.exponents}, p->a, false));
    TRY(solve_scaled(ctx, p));
    TRY(take_step(ctx, &(step_job){RESTORE_VALUES, p->s, job->s, statuses, w.exponents.data, p->codes}));
    if (job->u.data)
        TRY(store_vectors(ctx, transpose(p->x), true, job->u));
    if (job->vh.data)
        TRY(store_vectors(ctx, p->y, false, job->vh));
    if (job->u.data)
        TRY(review(ctx, &(review_job){PUBLISH, job->statuses, job->u}));
    return review(ctx, &(review_job){PUBLISH, job->statuses, job->s, job->vh});
}

pumice_status svd_large(pumice_context *ctx, const svd_job *job) {
    arena memory = {NULL, 0};
    take_large_work(ctx, &memory, job);
    TRY(open_arena(ctx, ctx->device, &memory));
    pumice_status status = scale_and_solve(ctx, job, take_large_work(ctx, &memory, job));
    release_workspace(ctx, ctx->device, memory.base);
    return status;
}
