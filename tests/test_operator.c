// Operators and spectral sums through the C API.
#include <math.h>

#include "expect.h"

enum { N = 40 };

// The second difference, whose determinant is N + 1.
static int second_difference(void *calls, pumice_matrix x, pumice_matrix y, void *stream) {
    (void)stream;
    ++*(int *)calls;
    for (int64_t i = 0; i < N; i++) {
        for (int64_t j = 0; j < x.columns; j++) {
            const double *at = (const double *)x.data + i * x.row_stride + j;
            ((double *)y.data)[i * y.row_stride + j] =
                2 * *at - (i > 0 ? at[-x.row_stride] : 0) - (i < N - 1 ? at[x.row_stride] : 0);
        }
    }
    return 0;
}

static int cancel(void *user, double fraction_done) { return (void)user, (void)fraction_done, 1; }

// A delegate that does the blocks itself, backwards.
typedef struct {
    pumice_context *ctx;
    pumice_operator *op;
    pumice_sum sum;
    int blocks;
} worker;

static int run_blocks(void *user, const void *plan, size_t plan_bytes, int64_t first, int count, void *answers,
                      size_t answer_bytes) {
    worker *w = user;
    EXPECT(pumice_sample_block(w->ctx, w->op, &w->sum, plan, plan_bytes - 1, first, answers, answer_bytes) ==
           PUMICE_BAD_ARGUMENT);
    for (int k = count - 1; k >= 0; k--, w->blocks++)
        EXPECT(pumice_sample_block(w->ctx, w->op, &w->sum, plan, plan_bytes, first + k,
                                   (char *)answers + k * answer_bytes, answer_bytes) == PUMICE_OK);
    return 0;
}

static void test_delegate(pumice_context *ctx, worker w) {
    pumice_sum_options options = {.samples = 140, .depth = 2};
    pumice_estimate alone, shared;
    EXPECT(pumice_context_tune(ctx, "trace_guided_min_bytes", 0) == PUMICE_OK);
    EXPECT(pumice_context_tune(w.ctx, "trace_guided_min_bytes", 0) == PUMICE_OK);
    EXPECT(pumice_spectral_sum(ctx, w.op, &w.sum, &(double){1}, 1, &options, &alone) == PUMICE_OK);
    options.delegate = (pumice_delegate){run_blocks, &w, 3};
    EXPECT(pumice_spectral_sum(ctx, w.op, &w.sum, &(double){1}, 1, &options, &shared) == PUMICE_OK);
    EXPECT(w.blocks > 1 && shared.value == alone.value && shared.error == alone.error);
    pumice_context_destroy(w.ctx);
}

int main(int argc, char **argv) {
    pumice_context *ctx = open_context(argc, argv);
    int32_t starts[N + 1] = {0}, indices[3 * N], count = 0;
    double values[3 * N], x[N];
    for (int i = 0; i < N; x[i] = 1, starts[++i] = count)
        for (int j = i + 1; j >= i - 1; j--)
            if (0 <= j && j < N)
                indices[count] = j, values[count++] = i == j ? 2 : -1;
    int calls = 0;
    pumice_term sparse = {PUMICE_CSR, N, N, pumice_row_major(values, PUMICE_FLOAT64, count, 1, 1), starts, indices, 32};
    pumice_term callback = {PUMICE_CALLBACK, N, N, {.type = PUMICE_FLOAT64}, .product = second_difference,
                            .user = &calls};
    pumice_operator *op;
    EXPECT(pumice_operator_create(ctx, &sparse, &callback, NULL, &op) == PUMICE_OK);
    EXPECT(pumice_operator_describe(op).is_hermitian && calls > 0);
    EXPECT(pumice_operator_eigenvalue(ctx, op, 0, 1, (double[2]){0}) == PUMICE_BAD_ARGUMENT);
    pumice_matrix vector = pumice_row_major(x, PUMICE_FLOAT64, N, 1, 1);
    EXPECT(pumice_operator_apply(ctx, op, 2, 0, vector, vector) == PUMICE_OK);
    EXPECT(x[0] == 3 && x[1] == 0 && x[N - 1] == 3);

    pumice_sum logdet = {PUMICE_LOGDET, 1};
    pumice_sum_options sampled = {PUMICE_METHOD_SLQ, .samples = 8};
    pumice_estimate e[2];
    EXPECT(pumice_spectral_sum(ctx, op, &logdet, (double[]){0, 1}, 2, NULL, e) == PUMICE_OK);
    EXPECT(e[0].converged && fabs(e[0].value - log(N + 1)) <= e[0].error && e[0].error < 1e-9);
    EXPECT(pumice_spectral_sum(ctx, op, &logdet, &(double){1}, 1, &sampled, e) == PUMICE_OK);
    EXPECT(e[0].samples == 8 && fabs(e[0].value - e[1].value) <= e[0].error);
    EXPECT(pumice_spectral_sum(ctx, op, &logdet, &(double){-2}, 1, &sampled, e) == PUMICE_NOT_POSITIVE_DEFINITE);
    EXPECT(isnan(e[0].value) && strstr(pumice_context_error(ctx), "not positive definite"));

    test_delegate(ctx, (worker){open_context(argc, argv), op, logdet});

    pumice_interpolant *g;
    int converged;
    double value;
    EXPECT(pumice_interpolate(ctx, op, &logdet, (double[]){0, 3}, 2, PUMICE_INTERPOLATE_CHEBYSHEV, NULL, &g,
                              &converged) == PUMICE_OK);
    EXPECT(pumice_interpolant_at(ctx, g, &(double){1}, 1, &value, &converged) == PUMICE_OK);
    EXPECT(converged && fabs(value - e[1].value) < 1e-8);
    pumice_interpolant_destroy(g);

    pumice_context_set_progress(ctx, cancel, NULL);
    EXPECT(pumice_spectral_sum(ctx, op, &logdet, &(double){1}, 1, &sampled, e) == PUMICE_CANCELLED);
    pumice_operator_destroy(op);

    indices[5] = N;
    EXPECT(pumice_operator_create(ctx, &sparse, NULL, NULL, &op) == PUMICE_BAD_ARGUMENT && !op);
    pumice_context_destroy(ctx);
    return EXIT_SUCCESS;
}
