// The Turing instability of the Brusselator on an interval with closed ends:
//
//     u_t = A - (B + 1) u + u² v + DU u_xx,    v_t = B u - u² v + DV v_xx.
//
// The uniform state (A, B / A) is stable until B passes a threshold. This program builds the Jacobian of the
// discretised equations for many values of B, finds all their eigenvalues in one call, and locates the threshold where
// the rightmost one crosses zero.
#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "pumice.h"

enum { CELLS = 16, N = 2 * CELLS, SWEEP = 10000 };
static const double A = 3, DU = 1, DV = 9, SPACING = 0.5, FIRST_B = 2, LAST_B = 6;

static double parameter(int member) { return FIRST_B + (LAST_B - FIRST_B) * member / (SWEEP - 1); }

static void fill_jacobian(double b, double jacobian[N][N]) {
    for (int cell = 0; cell < CELLS; cell++) {
        int u = 2 * cell, v = u + 1;
        jacobian[u][u] = b - 1, jacobian[u][v] = A * A;
        jacobian[v][u] = -b, jacobian[v][v] = -A * A;
        for (int neighbour = cell - 1; neighbour <= cell + 1; neighbour += 2) {
            for (int species = 0; species < 2 && neighbour >= 0 && neighbour < CELLS; species++) {
                double rate = (species == 0 ? DU : DV) / (SPACING * SPACING);
                jacobian[u + species][2 * neighbour + species] += rate;
                jacobian[u + species][u + species] -= rate;
            }
        }
    }
}

// The cosine mode with Laplacian eigenvalue -q turns unstable where the determinant of its 2 x 2 block vanishes.
static double analytic_threshold(void) {
    double threshold = INFINITY;
    for (int mode = 1; mode < CELLS; mode++) {
        double q = pow(2 * sin(mode * acos(-1) / (2 * CELLS)) / SPACING, 2);
        threshold = fmin(threshold, (1 + DU * q) * (1 + A * A / (DV * q)));
    }
    return threshold;
}

static double growth_rate(const double complex w[N]) {
    double rate = -INFINITY;
    for (int i = 0; i < N; i++)
        rate = fmax(rate, creal(w[i]));
    return rate;
}

static double found_threshold(double complex (*w)[N]) {
    for (int member = 1; member < SWEEP; member++) {
        double before = growth_rate(w[member - 1]), after = growth_rate(w[member]);
        if (after > 0)
            return parameter(member - 1) + (parameter(member) - parameter(member - 1)) * before / (before - after);
    }
    return NAN;
}

// ||J V - V diag(w)|| / ||J||
static double residual(double jacobian[N][N], const double complex w[N], double complex v[N][N]) {
    double error = 0, size = 0;
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++) {
            double complex sum = -v[i][j] * w[j];
            for (int k = 0; k < N; k++)
                sum += jacobian[i][k] * v[k][j];
            error += creal(sum) * creal(sum) + cimag(sum) * cimag(sum);
            size += jacobian[i][j] * jacobian[i][j];
        }
    }
    return sqrt(error / size);
}

static void check(pumice_context *ctx, pumice_status status) {
    if (status != PUMICE_OK) {
        fprintf(stderr, "%s\n", pumice_context_error(ctx));
        exit(EXIT_FAILURE);
    }
}

static double now(void) {
    struct timespec time;
    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// Returns the seconds that a call takes with its data on the device, once the first call has loaded the kernels.
static double solve(pumice_context *ctx, pumice_matrix a, pumice_matrix w, pumice_matrix v) {
    pumice_matrix host[] = {a, w, v}, device[3];
    for (int k = 0; k < 3; k++)
        check(ctx, pumice_allocate(ctx, host[k].type, host[k].rows, host[k].columns, host[k].batch, &device[k]));
    check(ctx, pumice_copy(ctx, a, device[0]));
    check(ctx, pumice_eig(ctx, device[0], device[1], device[2], NULL, NULL));
    double start = now();
    check(ctx, pumice_eig(ctx, device[0], device[1], device[2], NULL, NULL));
    double seconds = now() - start;
    check(ctx, pumice_copy(ctx, device[1], w));
    check(ctx, pumice_copy(ctx, device[2], v));
    for (int k = 0; k < 3; k++)
        pumice_free(device[k]);
    return seconds;
}

int main(void) {
    static double jacobians[SWEEP][N][N];
    static double complex w[SWEEP][N], v[SWEEP][N][N];
    for (int member = 0; member < SWEEP; member++)
        fill_jacobian(parameter(member), jacobians[member]);

    pumice_context *ctx;
    pumice_description device;
    pumice_status status = pumice_context_create(&ctx, pumice_gpu_count() > 0 ? PUMICE_CUDA(0) : PUMICE_CPU);
    check(ctx, status);
    check(ctx, pumice_describe(ctx, &device));
    double seconds =
        solve(ctx, pumice_row_major(jacobians, PUMICE_FLOAT64, N, N, SWEEP),
              pumice_row_major(w, PUMICE_COMPLEX128, N, 1, SWEEP), pumice_row_major(v, PUMICE_COMPLEX128, N, N, SWEEP));
    pumice_context_destroy(ctx);

    double worst = 0, found = found_threshold(w), expected = analytic_threshold();
    for (int member = 0; member < SWEEP; member++)
        worst = fmax(worst, residual(jacobians[member], w[member], v[member]));
    printf("Brusselator, B from %g to %g: %d Jacobians of %d x %d on %s\n", FIRST_B, LAST_B, SWEEP, N, N, device.name);
    printf("threshold found    B = %.8f\n", found);
    printf("analytic threshold B = %.8f\n", expected);
    printf("largest residual   %.2g\n", worst);
    printf("time               %.3g ms\n", 1e3 * seconds);
    return fabs(found - expected) < 1e-6 && worst < 1e-13 ? EXIT_SUCCESS : EXIT_FAILURE;
}
