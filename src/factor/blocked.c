#include "factor/blocked.h"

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
