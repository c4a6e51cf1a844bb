// Blocked substitution, within the factorisations.
#pragma once

#include "factor/update.h"

static inline pumice_matrix rows_of(pumice_matrix a, int64_t first, int64_t count) {
    return block_of(a, first, 0, count, a.columns);
}

// b = t⁻¹ b, where row i of b is zero from column i + `reach` on.
pumice_status substitute_halves(pumice_context *ctx, const update_plan *plan, triangle t, pumice_matrix b,
                                int64_t reach);
