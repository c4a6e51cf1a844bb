// Bringing one matrix into an operator: copy, check, scale, examine, narrow.
#include <inttypes.h>
#include <math.h>

#include "operator/operator.h"

void free_term(term *t) {
    for (int k = 0; k < 2 && !t->is_borrowed; k++)
        free_rows(t->device, &t->stored[k]);
}

size_t stored_bytes(const term *t) {
    size_t bytes = 0;
    for (const sparse_rows *a = t->stored; a < t->stored + 2; a++)
        bytes += a->entries * value_bytes(t->type, a->format) +
                 (a->starts ? a->entries * sizeof *a->indices + (a->rows + 1) * sizeof *a->starts : 0);
    return bytes;
}

// While a term is being made it has one side only: a matrix given by columns is at first its adjoint.
static sparse_rows *made_side(term *t) { return &t->stored[t->layout == PUMICE_CSR && !t->has_rows[0]]; }

static pumice_status copy_dense(pumice_context *ctx, pumice_matrix given, bool may_borrow, term *t) {
    pumice_matrix own = block_at(given.data, t->type, t->device, t->rows, t->columns);
    sparse_rows *a = t->stored;
    *a = (sparse_rows){t->rows, t->columns, t->rows * t->columns, .values = given.data,
                       .format = pumice_real_type(t->type)};
    may_borrow &= given.location == t->device;
    t->is_by_columns = may_borrow && !is_complex_type(t->type) && !same_layout(given, own) &&
                       same_layout(transpose(given), block_at(NULL, t->type, t->device, t->columns, t->rows));
    if (t->is_by_columns)
        a->rows = t->columns, a->columns = t->rows;
    if ((t->is_borrowed = t->is_by_columns || (may_borrow && same_layout(given, own))))
        return PUMICE_OK;
    TRY(allocate_lasting(ctx, member_bytes(own), &a->values));
    own.data = a->values;
    return copy_matrix(ctx, given, own);
}

static pumice_status bring_indices(scratch *memory, const pumice_term *given, const void **array, int64_t count) {
    pumice_context *ctx = memory->ctx;
    size_t bytes = count * (given->index_bits / 8);
    if (given->values.location == ctx->device || count == 0)
        return PUMICE_OK;
    void *brought;
    TRY(take_bytes(memory, ctx->device, bytes, &brought));
    TRY(cuda_backend.transfer(ctx, *array, brought, bytes));
    *array = brought;
    return PUMICE_OK;
}

static pumice_status copy_sparse(pumice_context *ctx, const char *name, const pumice_term *given, term *t) {
    SCRATCH(memory, ctx);
    const operator_kernels *kernels = kernels_for(ctx, t->type);
    bool by_columns = given->layout == PUMICE_CSC;
    sparse_rows *a = &t->stored[by_columns];
    *a = (sparse_rows){by_columns ? t->columns : t->rows, by_columns ? t->rows : t->columns, given->values.rows,
                       .format = pumice_real_type(t->type)};
    const void *starts = given->starts, *indices = given->indices;
    int32_t faults;
    TRY(allocate_rows(ctx, t->type, a));
    TRY(bring_indices(&memory, given, &starts, a->rows + 1));
    TRY(bring_indices(&memory, given, &indices, a->entries));
    TRY(kernels->import_indices(ctx, starts, indices, given->index_bits, *a, &faults));
    if (faults & BAD_STARTS)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the starts of %s must rise from 0 to its number of entries, %" PRId64,
                    name, a->entries);
    if (faults & BAD_INDEX)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s has a %s index out of range: they go from 0 to %" PRId64, name,
                    by_columns ? "row" : "column", a->columns - 1);
    TRY(copy_matrix(ctx, given->values, block_at(a->values, t->type, t->device, a->entries, 1)));
    if (by_columns && is_complex_type(t->type))
        TRY(kernels->rescale(ctx, *a, 0, true, a->format, NULL));
    t->has_rows[by_columns] = true;
    if (!(faults & DISORDERED))
        return ctx->device == PUMICE_CPU ? PUMICE_OK : kernels->list_segments(ctx, a);
    TRY(need_rows(ctx, t, !by_columns));
    free_rows(t->device, a);
    t->has_rows[by_columns] = false;
    return PUMICE_OK;
}

