// lu_factor, slogdet and the condition estimate.
#include "backend/gemm.h"
#include "factor/call.h"
#include "factor/review.h"
#include "factor/system.h"

// ---- Factors for the caller ----

typedef struct {
    const pumice_factors *given;
    pumice_precision precision;
    bool uses_teams;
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
    if (plan->uses_teams)
        return run_small_job(ctx, &(small_job){SMALL_LU, chunk[0], .x = f.triangles, f.pivots, statuses});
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
    plan.uses_teams = plan.precision == PUMICE_PRECISION_FULL && !f->positive_definite &&
                      suits_teams(ctx, ctx->device, f->a.type, f->a.rows, f->a.batch);
    batch_call call = {
        .operands = {{"a", f->a, INPUT}, {"the triangles", f->triangles, OUTPUT}, {"the pivots", f->pivots, OUTPUT}},
        .bytes_per_member = plan.uses_teams ? 0 : 2 * factor_bytes(ctx, f->a),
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

// ---- The condition number in the 1-norm, from the inverse or by Hager's method with Higham's extra vector ----

// One solve for the extra vector, and seven for three ascents.
#define ESTIMATE_SOLVES 8

typedef struct {
    pumice_matrix solution; // one column, or the inverse
    row_size *sizes;        // of the columns of A, and then of the inverse
} estimate_work;

static bool is_exact(const pumice_context *ctx, pumice_matrix a) {
    return ctx->device != PUMICE_CPU && a.rows <= tuned(ctx, CONDITION_GPU_EXACT_MAX_N, a.type);
}

static estimate_work take_estimate_work(arena *memory, const pumice_context *ctx, pumice_matrix a) {
    return (estimate_work){take_columns(memory, a, a.type, a.rows, is_exact(ctx, a) ? a.rows : 1),
                           arena_take(memory, 2 * a.batch * a.rows, sizeof(row_size), 0)};
}

static pumice_status estimate_from_factors(pumice_context *ctx, const factors *f, int exchanges, const void *argument) {
    (void)exchanges;
    const small_job *given = argument;
    pumice_matrix a = given->a;
    CARVE(w, ctx, a.location, take_estimate_work, ctx, a);
    TRY(measure_rows(ctx, &(entry_source){transpose(a)}, pumice_none(), w.sizes));
    review_job job = {ESTIMATE_CONDITION, given->statuses, w.solution, .x = given->x, pivot_column(f, ROW_EXPONENTS),
                      .sizes = w.sizes};
    TRY(review(ctx, &job));
    if (is_exact(ctx, a)) {
        TRY(apply_inverse(ctx, f, (inverse_call){{w.solution, IDENTITY_MATRIX}, w.solution}));
        TRY(measure_rows(ctx, &(entry_source){transpose(w.solution)}, pumice_none(), w.sizes + a.batch * a.rows));
        job.step = MULTIPLY_NORMS;
        return review(ctx, &job);
    }
    for (int step = 0; step < ESTIMATE_SOLVES; step++) {
        TRY(apply_inverse(ctx, f, (inverse_call){{w.solution}, w.solution, step > 0 && step % 2 == 0}));
        job.variant = step + 1;
        TRY(review(ctx, &job));
    }
    return PUMICE_OK;
}

// The order of the columns leaves the norm of the inverse as it is, so they are shuffled from the start.
static pumice_status condition_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                     status_sink statuses) {
    small_job job = {SMALL_CONDITION, chunk[0], .x = chunk[1], .statuses = statuses};
    if (*(const bool *)call->plan)
        return run_small_job(ctx, &job);
    TRY(with_factors(ctx, (factor_request){job.a, statuses, .shuffles = true}, estimate_from_factors, &job));
    return review(ctx, &(review_job){PUBLISH, statuses, job.x});
}

pumice_status pumice_cond_estimate(pumice_context *ctx, pumice_matrix a, pumice_matrix estimate, int32_t *info) {
    TRY(check_square_operand(ctx, "a", a));
    TRY(check_shape(ctx, "the estimate", estimate, pumice_real_type(a.type), 1, 1, a.batch));
    if (a.rows == 0 && a.batch > 0)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "an empty matrix has no condition number");
    bool uses_teams = suits_teams(ctx, ctx->device, a.type, a.rows, a.batch);
    batch_call call = {.operands = {{"a", a, INPUT}, {"the estimate", estimate, OUTPUT}},
                       .bytes_per_member = uses_teams ? 0 : 3 * factor_bytes(ctx, a),
                       .plan = &uses_teams,
                       .run = condition_chunk};
    return run_factor_call(ctx, &call, estimate, info);
}
