// The emulated GPU: cuBLAS and cuSOLVER. Operands are widened to complex128, and the CPU's BLAS multiplies them. A
// handle is a CPU context.
#include <complex.h>
#include <stdlib.h>

#include "core/narrow.h"

enum { SUCCESS = 0, ALLOCATION_FAILED = 3, INVALID_VALUE = 7 };
enum { PLAIN = 0, ADJOINT = 2, LEFT = 0, LOWER = 0, COMPUTE_TF32 = 77 };
enum { GENERAL, TRIANGULAR, UNIT_TRIANGULAR, HERMITIAN };

typedef double complex number;

PUMICE_API int cublasCreate_v2(pumice_context **handle) {
    return pumice_context_create(handle, PUMICE_CPU) == PUMICE_OK ? SUCCESS : ALLOCATION_FAILED;
}
PUMICE_API int cublasDestroy_v2(pumice_context *handle) { return pumice_context_destroy(handle), SUCCESS; }
PUMICE_API int cublasSetStream_v2(void *handle, void *stream) { return (void)handle, (void)stream, SUCCESS; }
PUMICE_API int cublasSetMathMode(void *handle, int mode) { return (void)handle, (void)mode, SUCCESS; }
PUMICE_API int cublasGetVersion_v2(void *handle, int *version) { return (void)handle, *version = 0, SUCCESS; }

static number load(pumice_type type, const void *data, int64_t k) {
    if (type == PUMICE_COMPLEX128 && (uintptr_t)data % sizeof(number) != 0) // cuBLAS would crash, even for a scalar
        abort();
    return type == PUMICE_FLOAT32      ? ((const float *)data)[k]
           : type == PUMICE_FLOAT64    ? ((const double *)data)[k]
           : type == PUMICE_COMPLEX64  ? ((const float complex *)data)[k]
           : type == PUMICE_COMPLEX128 ? ((const number *)data)[k]
                                       : load_narrow(type, data, k);
}

static void store(pumice_type type, void *data, int64_t k, number x) {
    if (type == PUMICE_FLOAT32)
        ((float *)data)[k] = (float)creal(x);
    else if (type == PUMICE_FLOAT64)
        ((double *)data)[k] = creal(x);
    else if (type == PUMICE_COMPLEX64)
        ((float complex *)data)[k] = (float complex)x;
    else if (type == PUMICE_COMPLEX128)
        ((number *)data)[k] = x;
    else
        store_narrow(type, data, k, creal(x));
}

static pumice_type real_type(pumice_type type) {
    return pumice_complex_type(type) == PUMICE_COMPLEX64 ? PUMICE_FLOAT32 : PUMICE_FLOAT64;
}

// An operand as it is stored.
typedef struct {
    pumice_type type;
    void *data;
    int leading, form, structure, half;
} stored;

static bool is_in_half(stored a, int i, int j) { return a.structure == GENERAL || (a.half == LOWER ? i >= j : i <= j); }

static number entry(stored a, int i, int j) {
    if (i == j && a.structure == UNIT_TRIANGULAR)
        return 1;
    if (!is_in_half(a, i, j))
        return a.structure == HERMITIAN ? conj(load(a.type, a.data, j + (int64_t)i * a.leading)) : 0;
    number x = load(a.type, a.data, i + (int64_t)j * a.leading);
    return i == j && a.structure == HERMITIAN ? creal(x) : x;
}

// form(a) by columns, for the caller to free.
static number *widened(stored a, int rows, int columns) {
    if (a.leading < MAX(1, a.form == PLAIN ? rows : columns))
        abort();
    number *x = calloc((size_t)rows * columns + 1, sizeof *x);
    for (int j = 0; j < columns; j++)
        for (int i = 0; i < rows; i++)
            x[i + (size_t)j * rows] = a.form == PLAIN     ? entry(a, i, j)
                                      : a.form == ADJOINT ? conj(entry(a, j, i))
                                                          : entry(a, j, i);
    return x;
}

