// lu_factor, slogdet and the condition estimate.
#include "backend/gemm.h"
#include "factor/call.h"
#include "factor/review.h"
#include "factor/system.h"

// ---- Factors for the caller ----

typedef struct {
    const pumice_factors *given;
    pumice_precision precision;
} factor_plan;

// Factors in a lesser precision that broke down say nothing about the matrix: a solve with them moves up by itself.
static pumice_status factor_into(pumice_context *ctx, pumice_matrix a, blas_half half, factors f,
                                 pumice_matrix triangles, status_sink statuses) {
    TRY(survey(ctx, a, half, &f, statuses));
    TRY(compute_factors(ctx, a, half, &f, statuses));
    entry_source result = {f.triangles, f.is_definite ? ONE_HALF : WHOLE_MATRIX, .statuses = statuses.codes,
                           .if_not_finite = PUMICE_OVERFLOW};
    TRY(map_entries(ctx, &result, triangles, false));
    return review(ctx, &(review_job){PUBLISH, statuses, triangles, .variant = f.precision != PUMICE_PRECISION_FULL});
}

static pumice_status factor_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                  status_sink statuses) {
    const factor_plan *plan = call->plan;
    factors f = {chunk[1], chunk[2], plan->precision, plan->given->positive_definite};
    blas_half half = plan->given->upper ? UPPER_HALF : LOWER_HALF;
    if (chunk[0].rows == 0)
        return clear_statuses(ctx, chunk[0], statuses);
    if (is_factor_layout(f.triangles))
        return factor_into(ctx, chunk[0], half, f, chunk[1], statuses);
    CARVE(own, ctx, call->device, take_factors, ctx, chunk[0], f.precision, f.is_definite);
    f.triangles = own.triangles;
    return factor_into(ctx, chunk[0], half, f, chunk[1], statuses);
}

pumice_status pumice_lu_factor(pumice_context *ctx, const pumice_factors *f, int32_t *info) {
    factor_plan plan = {f};
    TRY(check_factors(ctx, f, f ? f->a.type : PUMICE_FLOAT64, &plan.precision));
    TRY(check_square_operand(ctx, "a", f->a));
    TRY(check_shape(ctx, "a", f->a, f->a.type, f->triangles.rows, f->triangles.rows, f->triangles.batch));
    batch_call call = {
        .operands = {{"a", f->a, INPUT}, {"the triangles", f->triangles, OUTPUT}, {"the pivots", f->pivots, OUTPUT}},
        .bytes_per_member = 2 * factor_bytes(ctx, f->a),
        .plan = &plan,
        .run = factor_chunk};
    return run_factor_call(ctx, &call, f->triangles, info);
}

// ---- The determinant ----

static pumice_status multiply_pivots(pumice_context *ctx, const factors *f, int exchanges, const void *argument) {
    const small_job *job = argument;
    return review(ctx, &(review_job){DETERMINANT, job->statuses, f->triangles, job->x, job->y,
                                     pivot_column(f, ROW_EXPONENTS), pivot_column(f, COLUMN_EXPONENTS),
                                     .counts = f->exchanges, .variant = exchanges});
}

static pumice_status find_determinant_again(pumice_context *ctx, const void *argument, int64_t member) {
    small_job job = *(const small_job *)argument;
    job.x = pumice_members(job.x, member, 1);
    job.y = pumice_members(job.y, member, 1);
    job.statuses.codes += member;
    return with_factors(ctx, (factor_request){pumice_members(job.a, member, 1), job.statuses, .shuffles = true},
                        multiply_pivots, &job);
}

static pumice_status determinant_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                       status_sink statuses) {
    small_job job = {SMALL_DETERMINANT, chunk[0], .x = chunk[1], chunk[2], statuses};
    if (suits_teams(ctx, call->device, job.a.type, job.a.rows, job.a.batch))
        return run_small_job(ctx, &job);
    TRY(with_factors(ctx, (factor_request){job.a, statuses}, multiply_pivots, &job));
    TRY(repair_growth(ctx, job, find_determinant_again, &job));
    return review(ctx, &(review_job){PUBLISH, statuses, job.x, job.y});
}

pumice_status pumice_slogdet(pumice_context *ctx, pumice_matrix a, pumice_matrix sign, pumice_matrix logabsdet,
                             int32_t *info) {
    TRY(check_square_operand(ctx, "a", a));
    TRY(check_shape(ctx, "sign", sign, a.type, 1, 1, a.batch));
    TRY(check_shape(ctx, "logabsdet", logabsdet, pumice_real_type(a.type), 1, 1, a.batch));
    batch_call call = {.operands = {{"a", a, INPUT}, {"sign", sign, OUTPUT}, {"logabsdet", logabsdet, OUTPUT}},
                       .bytes_per_member =
                           suits_teams(ctx, ctx->device, a.type, a.rows, a.batch) ? 0 : factor_bytes(ctx, a),
                       .run = determinant_chunk};
    return run_factor_call(ctx, &call, sign, info);
}

// ---- The condition number in the 1-norm, by Hager's method with Higham's extra vector ----

// One solve for the extra vector, and seven for three ascents.
#define ESTIMATE_SOLVES 8

typedef struct {
    pumice_matrix a, estimate, vector;
    status_sink statuses;
} estimation;

// The sizes of A's columns take the place of its rows'.
static pumice_status estimate_from_factors(pumice_context *ctx, const factors *f, int exchanges, const void *argument) {
    (void)exchanges;
    const estimation *e = argument;
    TRY(measure_rows(ctx, &(entry_source){transpose(e->a)}, pumice_none(), f->sizes_of_u));
    review_job job = {ESTIMATE_CONDITION,    e->statuses, e->vector, .x = e->estimate, pivot_column(f, ROW_EXPONENTS),
                      .sizes = f->sizes_of_u};
    for (; job.variant < ESTIMATE_SOLVES; job.variant++) {
        TRY(review(ctx, &job));
        TRY(apply_inverse(ctx, f, (inverse_call){{e->vector}, e->vector, job.variant > 0 && job.variant % 2 == 0}));
    }
    return review(ctx, &job);
}

// The order of the columns leaves the norm of the inverse as it is, so they are shuffled from the start.
static pumice_status condition_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                     status_sink statuses) {
    estimation e = {chunk[0], chunk[1], .statuses = statuses};
    arena memory = {NULL, 0};
    take_columns(&memory, e.a, e.a.type, e.a.rows, 1);
    TRY(open_arena(ctx, call->device, &memory));
    e.vector = take_columns(&memory, e.a, e.a.type, e.a.rows, 1);
    pumice_status status =
        with_factors(ctx, (factor_request){e.a, statuses, .shuffles = true}, estimate_from_factors, &e);
    release_workspace(ctx, call->device, memory.base);
    TRY(status);
    return review(ctx, &(review_job){PUBLISH, statuses, e.estimate});
}

pumice_status pumice_cond_estimate(pumice_context *ctx, pumice_matrix a, pumice_matrix estimate, int32_t *info) {
    TRY(check_square_operand(ctx, "a", a));
    TRY(check_shape(ctx, "the estimate", estimate, pumice_real_type(a.type), 1, 1, a.batch));
    if (a.rows == 0 && a.batch > 0)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "an empty matrix has no condition number");
    batch_call call = {.operands = {{"a", a, INPUT}, {"the estimate", estimate, OUTPUT}},
                       .bytes_per_member = 2 * factor_bytes(ctx, a),
                       .run = condition_chunk};
    return run_factor_call(ctx, &call, estimate, info);
}
