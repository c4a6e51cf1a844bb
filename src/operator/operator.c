// The public life of an operator.
#include "operator/operator.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// Blocks are multiplied this many columns at a time, which bounds the workspace.
#define APPLY_COLUMNS 128

pumice_term pumice_dense_term(pumice_matrix a) { return (pumice_term){PUMICE_DENSE, a.rows, a.columns, a}; }

static pumice_status visit_indices(visit *v, const char *name, const pumice_term *given) {
    if (given->index_bits != 32 && given->index_bits != 64)
        return fail(v->ctx, PUMICE_BAD_TYPE, "the indices of %s must have 32 or 64 bits", name);
    pumice_type same_size = given->index_bits == 32 ? PUMICE_FLOAT32 : PUMICE_FLOAT64;
    TRY(visit_operand(v, name, block_at((void *)given->starts, same_size, given->values.location, 1, 1), false));
    return visit_operand(
        v, name, block_at((void *)given->indices, same_size, given->values.location, given->values.rows, 1), false);
}

static pumice_status visit_term(visit *v, const char *name, const pumice_term *given) {
    pumice_context *ctx = v->ctx;
    pumice_matrix values = given->values;
    if (given->layout < PUMICE_DENSE || given->layout > PUMICE_CALLBACK)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s must be dense, CSR, CSC or a callback", name);
    TRY(check_floating(ctx, name, values));
    if (given->rows < 0 || given->columns < 0)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s has a negative size", name);
    if (MAX(given->rows, given->columns) > MAX_DIMENSION)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "%s may have at most %d rows and columns", name, MAX_DIMENSION);
    if (given->layout == PUMICE_CALLBACK) {
        if (!given->product || (values.location != PUMICE_CPU && values.location != ctx->device))
            return fail(ctx, PUMICE_BAD_ARGUMENT, "%s needs a product on the host or on the context's device", name);
        return PUMICE_OK;
    }
    TRY(visit_operand(v, name, values, false));
    if (given->layout == PUMICE_DENSE)
        return check_shape(ctx, name, values, values.type, given->rows, given->columns, 1);
    TRY(check_shape(ctx, name, values, values.type, values.rows, 1, 1));
    return visit_indices(v, name, given);
}

static pumice_status fill_operator(pumice_context *ctx, const pumice_term *a, const pumice_term *b,
                                   pumice_operator_options options, pumice_operator *op) {
    VISIT(v, ctx);
    TRY(visit_device(&v, "the context", ctx->device));
    if (!a || (unsigned)options.storage > PUMICE_STORE_FP8_E5M2)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "an operator needs a matrix A and a known format of storage");
    TRY(visit_term(&v, "A", a));
    if (b) {
        TRY(visit_term(&v, "B", b));
        if (b->values.type != a->values.type)
            return fail(ctx, PUMICE_BAD_TYPE, "B must be %s like A, not %s", pumice_type_name(a->values.type),
                        pumice_type_name(b->values.type));
        if (b->rows != a->rows || b->columns != a->columns)
            return fail(ctx, PUMICE_BAD_ARGUMENT,
                        "B must be %" PRId64 " x %" PRId64 " like A, not %" PRId64 " x %" PRId64, a->rows, a->columns,
                        b->rows, b->columns);
    }
    if (!options.spread.reduce)
        options.spread = (pumice_spread){0};
    WORKBENCH(bench, ctx, options.spread);
    if (options.spread.reduce)
        TRY(check_spread(&bench, a, b));
    TRY(import_term(ctx, "A", a, options, &op->a));
    if (b)
        TRY(import_term(ctx, "B", b, options, &op->b));
    else
        op->b = (term){.size = 1, .is_hermitian = true, .is_scalar = true, .multiple = {1}};
    if (is_shifted(op))
        free_term(&op->b);
    return backend_of(ctx->device)->wait(ctx);
}

pumice_status pumice_operator_create(pumice_context *ctx, const pumice_term *a, const pumice_term *b,
                                     const pumice_operator_options *options, pumice_operator **op) {
    *op = calloc(1, sizeof **op);
    if (!*op)
        return fail(ctx, PUMICE_OUT_OF_MEMORY, "out of host memory");
    pumice_status status = fill_operator(ctx, a, b && b->layout != PUMICE_ABSENT ? b : NULL,
                                         options ? *options : (pumice_operator_options){0}, *op);
    if (status != PUMICE_OK) {
        pumice_operator_destroy(*op);
        *op = NULL;
    }
    return status;
}

void pumice_operator_destroy(pumice_operator *op) {
    if (op) {
        free_term(&op->a);
        free_term(&op->b);
    }
    free(op);
}

