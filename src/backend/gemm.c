// Turns operations on views into the column-major calls that the back ends take. A row-major result is the transpose
// of a column-major one, so the whole equation is transposed.
#include "backend/gemm.h"

#include <limits.h>

int column_leading(pumice_matrix a) {
    int64_t least = MAX(a.rows, 1), leading = a.columns <= 1 || a.rows == 0 ? least : a.column_stride;
    bool is_contiguous = a.rows <= 1 || a.columns == 0 || a.row_stride == 1;
    return is_contiguous && leading >= least && leading <= INT_MAX ? (int)leading : 0;
}

bool is_blas_layout(pumice_matrix a) {
    return (column_leading(a) || column_leading(transpose(a))) && a.batch_stride >= 0;
}

static blas_half other_half(blas_half half) { return half == LOWER_HALF ? UPPER_HALF : LOWER_HALF; }
static blas_side other_side(blas_side side) { return side == ON_LEFT ? ON_RIGHT : ON_LEFT; }

// How BLAS reads the factor, or its conjugate, from memory.
static blas_form stored_form(pumice_matrix a, bool conjugates) {
    return conjugates && is_complex_type(a.type) ? ADJOINT : column_leading(a) ? PLAIN : TRANSPOSED;
}

static int stored_leading(pumice_matrix a, blas_form form) { return column_leading(form == PLAIN ? a : transpose(a)); }

static pumice_status run_blas(pumice_context *ctx, const double alpha[2], const double beta[2], blas_call call) {
    if (is_empty(call.c))
        return PUMICE_OK;
    call.a_leading = stored_leading(call.a, call.a_form);
    call.b_leading = stored_leading(call.b, call.b_form);
    call.c_leading = column_leading(call.c);
    if (!call.a_leading || !call.b_leading || !call.c_leading)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "BLAS cannot take operands that are laid out like these");
    // cuBLAS loads a complex number whole, from a multiple of its size.
    _Alignas(16) float single[2][2] = {{(float)alpha[0], (float)alpha[1]}, {(float)beta[0], (float)beta[1]}};
    _Alignas(16) double wide[2][2] = {{alpha[0], alpha[1]}, {beta[0], beta[1]}};
    call.alpha = is_single(pumice_complex_type(call.c.type)) ? (const void *)single[0] : wide[0];
    call.beta = is_single(pumice_complex_type(call.c.type)) ? (const void *)single[1] : wide[1];
    return backend_of(call.c.location)->blas(ctx, &call);
}

bool can_conjugate(pumice_matrix factor, pumice_matrix c) {
    return !is_complex_type(factor.type) || column_leading(column_leading(c) ? transpose(factor) : factor);
}

pumice_status general_product(pumice_context *ctx, pumice_matrix a, pumice_matrix b, pumice_matrix c,
                              const product_options *options) {
    bool conjugates[2] = {options->conjugates_a, options->conjugates_b};
    bool by_rows = !column_leading(c) || (column_leading(transpose(c)) && ((conjugates[0] && !can_conjugate(a, c)) ||
                                                                           (conjugates[1] && !can_conjugate(b, c))));
    blas_call call = by_rows ? (blas_call){transpose(b), transpose(a), transpose(c)} : (blas_call){a, b, c};
    call.a_form = stored_form(call.a, conjugates[by_rows]);
    call.b_form = stored_form(call.b, conjugates[!by_rows]);
    call.is_indirect = options->is_indirect;
    call.rounds_to_tf32 = options->rounds_to_tf32;
    return run_blas(ctx, options->alpha, options->beta, call);
}

pumice_status gemm(pumice_context *ctx, const double alpha[2], pumice_matrix a, pumice_matrix b, const double beta[2],
                   pumice_matrix c) {
    return general_product(ctx, a, b, c, &(product_options){{alpha[0], alpha[1]}, {beta[0], beta[1]}});
}

static pumice_matrix in_form(pumice_matrix a, blas_form form) { return form == PLAIN ? a : transpose(a); }

pumice_status multiply_blocks(pumice_context *ctx, double alpha, pumice_matrix a, blas_form a_form, pumice_matrix b,
                              blas_form b_form, double beta, pumice_matrix c) {
    return general_product(ctx, in_form(a, a_form), in_form(b, b_form), c,
                           &(product_options){{alpha}, {beta}, a_form == ADJOINT, b_form == ADJOINT});
}

// A vector is laid out both ways, and follows the matrix.
static bool goes_by_rows(pumice_matrix c, pumice_matrix a) {
    return !column_leading(c) || (column_leading(transpose(c)) && !column_leading(a) && is_complex_type(a.type));
}

static pumice_status apply_triangle(pumice_context *ctx, blas_operation operation, blas_side side, triangle t,
                                    pumice_matrix b) {
    bool by_rows = t.form == ADJOINT ? goes_by_rows(b, t.a) : !column_leading(b);
    bool is_transposed = by_rows != (t.form != PLAIN);
    blas_call call = {.a = is_transposed ? transpose(t.a) : t.a,
                      .c = by_rows ? transpose(b) : b,
                      .operation = operation,
                      .side = by_rows ? other_side(side) : side,
                      .is_unit = t.is_unit};
    call.a_form = stored_form(call.a, t.form == ADJOINT);
    call.half = is_transposed != (call.a_form != PLAIN) ? other_half(t.half) : t.half;
    return run_blas(ctx, (double[2]){1}, (double[2]){0}, call);
}

pumice_status triangular_solve(pumice_context *ctx, blas_side side, triangle t, pumice_matrix b) {
    return apply_triangle(ctx, TRIANGULAR_SOLVE, side, t, b);
}

pumice_status triangular_product(pumice_context *ctx, blas_side side, triangle t, pumice_matrix b) {
    return apply_triangle(ctx, TRIANGULAR_PRODUCT, side, t, b);
}

pumice_status hermitian_product(pumice_context *ctx, blas_side side, double alpha, pumice_matrix a, blas_half half,
                                pumice_matrix b, double beta, pumice_matrix c) {
    blas_call call = {a, b, c, .side = side, .half = half};
    if (!column_leading(a) || !column_leading(c))
        call =
            (blas_call){transpose(a), transpose(b), transpose(c), .side = other_side(side), .half = other_half(half)};
    call.operation = HERMITIAN_PRODUCT;
    return run_blas(ctx, (double[2]){alpha}, (double[2]){beta}, call);
}

// The transpose of x x^H is conj(x) conj(x)^H.
pumice_status rank_k_update(pumice_context *ctx, double alpha, pumice_matrix a, blas_form form, double beta,
                            pumice_matrix c, blas_half half) {
    bool by_rows = goes_by_rows(c, a);
    blas_call call = {in_form(a, form), in_form(a, form), c, .operation = RANK_K_UPDATE, .half = half};
    call.a_form = call.b_form = stored_form(call.a, by_rows != (form == ADJOINT));
    if (call.a_form == TRANSPOSED && is_complex_type(call.c.type))
        return fail(ctx, PUMICE_NOT_SUPPORTED, "BLAS cannot take operands that are laid out like these");
    if (by_rows) {
        call.c = transpose(call.c);
        call.half = other_half(call.half);
    }
    return run_blas(ctx, (double[2]){alpha}, (double[2]){beta}, call);
}
