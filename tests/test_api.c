// What only C can ask for: views on the device, statuses, overlapping operands and cancelling.
#include <complex.h>
#include <math.h>
#include <stdbool.h>

#include "expect.h"

enum { N = 5, BATCH = 70, PADDED = 8 };

static double a[BATCH][N][N];
static double complex w[BATCH][N], v[BATCH][N][N];
#define A pumice_row_major(a, PUMICE_FLOAT64, N, N, BATCH)
#define W pumice_row_major(w, PUMICE_COMPLEX128, N, 1, BATCH)
#define V pumice_row_major(v, PUMICE_COMPLEX128, N, N, BATCH)

static void reset(void) {
    for (int k = 0; k < BATCH * N * N; k++)
        a[k / (N * N)][k / N % N][k % N] = sin((double)k * k);
    memset(w, 0xff, sizeof w);
    memset(v, 0xff, sizeof v);
}

static bool is_decomposed(int member) {
    bool holds = true;
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++) {
            double complex sum = -v[member][i][j] * w[member][j];
            for (int k = 0; k < N; k++)
                sum += a[member][i][k] * v[member][k][j];
            holds &= cabs(sum) < 1e-13;
        }
    }
    return holds;
}

static pumice_matrix allocate(pumice_context *ctx, pumice_type type, int rows, int columns) {
    pumice_matrix matrix;
    EXPECT(pumice_allocate(ctx, type, rows, columns, BATCH, &matrix) == PUMICE_OK);
    return matrix;
}

// An N x N column-major window with padding round it, whose batch runs backwards.
static pumice_matrix awkward_window(pumice_matrix storage) {
    pumice_matrix last = pumice_members(storage, BATCH - 1, BATCH);
    return (pumice_matrix){last.data, last.type, last.location, N, N, BATCH, 1, PADDED, -last.batch_stride};
}

static void test_views_and_statuses_on_the_device(pumice_context *ctx) {
    reset();
    a[3][1][1] = NAN;
    pumice_matrix input = allocate(ctx, PUMICE_FLOAT64, PADDED, PADDED), values = allocate(ctx, W.type, N, 1);
    pumice_matrix vectors = allocate(ctx, V.type, PADDED, PADDED), info = allocate(ctx, PUMICE_INT32, 1, 1);
    static double complex guard[BATCH][PADDED][PADDED];
    pumice_matrix host_guard = pumice_row_major(guard, V.type, PADDED, PADDED, BATCH);
    int32_t statuses[BATCH];
    EXPECT(pumice_copy(ctx, host_guard, vectors) == PUMICE_OK);
    EXPECT(pumice_copy(ctx, A, awkward_window(input)) == PUMICE_OK);
    EXPECT(pumice_eig(ctx, awkward_window(input), values, awkward_window(vectors), NULL, info.data) == PUMICE_OK);
    EXPECT(pumice_copy(ctx, values, W) == PUMICE_OK && pumice_copy(ctx, awkward_window(vectors), V) == PUMICE_OK);
    EXPECT(pumice_copy(ctx, info, pumice_row_major(statuses, PUMICE_INT32, 1, 1, BATCH)) == PUMICE_OK);
    EXPECT(pumice_copy(ctx, vectors, host_guard) == PUMICE_OK);
    for (int member = 0; member < BATCH; member++) {
        EXPECT(statuses[member] == (member == 3 ? PUMICE_NOT_FINITE : PUMICE_OK));
        EXPECT(is_decomposed(member) == (member != 3));
        for (int k = 0; k < PADDED; k++)
            EXPECT(guard[member][N][k] == 0 && guard[member][k][N] == 0);
    }
    EXPECT(pumice_eigvals(ctx, awkward_window(input), values, NULL, NULL) == PUMICE_NOT_FINITE);
    EXPECT(pumice_context_failed_member(ctx) == 3 && strstr(pumice_context_error(ctx), "matrix 3"));
    pumice_free(input), pumice_free(values), pumice_free(vectors), pumice_free(info);
}

