// Selection, incomplete factors and the iterative solvers through the C API.
#include <math.h>

#include "expect.h"

enum { N = 48, PAIRS = 2 };

// The second difference. With `reversed`, its rows come in the opposite order, which leaves zeros on the diagonal.
static pumice_operator *second_difference(pumice_context *ctx, int reversed) {
    int32_t starts[N + 1] = {0}, indices[3 * N], count = 0;
    double values[3 * N];
    for (int row = 0; row < N; starts[++row] = count)
        for (int i = reversed ? N - 1 - row : row, j = i - 1; j <= i + 1; j++)
            if (0 <= j && j < N)
                indices[count] = j, values[count++] = i == j ? 2 : -1;
    pumice_term term = {PUMICE_CSR, N, N, pumice_row_major(values, PUMICE_FLOAT64, count, 1, 1), starts, indices, 32};
    pumice_operator *op;
    EXPECT(pumice_operator_create(ctx, &term, NULL, NULL, &op) == PUMICE_OK);
    return op;
}

static pumice_operator *operator_of(pumice_context *ctx, pumice_factor *factor) {
    pumice_term term = pumice_factor_term(*factor);
    pumice_operator *op;
    EXPECT(pumice_operator_create(ctx, &term, NULL, NULL, &op) == PUMICE_OK);
    pumice_factor_free(factor);
    return op;
}

static void test_select(pumice_context *ctx) {
    float x[] = {3, NAN, -7, 1, 5, -2, 0, 4}, found[2];
    pumice_matrix rows = pumice_row_major(x, PUMICE_FLOAT32, 4, 1, 2),
                  result = pumice_row_major(found, PUMICE_FLOAT32, 1, 1, 2);
    EXPECT(pumice_select(ctx, rows, 1, result, NULL) == PUMICE_OK && found[0] == 1 && found[1] == 0);
    EXPECT(pumice_select(ctx, rows, 2, result, &(pumice_select_options){.magnitude = 1}) == PUMICE_OK);
    EXPECT(found[0] == 7 && found[1] == 4);
    EXPECT(pumice_select(ctx, rows, 4, result, NULL) == PUMICE_BAD_ARGUMENT);
}

// The right-hand side is all ones, so the solution is a parabola.
static void test_solver(pumice_context *ctx, int by_cg) {
    pumice_operator *op = second_difference(ctx, !by_cg);
    pumice_factor lower, upper;
    double b[N], x[N], shift;
    pumice_ilu_options strict = {.never_shift = 1, .never_permute = 1};
    EXPECT(by_cg || pumice_parilut(ctx, op, &strict, &lower, &upper, NULL) == PUMICE_SINGULAR);
    EXPECT(by_cg || (strstr(pumice_context_error(ctx), "row 0") && !lower.values.data));
    EXPECT((by_cg ? pumice_parict(ctx, op, NULL, &lower, &shift)
                  : pumice_parilut(ctx, op, NULL, &lower, &upper, &shift)) == PUMICE_OK);
    EXPECT(shift == 0 && lower.values.rows == 2 * N - 1);
    pumice_preconditioner k = {operator_of(ctx, &lower), by_cg ? NULL : operator_of(ctx, &upper), .sweeps = -1};
    for (int i = 0; i < N; i++)
        b[i] = 1;
    pumice_matrix side = pumice_row_major(b, PUMICE_FLOAT64, N, 1, 1),
                  solution = pumice_row_major(x, PUMICE_FLOAT64, N, 1, 1);
    pumice_krylov_info info;
    pumice_krylov_options options = {.preconditioner = k};
    EXPECT((by_cg ? pumice_cg : pumice_gmres)(ctx, op, side, solution, &options, &info) == PUMICE_OK);
    EXPECT(info.converged && info.residual <= 1e-8 && info.iterations < N / 2);
    for (int i = 0; i < N; i++)
        EXPECT(fabs(x[i] - (i + 1) * (N - i) / 2.0) < 1e-4);
    options = (pumice_krylov_options){.max_iterations = 2};
    EXPECT((by_cg ? pumice_cg : pumice_gmres)(ctx, op, side, solution, &options, NULL) == PUMICE_NO_CONVERGENCE);
    pumice_operator_destroy(k.lower), pumice_operator_destroy(k.upper), pumice_operator_destroy(op);
}

static void test_eigsh(pumice_context *ctx) {
    pumice_operator *op = second_difference(ctx, 0);
    double w[PAIRS], v[N][PAIRS], step = acos(-1) / (N + 1);
    pumice_krylov_info info;
    EXPECT(pumice_eigsh(ctx, op, pumice_row_major(w, PUMICE_FLOAT64, PAIRS, 1, 1),
                        pumice_row_major(v, PUMICE_FLOAT64, N, PAIRS, 1), NULL, &info) == PUMICE_OK);
    EXPECT(info.converged && info.iterations > 0);
    for (int j = 0; j < PAIRS; j++) {
        EXPECT(fabs(w[j] - (2 - 2 * cos((j + 1) * step))) < 1e-12);
        for (int i = 0; i < N; i++)
            EXPECT(fabs(v[i][j] - sqrt(2.0 / (N + 1)) * sin((i + 1) * (j + 1) * step)) < 1e-6);
    }
    pumice_operator_destroy(op);
}

int main(int argc, char **argv) {
    pumice_context *ctx = open_context(argc, argv);
    test_select(ctx);
    test_solver(ctx, 0);
    test_solver(ctx, 1);
    test_eigsh(ctx);
    pumice_context_destroy(ctx);
    return EXIT_SUCCESS;
}
