#include "factor/blocked.h"

#include "backend/entries.h"
#ifdef HAS_GPU
#include "backend/cuda/gpu.h"
#endif

pumice_status factor_definite(pumice_context *ctx, pumice_matrix a, pumice_precision precision) {
#ifdef HAS_GPU
    if (a.location != PUMICE_CPU)
        return factor_definite_on_gpu(ctx, a, precision);
#endif
    return (void)precision, factor_definite_on_cpu(ctx, a);
}

pumice_status factor_general(pumice_context *ctx, pumice_matrix a, pumice_matrix order, int32_t *exchanges,
                             pumice_precision precision) {
#ifdef HAS_GPU
    if (a.location != PUMICE_CPU)
        return factor_general_on_gpu(ctx, a, order, exchanges, precision);
#endif
    return (void)precision, factor_general_on_cpu(ctx, a, order, exchanges);
}

pumice_status library_qr(pumice_context *ctx, pumice_matrix a, pumice_matrix tau, bool forms_q) {
#ifdef HAS_GPU
    if (a.location != PUMICE_CPU)
        return cusolver_qr(ctx, a, tau, forms_q);
#endif
    return lapack_qr(ctx, a, tau, forms_q);
}

pumice_status substitute(pumice_context *ctx, triangle t, pumice_matrix b) {
#ifdef HAS_GPU
    if (b.location != PUMICE_CPU && !is_empty(b))
        return substitute_on_gpu(ctx, t, b, false);
#endif
    return triangular_solve(ctx, ON_LEFT, t, b);
}

pumice_status invert_lower(pumice_context *ctx, pumice_matrix l, bool is_unit, pumice_matrix inverse) {
#ifdef HAS_GPU
    if (l.location != PUMICE_CPU) {
        TRY(map_entries(ctx, &(entry_source){.part = IDENTITY_MATRIX}, inverse, false));
        return substitute_on_gpu(ctx, (triangle){l, LOWER_HALF, PLAIN, is_unit}, inverse, true);
    }
#endif
    TRY(map_entries(ctx, &(entry_source){l, is_unit ? UNIT_HALF : ONE_HALF}, inverse, false));
    return invert_lower_on_cpu(ctx, inverse, is_unit);
}
