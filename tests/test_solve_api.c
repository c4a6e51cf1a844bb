// What only C can ask of the solves and products: factors in its own memory, groups, and its own routines.
#include <math.h>
#include <stdbool.h>

#include "expect.h"

enum { N = 40, BATCH = 3 };

static double a[BATCH][N][N], b[BATCH][N], x[BATCH][N];
#define A pumice_column_major(a, PUMICE_FLOAT64, N, N, BATCH)
#define B pumice_column_major(b, PUMICE_FLOAT64, N, 1, BATCH)
#define X pumice_column_major(x, PUMICE_FLOAT64, N, 1, BATCH)

// The solution is all ones.
static void reset(void) {
    memset(b, 0, sizeof b);
    for (int k = 0; k < BATCH * N * N; k++)
        b[k / (N * N)][k % N] += a[k / (N * N)][k / N % N][k % N] = sin((double)k * k) + 9 * (k / N % N == k % N);
}

static bool is_all_ones(const double *vector) {
    bool holds = true;
    for (int i = 0; i < N; i++)
        holds &= fabs(vector[i] - 1) < 1e-13;
    return holds;
}

static pumice_matrix on_device(pumice_context *ctx, pumice_matrix given) {
    pumice_matrix copy;
    EXPECT(pumice_allocate(ctx, given.type, given.rows, given.columns, given.batch, &copy) == PUMICE_OK);
    EXPECT(!given.data || pumice_copy(ctx, given, copy) == PUMICE_OK);
    return copy;
}

static int own_calls;

// It serves only the call below.
static void own_sgemm(const char *ta, const char *tb, const int *m, const int *n, const int *k, const float *alpha,
                      const float *left, const int *lda, const float *right, const int *ldb, const float *beta,
                      float *c, const int *ldc) {
    EXPECT(*ta == 'N' && *tb == 'N' && *m == 1 && *n == 2 && *k == 1 && *lda == 1 && *ldb == 1 && *ldc == 1 &&
           *beta == 0);
    for (int j = 0; j < *n; j++)
        c[j] = *alpha * *left * right[j];
    own_calls++;
}

static int refusing_gemm(void) { return own_calls++, 8; } // cuBLAS's status for a GPU that is too old

static void test_own_routines(pumice_context *ctx, pumice_device device) {
    pumice_routine routines[] = {{"sgemm", (pumice_function)own_sgemm},
                                 {"cublasGemmStridedBatchedEx", (pumice_function)refusing_gemm},
                                 {"unheard_of", NULL}};
    pumice_routine_table table = {routines, 3, 32, false};
    EXPECT(pumice_use_routines(device, &table) == PUMICE_OK);
    float left = 3, right[2] = {1, 2}, product[2][2];
    pumice_matrix shared_left = {&left, PUMICE_FLOAT32, PUMICE_CPU, 1, 1, 2, 1, 1, 0};
    pumice_matrix shared_right = {right, PUMICE_FLOAT32, PUMICE_CPU, 1, 2, 2, 1, 1, 0};
    EXPECT(pumice_context_tune(ctx, "matmul_tiny_max_n", 0) == PUMICE_OK);
    pumice_status status =
        pumice_matmul(ctx, shared_left, shared_right, pumice_column_major(product, PUMICE_FLOAT32, 1, 2, 2), NULL);
    EXPECT(device == PUMICE_CPU ? status == PUMICE_OK && own_calls == 2 && product[1][1] == 6
                                : status == PUMICE_NOT_SUPPORTED && own_calls == 1);
    pumice_description found;
    EXPECT(pumice_describe(ctx, &found) == PUMICE_OK && found.has_library &&
           found.is_serialized == (device == PUMICE_CPU));
    EXPECT(pumice_has_routine(device, device == PUMICE_CPU ? "zgetrf" : "cublasZtrsm") &&
           !pumice_has_routine(device, "unheard_of"));
    EXPECT(pumice_use_routines(device, &table) == PUMICE_BAD_ARGUMENT);
}

static void test_solving_in_place(pumice_context *ctx) {
    reset();
    memset(a[1], 0, sizeof a[1]);
    EXPECT(pumice_solve(ctx, A, B, B, NULL, NULL) == PUMICE_SINGULAR && pumice_context_failed_member(ctx) == 1);
    EXPECT(is_all_ones(b[0]) && isnan(b[1][0]) && is_all_ones(b[2]));
}

