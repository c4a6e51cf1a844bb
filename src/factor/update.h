// The products that carry nearly all the work of a blocked factorisation, in the precision asked for.
#pragma once

#include "backend/gemm.h"

typedef struct {
    pumice_precision precision;
    int64_t base, deepest; // the largest order that a kernel takes, and the largest depth of a product
    void *packed;          // for operands in FP16 or BF16
} update_plan;

// In a lesser precision, the tiles factor this many times `base` columns at once.
#define NARROW_PANEL_BASES 4

// For the factorisation of `a`.
pumice_status plan_updates(pumice_context *ctx, pumice_matrix a, pumice_precision precision, update_plan *plan);
void release_updates(pumice_context *ctx, pumice_matrix a, const update_plan *plan);

// Where the recursion cuts a range: near the middle and at a multiple of `base`, but no later than the plan's depth.
int64_t split_point(const update_plan *plan, int64_t length, int64_t base);

// c -= a b, or conj(a) b.
pumice_status subtract_blocks(pumice_context *ctx, const update_plan *plan, pumice_matrix a, bool conjugates_a,
                              pumice_matrix b, pumice_matrix c);
// c -= a t^H on and below the diagonal, where t is the top rows of a. Entries above it may be spoilt.
pumice_status subtract_trapezoid(pumice_context *ctx, const update_plan *plan, pumice_matrix a, pumice_matrix c);
