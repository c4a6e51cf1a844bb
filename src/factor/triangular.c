// cholesky and tri_inv. An upper half is the lower half of the transpose, and so is the result.
#include "factor/triangular.h"

#include "backend/scratch.h"
#include "factor/blocked.h"
#include "factor/call.h"
#include "factor/review.h"
#include "factor/small_job.h"

static pumice_matrix as_lower(pumice_matrix a, blas_half half) { return half == LOWER_HALF ? a : transpose(a); }

// The BLAS takes a lock in each call, so many threads with many matrices each are better off with teams.
#define CROWD_PER_THREAD 16

// In a GPU's crowd, teams give up an inverse this many orders before a factor.
#define INVERSE_HANDICAP 8

static bool is_for_teams(const pumice_context *ctx, pumice_matrix a, int handicap) {
    if (a.location != PUMICE_CPU)
        return suits_teams(ctx, a.location, a.type, a.rows, 1) ||
               suits_teams(ctx, a.location, a.type, a.rows + handicap, a.batch);
    bool is_crowd = pumice_get_threads() > 1 && a.batch >= CROWD_PER_THREAD * pumice_get_threads();
    return suits_teams(ctx, a.location, a.type, a.rows, INT64_MAX) &&
           (is_crowd || a.rows <= tuned(ctx, TRIANGLE_CPU_TEAM_MAX_N, a.type));
}

// The CPU can look, and spare itself a pass.
static bool may_scale(pumice_matrix exponents) {
    for (int64_t k = 0; exponents.location == PUMICE_CPU && k < exponents.batch * exponents.rows; k++)
        if (((const int32_t *)exponents.data)[k] != 0)
            return true;
    return exponents.location != PUMICE_CPU;
}

// Near underflow each of an entry's n updates would round by a subnormal, so such rows and columns are scaled up.
pumice_status cholesky_of_chunk(pumice_context *ctx, pumice_matrix a, blas_half half, pumice_matrix factor,
                                pumice_matrix minors, status_sink statuses) {
    a = as_lower(a, half);
    pumice_matrix l = as_lower(factor, half);
    if (is_for_teams(ctx, a, 0))
        return run_small_job(ctx, &(small_job){SMALL_CHOLESKY, transpose(a), {0}, transpose(l), minors, statuses});
    CARVE(exponents, ctx, a.location, take_columns, a, PUMICE_INT32, a.rows, 1);
    TRY(review(ctx, &(review_job){LIFT_DIAGONAL, statuses, a, .exponents = exponents}));
    line_map lift = {.exponents = may_scale(exponents) ? exponents : pumice_none()};
    entry_source given = {a, REAL_HALF, .rows = lift, lift, statuses.codes, PUMICE_NOT_FINITE};
    TRY(map_entries(ctx, &given, l, false));
    TRY(factor_definite(ctx, l, PUMICE_PRECISION_FULL));
    lift.divides = true;
    if (lift.exponents.data) // also for the zeros, which only LAPACK leaves alone
        TRY(map_entries(ctx, &(entry_source){l, ONE_HALF, .rows = lift}, l, false));
    TRY(review(ctx, &(review_job){FIND_FAILING_MINOR, statuses, l, a, minors}));
    return review(ctx, &(review_job){PUBLISH, statuses, l});
}

static pumice_status check_finite(pumice_context *ctx, entry_source from, status_sink statuses, int32_t cause) {
    from.statuses = statuses.codes;
    from.if_not_finite = cause;
    if (column_leading(from.a))
        from = transposed_source(from);
    return measure_rows(ctx, &from, pumice_none(), NULL);
}

pumice_status tri_inv_of_chunk(pumice_context *ctx, pumice_matrix a, blas_half half, bool is_unit,
                               pumice_matrix inverse, status_sink statuses) {
    pumice_matrix l = as_lower(a, half), x = as_lower(inverse, half);
    if (is_for_teams(ctx, a, INVERSE_HANDICAP))
        return run_small_job(ctx, &(small_job){SMALL_TRIANGULAR_INVERSE, transpose(l), .x = transpose(x),
                                               .statuses = statuses, .is_unit = is_unit});
    TRY(clear_statuses(ctx, a, statuses));
    TRY(check_finite(ctx, (entry_source){l, is_unit ? UNIT_HALF : ONE_HALF}, statuses, PUMICE_NOT_FINITE));
    if (!is_unit)
        TRY(review(ctx, &(review_job){FIND_ZERO_PIVOT, statuses, l}));
    TRY(invert_lower(ctx, l, is_unit, x));
    TRY(check_finite(ctx, (entry_source){x, ONE_HALF}, statuses, PUMICE_OVERFLOW));
    return review(ctx, &(review_job){PUBLISH, statuses, x});
}

static pumice_status run_cholesky(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                  status_sink statuses) {
    const pumice_cholesky_options *options = call->plan;
    return cholesky_of_chunk(ctx, chunk[0], options->upper ? UPPER_HALF : LOWER_HALF, chunk[1], chunk[2], statuses);
}

pumice_status pumice_cholesky(pumice_context *ctx, pumice_matrix a, pumice_matrix factor,
                              const pumice_cholesky_options *options, int32_t *info) {
    pumice_cholesky_options given = options ? *options : (pumice_cholesky_options){0};
    TRY(check_square_operand(ctx, "a", a));
    TRY(check_shape(ctx, "the factor", factor, a.type, a.rows, a.rows, a.batch));
    if (!is_none(given.minor))
        TRY(check_shape(ctx, "minor", given.minor, PUMICE_INT32, 1, 1, a.batch));
    batch_call call = {.operands = {{"a", a, INPUT},
                                    {"the factor", factor, OUTPUT, !is_blas_layout(factor)},
                                    {"minor", given.minor, OUTPUT}},
                       .bytes_per_member = a.rows * sizeof(int32_t),
                       .plan = &given,
                       .run = run_cholesky};
    return run_factor_call(ctx, &call, factor, info);
}

static pumice_status run_tri_inv(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                 status_sink statuses) {
    const pumice_tri_inv_options *options = call->plan;
    return tri_inv_of_chunk(ctx, chunk[0], options->upper ? UPPER_HALF : LOWER_HALF, options->unit_diagonal, chunk[1],
                            statuses);
}

pumice_status pumice_tri_inv(pumice_context *ctx, pumice_matrix a, pumice_matrix inverse,
                             const pumice_tri_inv_options *options, int32_t *info) {
    pumice_tri_inv_options given = options ? *options : (pumice_tri_inv_options){0};
    TRY(check_square_operand(ctx, "a", a));
    TRY(check_shape(ctx, "the inverse", inverse, a.type, a.rows, a.rows, a.batch));
    batch_call call = {
        .operands = {{"a", a, INPUT, !is_blas_layout(a)}, {"the inverse", inverse, OUTPUT, !is_blas_layout(inverse)}},
        .plan = &given,
        .run = run_tri_inv};
    return run_factor_call(ctx, &call, inverse, info);
}
