// The derivatives from C: known values, absent operands and bad arguments.
#include <complex.h>
#include <math.h>

#include "expect.h"

static pumice_matrix real_matrix(double *data, int columns) {
    return pumice_row_major(data, PUMICE_FLOAT64, 2, columns, 1);
}

static pumice_matrix complex_matrix(double complex *data, int columns) {
    return pumice_row_major(data, PUMICE_COMPLEX128, 2, columns, 1);
}

static void expect_near(const double *found, const double *expected, int count) {
    for (int k = 0; k < count; k++)
        EXPECT(fabs(found[k] - expected[k]) < 1e-14);
}

// A = [3 1; 0 1] has the eigenvalue 3 with right vector (1, 0) and left vector (1, 1/2).
static void test_eig(pumice_context *ctx) {
    double a[] = {3, 1, 0, 1}, of_a[4], change[] = {0, 0, 1, 0};
    double complex w[2], v[4], of_w[] = {1, 0}, dw[2], dv[4];
    pumice_matrix values = complex_matrix(w, 1), vectors = complex_matrix(v, 2);
    EXPECT(pumice_eig(ctx, real_matrix(a, 2), values, vectors, &(pumice_eig_options){.sort = PUMICE_SORT_REAL}, NULL) ==
           PUMICE_OK);
    pumice_variation gradient = {real_matrix(of_a, 2), .w = complex_matrix(of_w, 1)};
    EXPECT(pumice_eig_reverse(ctx, values, vectors, &gradient, NULL) == PUMICE_OK);
    expect_near(of_a, (double[]){1, 0, 0.5, 0}, 4);
    pumice_variation forward = {real_matrix(change, 2), .w = complex_matrix(dw, 1), complex_matrix(dv, 2)};
    EXPECT(pumice_eig_forward(ctx, values, vectors, &forward, NULL) == PUMICE_OK);
    expect_near((double[]){creal(dw[0]), creal(dw[1]), cabs(dv[0]), creal(dv[2])}, (double[]){0.5, -0.5, 0, 0.5}, 4);

    EXPECT(pumice_eig_reverse(ctx, values, vectors, NULL, NULL) == PUMICE_BAD_ARGUMENT);
    EXPECT(pumice_eig_reverse(ctx, values, complex_matrix(v, 1), &gradient, NULL) == PUMICE_BAD_ARGUMENT);
    EXPECT(pumice_eig_reverse(ctx, values, real_matrix(a, 2), &gradient, NULL) == PUMICE_BAD_TYPE);
    EXPECT(pumice_eig_reverse(ctx, values, vectors, &gradient, &(pumice_derivative_options){.cluster_width = NAN}) ==
           PUMICE_BAD_ARGUMENT);
    gradient.b = gradient.a;
    EXPECT(pumice_eig_reverse(ctx, values, vectors, &gradient, NULL) == PUMICE_BAD_ARGUMENT);
}

// diag(2, 12) x = w diag(1, 4) x has w = a / b, and vectors of length 1 / sqrt(b).
static void test_pencil(pumice_context *ctx) {
    double w[] = {2, 3}, v[] = {1, 0, 0, 0.5}, of_w[] = {0, 1}, of_a[4], of_b[4], change[] = {0, 0, 0, 1}, dw[2], dv[4];
    pumice_variation gradient = {real_matrix(of_a, 2), real_matrix(of_b, 2), real_matrix(of_w, 1)};
    pumice_variation forward = {.b = real_matrix(change, 2), real_matrix(dw, 1), real_matrix(dv, 2)};
    EXPECT(pumice_eigh_reverse(ctx, real_matrix(w, 1), real_matrix(v, 2), &gradient, NULL) == PUMICE_OK);
    EXPECT(pumice_eigh_forward(ctx, real_matrix(w, 1), real_matrix(v, 2), &forward, NULL) == PUMICE_OK);
    expect_near(of_a, (double[]){0, 0, 0, 0.25}, 4);
    expect_near(of_b, (double[]){0, 0, 0, -0.75}, 4);
    expect_near(dw, (double[]){0, -0.75}, 2);
    expect_near(dv, (double[]){0, 0, 0, -0.0625}, 4);
}

int main(int argc, char **argv) {
    pumice_context *ctx = open_context(argc, argv);
    test_eig(ctx);
    test_pencil(ctx);
    EXPECT(pumice_context_tune(ctx, "derivative_team_max_n", 0) == PUMICE_OK);
    test_pencil(ctx);
    pumice_context_destroy(ctx);
    return 0;
}
