// Subspaces: their bases, filters that improve them, and small dense eigenproblems.
#include <math.h>

#include "backend/cpu/blas.h"
#include "operator/operator.h"

pumice_status scale_columns(workbench *bench, pumice_matrix y, const double *factors) {
    SCRATCH(memory, bench->ctx);
    double *on_device;
    TRY(TAKE(&memory, on_device, y.columns));
    TRY(move_bytes(bench->ctx, factors, on_device, y.columns * sizeof *factors));
    return update(bench, (sweep){.y = y, .keep = ratio(1, on_device, NULL)});
}

#define PANEL_COLUMNS 256

pumice_status form_matrix(workbench *bench, const combination *m, bool gram, pumice_matrix dense) {
    pumice_context *ctx = bench->ctx;
    SCRATCH(memory, ctx);
    pumice_matrix identity;
    float single_one[2] = {1};
    double double_one[2] = {1};
    TRY(take_block(&memory, m->type, ctx->device, dense.rows, MIN(dense.rows, PANEL_COLUMNS), &identity));
    if (bench->spread.reduce)
        TRY(clear_bytes(ctx, dense.data, member_bytes(dense)));
    for (int64_t first = 0; first < dense.rows; first += PANEL_COLUMNS) {
        int64_t count = MIN(PANEL_COLUMNS, dense.rows - first);
        identity = block_at(identity.data, m->type, ctx->device, dense.rows, count);
        pumice_matrix ones = {is_single(m->type) ? (void *)single_one : double_one, m->type, PUMICE_CPU, count, 1, 1};
        pumice_matrix diagonal = block_of(identity, first, 0, count, 1);
        diagonal.row_stride++;
        TRY(clear_bytes(ctx, identity.data, member_bytes(identity)));
        TRY(copy_matrix(ctx, ones, diagonal));
        pumice_matrix panel = own_rows(bench, block_of(dense, 0, first, dense.rows, count), m->columns);
        TRY(apply_or_gram(bench, m, gram, (sweep){own_rows(bench, identity, m->columns), panel, .gain = fixed(1)}));
    }
    return reduce_block(bench, dense, PUMICE_REDUCE_SUM);
}

// Up to this order the BLAS's threads save less than they then cost the sweeps, by spinning.
#define ONE_THREAD_ORDER 512

pumice_status lowest_eigenpairs(pumice_context *ctx, pumice_matrix a, pumice_matrix b, int64_t count, double *values,
                                pumice_matrix vectors) {
    pumice_matrix w = block_at(values, pumice_real_type(a.type), PUMICE_CPU, count, 1);
    pumice_eigh_options options = {
        .range = count < a.rows ? PUMICE_INDEX_RANGE : PUMICE_ALL_VALUES, .last = count - 1, .b = b};
    const backend *device = backend_of(ctx->device);
    device->leave(ctx); // a public routine enters the device for itself
    const blas_library *library;
    bool is_small = ctx->device == PUMICE_CPU && a.rows <= ONE_THREAD_ORDER && load_blas(ctx, &library) == PUMICE_OK;
    if (is_small)
        begin_blas_calls(1);
    pumice_status status = pumice_eigh(ctx, a, w, vectors, &options, NULL);
    if (is_small)
        end_blas_calls();
    TRY(device->enter(ctx, ctx->device));
    for (int64_t i = count - 1; is_single(a.type) && i >= 0; i--) {
        float narrow;
        __builtin_memcpy(&narrow, (char *)values + i * sizeof narrow, sizeof narrow);
        values[i] = narrow;
    }
    return status;
}

pumice_status project_out(workbench *bench, pumice_matrix basis, pumice_matrix dual, pumice_matrix y) {
    pumice_context *ctx = bench->ctx;
    if (basis.columns == 0)
        return PUMICE_OK;
    SCRATCH(memory, ctx);
    pumice_matrix components;
    TRY(take_block(&memory, y.type, ctx->device, basis.columns, y.columns, &components));
    TRY(inner_products(bench, dual, y, components));
    return multiply_dense(ctx, -1, basis, false, components, 1, y);
}