static void round_to_tf32(number *x, size_t count) {
    for (size_t k = 0; k < 2 * count; k++) {
        int exponent;
        double fraction = frexp(((double *)x)[k], &exponent);
        ((double *)x)[k] = ldexp(rint(ldexp(fraction, 11)), exponent - 11);
    }
}

// c = alpha a b + beta c, in the stored half of c.
static int multiply(pumice_context *handle, int m, int n, int k, number alpha, stored a, stored b, number beta,
                    stored c, bool in_tf32) {
    number *x = widened(a, m, k), *y = widened(b, k, n), *z = calloc((size_t)m * n + 1, sizeof *z);
    round_to_tf32(x, in_tf32 ? (size_t)m * k : 0);
    round_to_tf32(y, in_tf32 ? (size_t)k * n : 0);
    pumice_status status = pumice_matmul(handle, pumice_column_major(x, PUMICE_COMPLEX128, m, k, 1),
                                         pumice_column_major(y, PUMICE_COMPLEX128, k, n, 1),
                                         pumice_column_major(z, PUMICE_COMPLEX128, m, n, 1), NULL);
    for (int j = 0; j < n; j++) {
        for (int i = 0; i < m; i++) {
            if (!is_in_half(c, i, j))
                continue;
            number sum = alpha * z[i + (size_t)j * m] + (beta == 0 ? 0 : beta * entry(c, i, j));
            store(c.type, c.data, i + (int64_t)j * c.leading, i == j && c.structure == HERMITIAN ? creal(sum) : sum);
        }
    }
    free(x), free(y), free(z);
    return status == PUMICE_OK && c.leading >= m ? SUCCESS : INVALID_VALUE;
}

static pumice_type type_of(int data_type) {
    return (pumice_type[]){[0] = PUMICE_FLOAT32,   [1] = PUMICE_FLOAT64,    [2] = PUMICE_FLOAT16,
                           [4] = PUMICE_COMPLEX64, [5] = PUMICE_COMPLEX128, [14] = PUMICE_BFLOAT16}[data_type];
}

static stored member_of(char *data, int data_type, long long offset, int leading, int form) {
    pumice_type type = type_of(data_type);
    return (stored){type, data ? data + offset * (long long)pumice_type_size(type) : NULL, leading, form};
}

PUMICE_API int cublasGemmStridedBatchedEx(pumice_context *handle, int ta, int tb, int m, int n, int k,
                                          const void *alpha, void *a, int a_type, int lda, long long sa, void *b,
                                          int b_type, int ldb, long long sb, const void *beta, void *c, int c_type,
                                          int ldc, long long sc, int batch, int compute, int algorithm) {
    (void)algorithm;
    pumice_type scalars = is_narrow_type(type_of(c_type)) ? PUMICE_FLOAT32 : type_of(c_type);
    int result = SUCCESS;
    for (int member = 0; member < batch && result == SUCCESS; member++)
        result = multiply(handle, m, n, k, load(scalars, alpha, 0), member_of(a, a_type, member * sa, lda, ta),
                          member_of(b, b_type, member * sb, ldb, tb), load(scalars, beta, 0),
                          member_of(c, c_type, member * sc, ldc, PLAIN), compute == COMPUTE_TF32);
    return result;
}

PUMICE_API int cublasGemmEx(pumice_context *handle, int ta, int tb, int m, int n, int k, const void *alpha, void *a,
                            int a_type, int lda, void *b, int b_type, int ldb, const void *beta, void *c, int c_type,
                            int ldc, int compute, int algorithm) {
    return cublasGemmStridedBatchedEx(handle, ta, tb, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0, beta, c,
                                      c_type, ldc, 0, 1, compute, algorithm);
}

PUMICE_API int cublasGemmBatchedEx(pumice_context *handle, int ta, int tb, int m, int n, int k, const void *alpha,
                                   void **a, int a_type, int lda, void **b, int b_type, int ldb, const void *beta,
                                   void **c, int c_type, int ldc, int batch, int compute, int algorithm) {
    int result = SUCCESS;
    for (int member = 0; member < batch && result == SUCCESS; member++)
        result = cublasGemmEx(handle, ta, tb, m, n, k, alpha, a[member], a_type, lda, b[member], b_type, ldb, beta,
                              c[member], c_type, ldc, compute, algorithm);
    return result;
}