pumice_operator_description pumice_operator_describe(const pumice_operator *op) {
    const term *a = &op->a, *b = &op->b;
    return (pumice_operator_description){a->rows,
                                         a->columns,
                                         a->type,
                                         a->device,
                                         a->is_hermitian && b->is_hermitian,
                                         b->is_scalar,
                                         {b->is_scalar ? b->multiple[0] : NAN, b->is_scalar ? b->multiple[1] : NAN},
                                         a->rounding,
                                         b->rounding,
                                         (int64_t)(stored_bytes(a) + stored_bytes(b))};
}

pumice_status visit_operator(visit *v, const pumice_operator *op, const double *t, int64_t count) {
    pumice_context *ctx = v->ctx;
    if (!op || count < 0 || (count > 0 && !t))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the operator or the values of t are missing");
    if (op->a.device != ctx->device)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the operator was made on another device than the context's");
    for (int64_t k = 0; k < count; k++) {
        if (!isfinite(t[k] * op->b.size))
            return fail(ctx, PUMICE_BAD_ARGUMENT, "t B must be finite, but t is %g", t[k]);
        if (t[k] != 0 && op->b.layout == PUMICE_ABSENT && op->a.rows != op->a.columns)
            return fail(ctx, PUMICE_BAD_ARGUMENT, "A is not square, so without a B, t must be 0");
    }
    return visit_device(v, "the operator", ctx->device);
}

pumice_status check_companion(pumice_context *ctx, const char *name, const pumice_operator *op, const term *first,
                              bool may_be_local) {
    pumice_type type = first->type;
    int64_t n = first->columns;
    if (op->a.type != type)
        return fail(ctx, PUMICE_BAD_TYPE, "%s must be %s like the operator", name, pumice_type_name(type));
    if (op->a.rows != n || op->a.columns != n || op->a.device != ctx->device)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s must be %" PRId64 " x %" PRId64 ", and on the operator's device",
                    name, n, n);
    pumice_spread own = op->a.spread;
    if ((own.reduce || !may_be_local) && (own.rows != first->spread.rows || own.first_row != first->spread.first_row))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s must be spread over processes like the operator", name);
    return PUMICE_OK;
}

// The caller's block if it is gapless, row-major and on the device; else room for one.
static pumice_status block_for(scratch *memory, pumice_matrix given, bool must_copy, pumice_matrix *block) {
    *block = block_at(given.data, given.type, memory->ctx->device, given.rows, given.columns);
    if (!must_copy && given.location == block->location && same_layout(given, *block))
        return PUMICE_OK;
    return take_block(memory, given.type, block->location, given.rows, given.columns, block);
}

pumice_status pumice_operator_apply(pumice_context *ctx, pumice_operator *op, double t, int adjoint, pumice_matrix x,
                                    pumice_matrix y) {
    VISIT(v, ctx);
    TRY(visit_operator(&v, op, &t, 1));
    combination m = combine_terms(op, 1, t, false);
    TRY(check_shape(ctx, "x", x, m.type, adjoint ? m.rows : m.columns, x.columns, 1));
    TRY(check_shape(ctx, "y", y, m.type, adjoint ? m.columns : m.rows, x.columns, 1));
    TRY(visit_operand(&v, "x", x, false));
    TRY(visit_operand(&v, "y", y, true));
    if (is_empty(y))
        return PUMICE_OK;
    WORKBENCH(bench, ctx, op->a.spread);
    int64_t width = may_overlap(x, y) ? x.columns : APPLY_COLUMNS;
    for (int64_t first = 0; first < x.columns; first += width) {
        SCRATCH(memory, ctx);
        int64_t count = MIN(width, x.columns - first);
        pumice_matrix given = block_of(x, 0, first, x.rows, count), wanted = block_of(y, 0, first, y.rows, count);
        pumice_matrix in, out;
        TRY(block_for(&memory, given, may_overlap(x, y), &in));
        TRY(block_for(&memory, wanted, false, &out));
        if (in.data != given.data)
            TRY(copy_matrix(ctx, given, in));
        TRY(multiply_by(&bench, &m, adjoint, in, out));
        if (out.data != wanted.data)
            TRY(copy_matrix(ctx, out, wanted));
    }
    return backend_of(ctx->device)->wait(ctx);
}

pumice_status pumice_operator_eigenvalue(pumice_context *ctx, const pumice_operator *op, double t_known, double t,
                                         double eigenvalue[2]) {
    if (op->a.rows != op->a.columns)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the operator is not square, so it has no eigenvalues");
    if (!op->b.is_scalar)
        return fail(
            ctx, PUMICE_BAD_ARGUMENT,
            "an eigenvalue at one t gives it at another only if B is a multiple of the identity; this B is not");
    for (int part = 0; part < 2; part++)
        eigenvalue[part] += (t - t_known) * op->b.multiple[part];
    return PUMICE_OK;
}