// Entries far from one are scaled, so that products and squares stay in range.
static pumice_status survey_and_scale(pumice_context *ctx, const char *name, const pumice_term *given, term *t) {
    const operator_kernels *kernels = kernels_for(ctx, t->type);
    TRY(kernels->survey(ctx, *made_side(t), &t->found));
    if (t->found.has_nonfinite)
        return fail(ctx, PUMICE_NOT_FINITE, "%s contains NaN or infinity", name);
    t->size = t->found.largest;
    int exponent = t->size > 0 ? MAX(ilogb(t->size), DBL_MIN_EXP) : 0, safe = is_single(t->type) ? 32 : 256;
    if (exponent < -safe || exponent > safe) {
        if (t->is_borrowed)
            TRY(copy_dense(ctx, given->values, false, t));
        t->scale = ldexp(1, exponent);
        TRY(kernels->rescale(ctx, *made_side(t), -exponent, false, t->type, NULL));
        TRY(kernels->survey(ctx, *made_side(t), &t->found));
    }
    t->found_scale = t->scale;
    t->is_scalar =
        t->rows == t->columns && !t->found.diagonal_varies && t->found.nonzeros == t->found.diagonal_nonzeros;
    t->multiple[0] = t->scale * t->found.corner[0];
    t->multiple[1] = t->scale * t->found.corner[1] * (made_side(t) == t->stored ? 1 : -1);
    return PUMICE_OK;
}

#define TEST_VECTORS 4

// A callback shows its size, and whether it is a real multiple of the identity, in y = A x.
static pumice_status examine_callback(workbench *bench, pumice_matrix x, pumice_matrix y, double squares, term *t) {
    double xx[TEST_VECTORS], xy[TEST_VECTORS], rest[TEST_VECTORS];
    TRY(column_dots(bench, x, x, xx));
    t->size = sqrt(squares / xx[0]);
    if (t->rows != t->columns)
        return PUMICE_OK;
    TRY(column_dots(bench, x, y, xy));
    double multiple = xy[0] / xx[0];
    TRY(update(bench, (sweep){.y = y, .other = x, .of_other = fixed(-multiple), .keep = fixed(1)}));
    TRY(column_dots(bench, y, y, rest));
    t->is_scalar = sqrt(rest[0] + rest[1] + rest[2] + rest[3]) <= 16 * epsilon_of(t->type) * sqrt(squares);
    t->multiple[0] = multiple;
    return PUMICE_OK;
}

// For random u and v, u^H A v - v^H A u is about the Frobenius norm of A - A^H, and A v about that of A.
static pumice_status examine(pumice_context *ctx, const char *name, term *t) {
    t->is_hermitian = t->rows == 0 && t->columns == 0;
    if (t->rows == 0 || t->columns == 0 || (t->rows != t->columns && t->layout != PUMICE_CALLBACK))
        return PUMICE_OK;
    SCRATCH(memory, ctx);
    WORKBENCH(bench, ctx, t->spread);
    pumice_matrix u, v, y;
    TRY(take_block(&memory, t->type, t->device, t->columns, TEST_VECTORS, &u));
    TRY(take_block(&memory, t->type, t->device, t->columns, TEST_VECTORS, &v));
    TRY(take_block(&memory, t->type, t->device, t->rows, TEST_VECTORS, &y));
    TRY(kernels_for(ctx, t->type)->randomize(&bench, u, UNIFORM, 0, 0));
    TRY(kernels_for(ctx, t->type)->randomize(&bench, v, UNIFORM, 0, TEST_VECTORS));
    combination m = single_term(t, 1 / t->scale);
    bool flips = made_side(t) != t->stored, is_hermitian = t->rows == t->columns;
    double uav[TEST_VECTORS], vau[TEST_VECTORS], squares[TEST_VECTORS], sum = 0;
    TRY(multiply_by(&bench, &m, flips, v, y));
    if (is_hermitian) {
        TRY(column_dots(&bench, u, y, uav));
        TRY(multiply_by(&bench, &m, flips, u, y));
        TRY(column_dots(&bench, v, y, vau));
    }
    TRY(column_dots(&bench, y, y, squares));
    for (int j = 0; j < TEST_VECTORS; j++)
        sum += squares[j];
    if (!isfinite(sum))
        return fail(ctx, PUMICE_NOT_FINITE, "a product with %s gave NaN or infinity", name);
    double row_length =
        t->layout == PUMICE_CSR ? (double)made_side(t)->entries / (double)t->rows : (double)whole_order(t);
    double tolerance = fmax(epsilon_of(t->type) * (32 + 2 * sqrt(row_length)), 1e-12) * sqrt(sum);
    for (int j = 0; j < TEST_VECTORS; j++)
        is_hermitian = is_hermitian && fabs(uav[j] - vau[j]) <= tolerance;
    t->is_hermitian = is_hermitian;
    if (is_hermitian && flips) {
        t->stored[0] = t->stored[1], t->stored[1] = (sparse_rows){0};
        t->has_rows[0] = true, t->has_rows[1] = false;
    }
    return t->layout == PUMICE_CALLBACK ? examine_callback(&bench, t->rows == t->columns ? u : v, y, squares[0], t)
                                        : PUMICE_OK;
}