#define TRIANGLE_PARAMETERS                                                                                            \
    pumice_context *handle, int side, int half, int form, int is_unit, int m, int n, const void *alpha, void *a,       \
        int lda, void *b, int ldb
#define TRIANGLE_ARGUMENTS handle, side, half, form, is_unit, m, n, alpha, a, lda, b, ldb

// On the right, the rows of b are solved with the transpose.
static int trsm(pumice_type type, TRIANGLE_PARAMETERS) {
    (void)handle;
    int order = side == LEFT ? m : n;
    number *t = widened((stored){type, a, lda, form, TRIANGULAR + is_unit, half}, order, order);
    number *x = widened((stored){type, b, ldb}, m, n);
    bool is_forward = ((half == LOWER) == (form == PLAIN)) == (side == LEFT);
    size_t along = side == LEFT ? 1 : m, across = side == LEFT ? m : 1, down = side == LEFT ? 1 : order;
    for (int line = 0; line < m + n - order; line++) {
        for (int step = 0; step < order; step++) {
            int j = is_forward ? step : order - 1 - step;
            number *y = x + line * across, *column = t + (size_t)j * (order + 1 - down);
            y[j * along] /= column[j * down];
            for (int i = is_forward ? j + 1 : 0; i < (is_forward ? order : j); i++)
                y[i * along] -= column[i * down] * y[j * along];
        }
    }
    for (int64_t e = 0; e < (int64_t)m * n; e++)
        store(type, b, e % m + e / m * ldb, alpha ? load(type, alpha, 0) * x[e] : x[e]);
    free(t), free(x);
    return SUCCESS;
}

#define PAIR_PARAMETERS                                                                                                \
    pumice_context *handle, int first, int second, int m, int n, const void *alpha, void *a, int lda, void *b,         \
        int ldb, const void *beta, void *c, int ldc
#define PAIR_ARGUMENTS handle, first, second, m, n, alpha, a, lda, b, ldb, beta, c, ldc

// The options are the side and the half.
static int hemm(pumice_type type, PAIR_PARAMETERS) {
    stored factors[2] = {{type, a, lda, PLAIN, HERMITIAN, second}, {type, b, ldb}};
    return multiply(handle, m, n, first == LEFT ? m : n, load(type, alpha, 0), factors[first], factors[!first],
                    load(type, beta, 0), (stored){type, c, ldc}, false);
}

#define HERK_PARAMETERS                                                                                                \
    pumice_context *handle, int half, int form, int n, int k, const void *alpha, void *a, int lda, const void *beta,   \
        void *c, int ldc
#define HERK_ARGUMENTS handle, half, form, n, k, alpha, a, lda, beta, c, ldc

static int herk(pumice_type type, HERK_PARAMETERS) {
    return multiply(handle, n, n, k, load(real_type(type), alpha, 0), (stored){type, a, lda, form},
                    (stored){type, a, lda, form == PLAIN ? ADJOINT : PLAIN}, load(real_type(type), beta, 0),
                    (stored){type, c, ldc, PLAIN, HERMITIAN, half}, false);
}

// ---- cuSOLVER's QR, unblocked. Its handle is never used. ----

PUMICE_API int cusolverDnCreate(void **handle) { return *handle = handle, SUCCESS; }
PUMICE_API int cusolverDnDestroy(void *handle) { return (void)handle, SUCCESS; }
PUMICE_API int cusolverDnSetStream(void *handle, void *stream) { return (void)handle, (void)stream, SUCCESS; }

// The columns after k are multiplied by I - tau v v^H, where v is 1 and then column k below the diagonal.
static void reflect(stored a, int m, int n, int k, number tau) {
    for (int j = k + 1; j < n; j++) {
        number sum = entry(a, k, j);
        for (int i = k + 1; i < m; i++)
            sum += conj(entry(a, i, k)) * entry(a, i, j);
        for (int i = k; i < m; i++)
            store(a.type, a.data, i + (int64_t)j * a.leading,
                  entry(a, i, j) - tau * sum * (i == k ? 1 : entry(a, i, k)));
    }
}