static void test_schur_in_place_and_matmul(pumice_context *ctx) {
    reset();
    static double error[BATCH][N][N];
    pumice_matrix t = allocate(ctx, A.type, N, N), z = allocate(ctx, A.type, N, N);
    pumice_matrix product = pumice_column_major(error, A.type, N, N, BATCH);
    EXPECT(pumice_copy(ctx, A, t) == PUMICE_OK && pumice_schur(ctx, t, t, z, NULL, NULL) == PUMICE_OK);
    EXPECT(pumice_matmul(ctx, A, z, product, NULL) == PUMICE_OK && fabs(error[BATCH - 1][0][0]) > 1e-3);
    EXPECT(pumice_matmul(ctx, z, t, product, &(pumice_matmul_options){.alpha = {-1}, .beta = {1}}) == PUMICE_OK);
    for (int k = 0; k < BATCH * N * N; k++)
        EXPECT(fabs(error[k / (N * N)][k / N % N][k % N]) < 1e-13);
    pumice_free(t), pumice_free(z);
}

static void test_bad_arguments(pumice_context *ctx) {
    pumice_matrix wide = A, folded = V, empty = A;
    wide.columns = N - 1, folded.batch_stride = 0, empty.data = NULL;
    EXPECT(pumice_eig(ctx, wide, W, V, NULL, NULL) == PUMICE_BAD_ARGUMENT &&
           strstr(pumice_context_error(ctx), "square"));
    EXPECT(pumice_eig(ctx, A, W, A, NULL, NULL) == PUMICE_BAD_TYPE);
    EXPECT(pumice_eig(ctx, A, pumice_none(), V, NULL, NULL) == PUMICE_BAD_ARGUMENT);
    EXPECT(pumice_eig(ctx, A, W, folded, NULL, NULL) == PUMICE_BAD_ARGUMENT);
    EXPECT(pumice_eig(ctx, empty, W, V, NULL, NULL) == PUMICE_BAD_ARGUMENT);
    EXPECT(pumice_context_tune(ctx, "absent", 1) == PUMICE_BAD_ARGUMENT);
}

static int cancel_halfway(void *user, double fraction_done) { return (void)user, fraction_done >= 0.5; }

static void test_cancelling(pumice_context *ctx) {
    reset();
    pumice_context_tune(ctx, "chunk_bytes", 1);
    pumice_context_set_progress(ctx, cancel_halfway, NULL);
    EXPECT(pumice_eig(ctx, A, W, V, NULL, NULL) == PUMICE_CANCELLED);
    EXPECT(is_decomposed(0) && !is_decomposed(BATCH - 1));
}

static int cancel_at_once(void *user, double fraction_done) { return *(double *)user = fraction_done, 1; }

static void test_cancelling_inside_one_matrix(pumice_context *ctx) {
    enum { ORDER = 130 };
    static float large[ORDER][ORDER], values[ORDER][2];
    for (int k = 0; k < ORDER * ORDER; k++)
        large[k / ORDER][k % ORDER] = k / ORDER > k % ORDER + 1 ? 0 : (float)sin((double)k * k);
    double reported = 0;
    pumice_context_tune(ctx, "eig_cpu_core_max_n", ORDER - 1);
    pumice_context_tune(ctx, "eig_gpu_rounds_per_launch", 1);
    pumice_context_set_progress(ctx, cancel_at_once, &reported);
    EXPECT(pumice_eigvals(ctx, pumice_row_major(large, PUMICE_FLOAT32, ORDER, ORDER, 1),
                          pumice_row_major(values, PUMICE_COMPLEX64, ORDER, 1, 1), NULL, NULL) == PUMICE_CANCELLED);
    EXPECT(reported > 0 && reported < 1);
    reset();
    EXPECT(pumice_eig(ctx, A, W, V, NULL, NULL) == PUMICE_OK && is_decomposed(BATCH - 1));
}

int main(int argc, char **argv) {
    pumice_context *ctx = open_context(argc, argv), *other = open_context(argc, argv);
    test_views_and_statuses_on_the_device(ctx);
    test_schur_in_place_and_matmul(ctx);
    test_bad_arguments(ctx);
    test_cancelling(ctx);
    test_cancelling_inside_one_matrix(other);
    pumice_context_destroy(ctx);
    pumice_context_destroy(other);
}
