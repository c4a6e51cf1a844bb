// The emulated GPU: cuBLAS, served by the CPU's BLAS. A handle is a CPU context.
#include "pumice.h"

enum { SUCCESS = 0, INVALID_VALUE = 7 };
enum { ADJOINT = 2 };

PUMICE_API int cublasCreate_v2(pumice_context **handle) { return pumice_context_create(handle, PUMICE_CPU); }
PUMICE_API int cublasDestroy_v2(pumice_context *handle) { return pumice_context_destroy(handle), SUCCESS; }
PUMICE_API int cublasSetStream_v2(void *handle, void *stream) { return (void)handle, (void)stream, SUCCESS; }
PUMICE_API int cublasGetVersion_v2(void *handle, int *version) { return (void)handle, *version = 0, SUCCESS; }

static void widen(const void *number, pumice_type type, double wide[2]) {
    for (int part = 0; part < (type == pumice_complex_type(type) ? 2 : 1); part++)
        wide[part] = pumice_complex_type(type) == PUMICE_COMPLEX64 ? ((const float *)number)[part]
                                                                   : ((const double *)number)[part];
}

#define GEMM_PARAMETERS                                                                                                \
    pumice_context *handle, int ta, int tb, int m, int n, int k, const void *alpha, void *a, int lda, long long sa,    \
        void *b, int ldb, long long sb, const void *beta, void *c, int ldc, long long sc, int batch
#define GEMM_ARGUMENTS handle, ta, tb, m, n, k, alpha, a, lda, sa, b, ldb, sb, beta, c, ldc, sc, batch

// A conjugated copy of a transposed operand, for the caller to free.
static pumice_matrix conjugated(pumice_context *handle, pumice_matrix a) {
    pumice_matrix copy;
    pumice_allocate(handle, a.type, a.rows, a.columns, a.batch, &copy);
    pumice_copy(handle, a, copy);
    for (int64_t k = 0; k < a.rows * a.columns * a.batch; k++) {
        if (a.type == PUMICE_COMPLEX64)
            ((float *)copy.data)[2 * k + 1] *= -1;
        else if (a.type == PUMICE_COMPLEX128)
            ((double *)copy.data)[2 * k + 1] *= -1;
    }
    return copy;
}

static int gemm(pumice_type type, GEMM_PARAMETERS) {
    if (lda < (ta ? k : m) || ldb < (tb ? n : k) || ldc < m || lda < 1 || ldb < 1)
        return INVALID_VALUE;
    pumice_matmul_options options = {{0}, {0}};
    widen(alpha, type, options.alpha);
    widen(beta, type, options.beta);
    pumice_matrix left = {a, type, PUMICE_CPU, m, k, batch, ta ? lda : 1, ta ? 1 : lda, sa};
    pumice_matrix right = {b, type, PUMICE_CPU, k, n, batch, tb ? ldb : 1, tb ? 1 : ldb, sb};
    pumice_matrix product = {c, type, PUMICE_CPU, m, n, batch, 1, ldc, sc};
    left = ta == ADJOINT ? conjugated(handle, left) : left;
    right = tb == ADJOINT ? conjugated(handle, right) : right;
    pumice_status status = pumice_matmul(handle, left, right, product, &options);
    pumice_free(ta == ADJOINT ? left : pumice_none());
    pumice_free(tb == ADJOINT ? right : pumice_none());
    return status == PUMICE_OK ? SUCCESS : INVALID_VALUE;
}

PUMICE_API int cublasSgemmStridedBatched(GEMM_PARAMETERS) { return gemm(PUMICE_FLOAT32, GEMM_ARGUMENTS); }
PUMICE_API int cublasDgemmStridedBatched(GEMM_PARAMETERS) { return gemm(PUMICE_FLOAT64, GEMM_ARGUMENTS); }
PUMICE_API int cublasCgemmStridedBatched(GEMM_PARAMETERS) { return gemm(PUMICE_COMPLEX64, GEMM_ARGUMENTS); }
PUMICE_API int cublasZgemmStridedBatched(GEMM_PARAMETERS) { return gemm(PUMICE_COMPLEX128, GEMM_ARGUMENTS); }
