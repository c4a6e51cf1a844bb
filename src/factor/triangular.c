// cholesky and tri_inv. An upper half is the lower half of the transpose, and so is the result.
#include "factor/triangular.h"

#include "backend/scratch.h"
#include "factor/blocked.h"
#include "factor/call.h"
#include "factor/kernels.h"
#include "factor/review.h"
#include "factor/small_job.h"

static pumice_matrix as_lower(pumice_matrix a, blas_half half) { return half == LOWER_HALF ? a : transpose(a); }

// The CPU can look, and spare itself a pass.
static bool may_scale(pumice_matrix exponents) {
    for (int64_t k = 0; exponents.location == PUMICE_CPU && k < exponents.batch * exponents.rows; k++)
        if (((const int32_t *)exponents.data)[k] != 0)
            return true;
    return exponents.location != PUMICE_CPU;
}

static pumice_status factor_scaled(pumice_context *ctx, pumice_matrix a, pumice_matrix exponents, pumice_matrix l) {
#ifdef HAS_GPU
    if (suits_tiles(ctx, a))
        return OF_TYPE(a.type, factor_in_tiles)(ctx, a, exponents, l);
#endif
    line_map lift = {.exponents = exponents};
    TRY(map_entries(ctx, &(entry_source){a, REAL_HALF, .rows = lift, lift}, l, false));
    return factor_definite(ctx, l, PUMICE_PRECISION_FULL);
}

// Near underflow each of an entry's n updates would round by a subnormal, so such rows and columns are scaled up.
pumice_status cholesky_of_chunk(pumice_context *ctx, pumice_matrix a, blas_half half, pumice_matrix factor,
                                pumice_matrix minors, status_sink statuses) {
    a = as_lower(a, half);
    pumice_matrix l = as_lower(factor, half);
    if (triangle_suits_teams(ctx, a, SMALL_CHOLESKY))
        return run_small_job(ctx, &(small_job){SMALL_CHOLESKY, transpose(a), {0}, transpose(l), minors, statuses});
    CARVE(exponents, ctx, a.location, take_columns, a, PUMICE_INT32, a.rows, 1);
    TRY(review(ctx, &(review_job){LIFT_DIAGONAL, statuses, a, .exponents = exponents}));
    exponents = may_scale(exponents) ? exponents : pumice_none();
    TRY(factor_scaled(ctx, a, exponents, l));
    return review(ctx, &(review_job){CONCLUDE_CHOLESKY, statuses, l, a, minors, exponents});
}

// A CPU's BLAS may pass over zeros, and so keep an overflow from the last row.
static pumice_status find_overflow(pumice_context *ctx, pumice_matrix x, status_sink statuses) {
    entry_source from = {x, ONE_HALF, .statuses = statuses.codes, PUMICE_OVERFLOW, .skips_sums = true};
    if (column_leading(x))
        from = transposed_source(from);
    TRY(clear_statuses(ctx, x, statuses));
    return measure_rows(ctx, &from, pumice_none(), NULL);
}

pumice_status tri_inv_of_chunk(pumice_context *ctx, pumice_matrix a, blas_half half, bool is_unit,
                               pumice_matrix inverse, status_sink statuses) {
    pumice_matrix l = as_lower(a, half), x = as_lower(inverse, half);
    if (triangle_suits_teams(ctx, a, SMALL_TRIANGULAR_INVERSE))
        return run_small_job(ctx, &(small_job){SMALL_TRIANGULAR_INVERSE, transpose(l), .x = transpose(x),
                                               .statuses = statuses, .is_unit = is_unit});
    TRY(invert_lower(ctx, l, is_unit, x));
    if (x.location == PUMICE_CPU)
        TRY(find_overflow(ctx, x, statuses));
    return review(ctx, &(review_job){CONCLUDE_INVERSE, statuses, x, l, .variant = is_unit});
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