static void test_factors(pumice_context *ctx) {
    for (pumice_precision precision = PUMICE_PRECISION_FULL; precision <= PUMICE_PRECISION_FP32; precision++) {
        reset();
        bool is_full = precision == PUMICE_PRECISION_FULL;
        pumice_factors f = {
            A, on_device(ctx, pumice_row_major(NULL, is_full ? PUMICE_FLOAT64 : PUMICE_FLOAT32, N, N, BATCH)),
            on_device(ctx, pumice_row_major(NULL, PUMICE_INT32, N, 3, BATCH)), precision};
        EXPECT(pumice_lu_factor(ctx, &f, NULL) == PUMICE_OK);
        f.a = pumice_none();
        EXPECT(pumice_lu_solve(ctx, &f, pumice_members(B, 0, 1), pumice_members(X, 0, 1), NULL, NULL) ==
               PUMICE_BAD_ARGUMENT);
        pumice_factors last = {is_full ? pumice_none() : pumice_members(A, 2, 1), pumice_members(f.triangles, 2, 1),
                               pumice_members(f.pivots, 2, 1), precision};
        EXPECT(pumice_lu_solve(ctx, &last, pumice_members(B, 2, 1), pumice_members(X, 0, 1), NULL, NULL) == PUMICE_OK);
        EXPECT(is_all_ones(x[0]));
        pumice_free(f.triangles);
        pumice_free(f.pivots);
    }
    EXPECT(pumice_lu_factor(ctx, NULL, NULL) == PUMICE_BAD_ARGUMENT);
    EXPECT(pumice_solve(ctx, A, B, X, &(pumice_solve_options){.precision = 99}, NULL) == PUMICE_BAD_ARGUMENT);
}

// The first group is x_2 = 2 A_0 1 and x_0 = 2 A_2 1; the second, x_1 = the transpose of every other row of A_1
// times 1.
static void test_groups(pumice_context *ctx) {
    reset();
    double ones[N];
    for (int i = 0; i < N; i++)
        ones[i] = 1;
    pumice_matrix left = on_device(ctx, A), right = on_device(ctx, pumice_column_major(ones, PUMICE_FLOAT64, N, 1, 1));
    pumice_matrix result = on_device(ctx, X);
    void *lefts[] = {left.data, pumice_members(left, 2, 1).data, pumice_members(left, 1, 1).data};
    void *rights[] = {right.data, right.data};
    void *results[] = {pumice_members(result, 2, 1).data, result.data, pumice_members(result, 1, 1).data};
    pumice_matrix turned = {NULL, left.type, left.location, N, N / 2, 1, left.column_stride, 2 * left.row_stride};
    pumice_matrix shorter = {NULL, right.type, right.location, N / 2, 1, 1, 1, 1};
    pumice_matmul_group groups[] = {{pumice_members(left, 0, 2), right, result, lefts, rights, results, {{2}}},
                                    {turned, shorter, result, lefts + 2, rights, results + 2, {{1}}}};
    EXPECT(pumice_matmul_grouped(ctx, groups, 2) == PUMICE_OK && pumice_copy(ctx, result, X) == PUMICE_OK);
    for (int i = 0; i < N; i++) {
        double sum = 0;
        for (int k = 0; k < N; k += 2)
            sum += a[1][i][k];
        EXPECT(fabs(x[2][i] - 2 * b[0][i]) + fabs(x[0][i] - 2 * b[2][i]) + fabs(x[1][i] - sum) < 1e-12);
    }
    groups[1].b.rows++;
    EXPECT(pumice_matmul_grouped(ctx, groups, 2) == PUMICE_BAD_ARGUMENT);
    pumice_free(left), pumice_free(right), pumice_free(result);
}

// The program's own routines stay, so they are tested in a process of their own.
int main(int argc, char **argv) {
    pumice_context *ctx = open_context(argc, argv);
    if (getenv("TEST_OWN_ROUTINES")) {
        test_own_routines(ctx, strcmp(argv[1], "cuda") == 0 ? PUMICE_CUDA(0) : PUMICE_CPU);
    } else {
        test_solving_in_place(ctx);
        test_factors(ctx);
        test_groups(ctx);
    }
    pumice_context_destroy(ctx);
    return 0;
}
