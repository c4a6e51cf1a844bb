// Larger matrices on the GPU: a checked and scaled copy goes to the solver.
#include <limits.h>
#include <stdlib.h>

#include "backend/cpu/variants.h"
#include "backend/scratch.h"
#include "factor/review.h"
#include "svd/on_gpu.h"
#include "svd/steps.h"

// Beside the copy and the vectors: squares of the shorter side, and panels of it and of the longer.
#define SQUARES_IN_ONE_STAGE 2.25
#define SQUARES_IN_TWO_STAGES 3.5
#define ENTRIES_PER_ROW 128

typedef struct {
    scaled_svd scaled;
    row_size *sizes;
    pumice_matrix exponents;
} large_work;

static large_work take_large_work(arena *memory, const pumice_context *ctx, const svd_job *job) {
    pumice_matrix a = job->a;
    large_work w = {{a, .wants_u = job->u.data, .s = job->s, job->vh, NULL, job->statuses.codes, job->call_batch}};
    w.scaled.a.location = ctx->device;
    take_problem(ctx, memory, &w.scaled, a.rows, job->u.data ? job->u.columns : job->vh.data ? a.columns : 0);
    w.sizes = arena_take(memory, a.batch * a.rows, sizeof(row_size), 0);
    w.exponents = take_columns(memory, a, PUMICE_INT32, 1, 1);
    w.exponents.rows = a.rows; // one for all of a member's rows
    w.exponents.row_stride = 0;
    w.scaled.exponents = w.exponents.data;
    return w;
}

static pumice_status scale_and_solve(pumice_context *ctx, const svd_job *job, large_work w) {
    const scaled_svd *p = &w.scaled;
    TRY(measure_rows(ctx, &(entry_source){job->a}, pumice_none(), w.sizes));
    TRY(take_step(ctx, &(step_job){CHOOSE_SCALE, job->a, .statuses = p->statuses, w.exponents.data, w.sizes}));
    TRY(clear_problem(ctx, p));
    TRY(map_entries(ctx, &(entry_source){job->a, .rows.exponents = w.exponents}, p->a, false));
    TRY(solve_scaled(ctx, p));
    if (job->u.data) {
        TRY(map_entries(ctx, &(entry_source){transpose(p->x), .conjugates = true}, job->u, false));
        TRY(review(ctx, &(review_job){PUBLISH, job->statuses, job->u}));
    }
    if (job->vh.data)
        TRY(OF_TYPE(job->a.type, fix_phases)(ctx, job));
    return review(ctx, &(review_job){PUBLISH, job->statuses, job->s, job->vh});
}

// A warp finds its row of vh by offsets of 32 bits.
static bool needs_own_vh(const svd_job *job) {
    return needs_right_vectors(job) && (!job->vh.data || llabs(job->vh.column_stride) > INT_MAX / job->a.columns);
}

static pumice_status solve_with_own_vh(pumice_context *ctx, const svd_job *job) {
    SCRATCH(memory, ctx);
    svd_job own = *job;
    own.vh = pumice_row_major(NULL, job->a.type, job->a.columns, job->a.columns, job->a.batch);
    own.vh.location = ctx->device;
    TRY(take_bytes(&memory, ctx->device, total_bytes(own.vh), &own.vh.data));
    TRY(svd_large_on_gpu(ctx, &own));
    return job->vh.data ? copy_matrix(ctx, own.vh, job->vh) : PUMICE_OK;
}

pumice_status svd_large_on_gpu(pumice_context *ctx, const svd_job *job) {
    if (needs_own_vh(job))
        return solve_with_own_vh(ctx, job);
    CARVE(w, ctx, ctx->device, take_large_work, ctx, job);
    return scale_and_solve(ctx, job, w);
}

size_t svd_bytes_on_gpu(const pumice_context *ctx, const svd_job *job) {
    pumice_matrix a = job->a;
    double m = (double)a.rows, side = (double)padded_columns(ctx, a.type, a.columns);
    bool is_direct = is_reduced_directly(ctx, a, job->call_batch);
    bidiagonalisation method = choose_bidiagonalisation(ctx, a.type, is_direct ? a.rows : a.columns, job->call_batch);
    double squares =
        (method == IN_TWO_STAGES ? SQUARES_IN_TWO_STAGES : SQUARES_IN_ONE_STAGE) + 2 * !is_direct + needs_own_vh(job);
    double entries = squares * side * side + m * (side + MAX((double)job->u.columns, side) + ENTRIES_PER_ROW);
    return (size_t)(entries * (double)pumice_type_size(a.type)) +
           reflector_bytes(ctx, a.type, (int)a.columns, MAX(job->u.columns, job->vh.rows));
}
