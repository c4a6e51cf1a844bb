// Orthonormal bases of blocks of vectors.
#include <math.h>

#include "operator/operator.h"

pumice_status scale_columns(workbench *bench, pumice_matrix y, const double *factors) {
    SCRATCH(memory, bench->ctx);
    double *on_device;
    TRY(TAKE(&memory, on_device, y.columns));
    TRY(move_bytes(bench->ctx, factors, on_device, y.columns * sizeof *factors));
    return update(bench, (sweep){.y = y, .keep = ratio(1, on_device, NULL)});
}

pumice_status eigenpairs(pumice_context *ctx, pumice_matrix a, double *values, pumice_matrix vectors) {
    pumice_matrix w = block_at(values, pumice_real_type(a.type), PUMICE_CPU, a.rows, 1);
    const backend *device = backend_of(ctx->device);
    device->leave(ctx); // a public routine enters the device for itself
    pumice_status status = pumice_eigh(ctx, a, w, vectors, NULL, NULL);
    TRY(device->enter(ctx, ctx->device));
    for (int64_t i = a.rows - 1; is_single(a.type) && i >= 0; i--) {
        float narrow;
        __builtin_memcpy(&narrow, (char *)values + i * sizeof narrow, sizeof narrow);
        values[i] = narrow;
    }
    return status;
}

pumice_status project_out(pumice_context *ctx, pumice_matrix basis, pumice_matrix dual, pumice_matrix y) {
    if (basis.columns == 0)
        return PUMICE_OK;
    SCRATCH(memory, ctx);
    pumice_matrix components;
    TRY(take_block(&memory, y.type, ctx->device, basis.columns, y.columns, &components));
    TRY(multiply_dense(ctx, 1, dual, true, y, 0, components));
    return multiply_dense(ctx, -1, basis, false, components, 1, y);
}

// Directions that the Gram matrix cannot resolve are amplified in this many passes, and after that dropped.
#define AMPLIFYING_PASSES 2
#define MOST_PASSES 5

// Q = Q V Λ^(-1/2) from Q^H Q = V Λ V^H, repeated until that matrix was well conditioned.
pumice_status orthonormalize(workbench *bench, pumice_matrix *q, pumice_matrix *spare) {
    pumice_context *ctx = bench->ctx;
    for (int pass = 0; pass < MOST_PASSES && q->columns > 0; pass++) {
        SCRATCH(memory, ctx);
        int64_t k = q->columns, dropped = 0;
        pumice_matrix gram, vectors;
        double *values;
        TRY(take_block(&memory, q->type, ctx->device, k, k, &gram));
        TRY(take_block(&memory, q->type, ctx->device, k, k, &vectors));
        TRY(TAKE_ON_HOST(&memory, values, k));
        TRY(column_dots(bench, *q, *q, values));
        for (int64_t j = 0; j < k; j++)
            values[j] = 1 / sqrt(values[j]);
        TRY(scale_columns(bench, *q, values));
        TRY(multiply_dense(ctx, 1, *q, true, *q, 0, gram));
        TRY(eigenpairs(ctx, gram, values, vectors));
        double least = 16 * epsilon_of(q->type) * values[k - 1];
        while (pass >= AMPLIFYING_PASSES && dropped < k && values[dropped] <= least)
            dropped++;
        bool is_last = dropped == k || values[dropped] > values[k - 1] / 4;
        for (int64_t j = 0; j < k; j++)
            values[j] = 1 / sqrt(fmax(values[j], least));
        TRY(scale_columns(bench, vectors, values));
        *spare = block_at(spare->data, q->type, ctx->device, q->rows, k - dropped);
        TRY(multiply_dense(ctx, 1, *q, false, block_of(vectors, 0, dropped, k, k - dropped), 0, *spare));
        swap_blocks(q, spare);
        if (is_last)
            break;
    }
    return PUMICE_OK;
}