static const struct {
    pumice_type format;
    int exponent; // the largest entry gets this one: the top of a short range
} formats[] = {[PUMICE_STORE_FULL] = {PUMICE_FLOAT64},
               [PUMICE_STORE_FP64] = {PUMICE_FLOAT64},
               [PUMICE_STORE_FP32] = {PUMICE_FLOAT32},
               [PUMICE_STORE_BF16] = {PUMICE_BFLOAT16},
               [PUMICE_STORE_FP16] = {PUMICE_FLOAT16, 14},
               [PUMICE_STORE_FP8_E4M3] = {PUMICE_FLOAT8_E4M3, 7},
               [PUMICE_STORE_FP8_E5M2] = {PUMICE_FLOAT8_E5M2, 14}};

// Rounding leaves its errors in place of the values, so the term measures them before it takes the codes.
static pumice_status narrow(pumice_context *ctx, pumice_storage storage, term *t) {
    WORKBENCH(bench, ctx);
    sparse_rows *a = made_side(t), *other_side = &t->stored[a == t->stored];
    pumice_type format = formats[storage].format;
    int exponent = formats[storage].exponent - ilogb(t->found.largest);
    void *codes;
    TRY(allocate_lasting(ctx, (a->entries + 1) * value_bytes(t->type, format), &codes));
    combination errors = single_term(t, 1);
    double scale = t->scale, norm = 0;
    t->scale = 1;
    pumice_status status = kernels_for(ctx, t->type)->rescale(ctx, *a, exponent, false, format, codes);
    if (status == PUMICE_OK)
        status = estimate_norm(&bench, &errors, &norm);
    t->scale = ldexp(scale, -exponent);
    t->rounding = t->scale * norm;
    pumice_free((pumice_matrix){a->values, .location = t->device});
    a->values = codes, a->format = format;
    free_rows(t->device, other_side);
    t->has_rows[other_side - t->stored] = false;
    return status;
}

pumice_status import_term(pumice_context *ctx, const char *name, const pumice_term *given,
                          pumice_operator_options options, term *t) {
    pumice_layout layout = given->layout == PUMICE_CSC ? PUMICE_CSR : given->layout;
    *t = (term){layout,         given->values.type,       ctx->device, given->rows,
                given->columns, .spread = options.spread, .scale = 1};
    bool narrows = pumice_type_size(formats[options.storage].format) < pumice_type_size(pumice_real_type(t->type));
    if (layout == PUMICE_CALLBACK) {
        t->callback = *given;
        return examine(ctx, name, t);
    }
    if (layout == PUMICE_DENSE)
        TRY(copy_dense(ctx, given->values, options.may_borrow && !narrows, t));
    else
        TRY(copy_sparse(ctx, name, given, t));
    TRY(survey_and_scale(ctx, name, given, t));
    TRY(examine(ctx, name, t));
    return narrows && t->size > 0 && !t->is_scalar ? narrow(ctx, options.storage, t) : PUMICE_OK;
}