static int geqrf(stored a, int m, int n, void *taus) {
    for (int k = 0; k < MIN(m, n); k++) {
        long double complex head = entry(a, k, k); // for its range
        long double rest = fabsl(cimagl(head));
        for (int i = k + 1; i < m; i++)
            rest = hypotl(rest, cabsl(entry(a, i, k)));
        long double beta = rest == 0 ? creall(head) : -copysignl(hypotl(creall(head), rest), creall(head));
        store(a.type, taus, k, rest == 0 ? 0 : (beta - head) / beta);
        for (int i = k; i < m && rest != 0; i++)
            store(a.type, a.data, i + (int64_t)k * a.leading, i == k ? beta : entry(a, i, k) / (head - beta));
        reflect(a, m, n, k, conj(load(a.type, taus, k)));
    }
    return SUCCESS;
}

static int orgqr(stored a, int m, int n, const void *taus) {
    for (int k = n - 1; k >= 0; k--) {
        number tau = load(a.type, taus, k);
        reflect(a, m, n, k, tau);
        for (int i = 0; i < m; i++)
            store(a.type, a.data, i + (int64_t)k * a.leading, i < k ? 0 : i == k ? 1 - tau : -tau * entry(a, i, k));
    }
    return SUCCESS;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)
// clang-format off
#define EXPORT_FOR(type, letter, kind, form_q)                                                                           \
    PUMICE_API int cublas##letter##trsm_v2(TRIANGLE_PARAMETERS) { return trsm(type, TRIANGLE_ARGUMENTS); }             \
    PUMICE_API int cublas##letter##trsv_v2(void *handle, int half, int form, int is_unit, int n, void *a, int lda,     \
                                           void *x) {                                                                  \
        return trsm(type, handle, LEFT, half, form, is_unit, n, 1, NULL, a, lda, x, n);                                \
    }                                                                                                                  \
    PUMICE_API int cublas##letter##kind##mv_v2(void *handle, int half, int n, const void *alpha, void *a, int lda,     \
                                               void *x, int x_step, const void *beta, void *y) {                       \
        return hemm(type, handle, LEFT, half, n, 1, alpha, a, lda, x, n, beta, y, n);                                  \
    }                                                                                                                  \
    PUMICE_API int cusolverDn##letter##geqrf_bufferSize(void *handle, int m, int n, void *a, int lda, int *length) {   \
        return *length = 1, SUCCESS;                                                                                   \
    }                                                                                                                  \
    PUMICE_API int cusolverDn##letter##form_q##_bufferSize(void *handle, int m, int n, int k, void *a, int lda,        \
                                                           void *taus, int *length) {                                  \
        return *length = 1, SUCCESS;                                                                                   \
    }                                                                                                                  \
    PUMICE_API int cusolverDn##letter##geqrf(void *handle, int m, int n, void *a, int lda, void *taus) {               \
        return geqrf((stored){type, a, lda}, m, n, taus);                                                              \
    }                                                                                                                  \
    PUMICE_API int cusolverDn##letter##form_q(void *handle, int m, int n, int k, void *a, int lda, void *taus) {       \
        return orgqr((stored){type, a, lda}, m, n, taus);                                                              \
    }                                                                                                                  \
    PUMICE_API int cublas##letter##kind##mm_v2(PAIR_PARAMETERS) { return hemm(type, PAIR_ARGUMENTS); }                 \
    PUMICE_API int cublas##letter##kind##rk_v2(HERK_PARAMETERS) { return herk(type, HERK_ARGUMENTS); }

EXPORT_FOR(PUMICE_FLOAT32, S, sy, orgqr)
EXPORT_FOR(PUMICE_FLOAT64, D, sy, orgqr)
EXPORT_FOR(PUMICE_COMPLEX64, C, he, ungqr)
EXPORT_FOR(PUMICE_COMPLEX128, Z, he, ungqr)
// NOLINTEND(misc-unused-parameters)