pumice_status chebyshev_filter(workbench *bench, const combination *m, bool gram, int64_t degree, double centre,
                               double radius, pumice_matrix *q, pumice_matrix *spare) {
    *spare = block_at(spare->data, q->type, q->location, q->rows, q->columns);
    for (int64_t k = 0; k < degree; k++, swap_blocks(q, spare)) {
        double gain = (k > 0 ? 2 : 1) / radius;
        TRY(apply_or_gram(bench, m, gram,
                          (sweep){*q, *spare, *q, fixed(gain), fixed(-gain * centre), fixed(k > 0 ? -1 : 0)}));
    }
    return PUMICE_OK;
}

double chebyshev_degree(pumice_type type, double x) { return acosh(1 / cbrt(epsilon_of(type))) / acosh(fmax(x, 1)); }

// Q = Q V Λ^(-1/2) from Q^H B Q = V Λ V^H, once the columns have unit length.
pumice_status orthonormalize_once(workbench *bench, const combination *b, bool drops, pumice_matrix *q,
                                  pumice_matrix *spare, bool *was_near) {
    pumice_context *ctx = bench->ctx;
    SCRATCH(memory, ctx);
    int64_t k = q->columns, dropped = 0;
    pumice_matrix gram, vectors, dual = b ? block_at(spare->data, q->type, ctx->device, q->rows, k) : *q;
    double *values, *factors;
    *was_near = true;
    if (k == 0)
        return PUMICE_OK;
    TRY(take_block(&memory, q->type, ctx->device, k, k, &gram));
    TRY(take_block(&memory, q->type, ctx->device, k, k, &vectors));
    TRY(TAKE_ON_HOST(&memory, values, k));
    TRY(TAKE_ON_HOST(&memory, factors, k));
    if (b)
        TRY(multiply_by(bench, b, false, *q, dual));
    TRY(column_dots(bench, dual, *q, values));
    for (int64_t j = 0; j < k; j++) {
        if (values[j] < 0)
            return fail(ctx, PUMICE_NOT_POSITIVE_DEFINITE, "B is not positive definite");
        factors[j] = 1 / sqrt(values[j]), *was_near &= values[j] > 0.25;
    }
    TRY(scale_columns(bench, *q, factors));
    if (b)
        TRY(scale_columns(bench, dual, factors));
    TRY(inner_products(bench, *q, dual, gram));
    TRY(lowest_eigenpairs(ctx, gram, pumice_none(), k, values, vectors));
    if (b && values[0] < -cbrt(epsilon_of(q->type)) * values[k - 1])
        return fail(ctx, PUMICE_NOT_POSITIVE_DEFINITE, "B is not positive definite");
    double least = 16 * epsilon_of(q->type) * values[k - 1];
    while (drops && dropped < k && values[dropped] <= least)
        dropped++;
    *was_near &= dropped == k || values[dropped] > values[k - 1] / 4;
    for (int64_t j = 0; j < k; j++)
        factors[j] = 1 / sqrt(fmax(values[j], least));
    TRY(scale_columns(bench, vectors, factors));
    *spare = block_at(spare->data, q->type, ctx->device, q->rows, k - dropped);
    TRY(multiply_dense(ctx, 1, *q, false, block_of(vectors, 0, dropped, k, k - dropped), 0, *spare));
    swap_blocks(q, spare);
    return PUMICE_OK;
}

// Directions that the Gram matrix cannot resolve are amplified in this many passes, and after that dropped.
#define AMPLIFYING_PASSES 2
#define MOST_PASSES 5

pumice_status orthonormalize(workbench *bench, const combination *b, pumice_matrix *q, pumice_matrix *spare) {
    bool was_near = false;
    for (int pass = 0; pass < MOST_PASSES && !was_near; pass++)
        TRY(orthonormalize_once(bench, b, pass >= AMPLIFYING_PASSES, q, spare, &was_near));
    return PUMICE_OK;
}
