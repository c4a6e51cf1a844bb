// A caller's allocator that refuses each request in turn: all comes back, and the outputs say that the call failed.
#include <math.h>

#include "expect.h"

enum { N = 12 };

static double a[N][N];
#define A pumice_row_major(a, PUMICE_FLOAT64, N, N, 1)

static struct {
    pumice_context *source;
    int grants_left, held;
} memory;

static void *grant(void *user, size_t bytes, pumice_device device, void *stream) {
    pumice_matrix block = {.data = NULL};
    (void)user, (void)stream;
    if (memory.grants_left-- <= 0)
        return NULL;
    memory.held++;
    if (device == PUMICE_CPU)
        return aligned_alloc(64, (bytes + 63) / 64 * 64);
    EXPECT(pumice_allocate(memory.source, PUMICE_INT32, (int64_t)bytes / 4 + 1, 1, 1, &block) == PUMICE_OK);
    return block.data;
}

static void take_back(void *user, void *block, pumice_device device, void *stream) {
    (void)user, (void)stream;
    memory.held--;
    pumice_free((pumice_matrix){.data = block, .location = device});
}

static pumice_status eigenvalues(pumice_context *ctx, pumice_operator *op) {
    double w[N][2];
    pumice_status status = pumice_eigvals(ctx, A, pumice_row_major(w, PUMICE_COMPLEX128, N, 1, 1),
                                          &(pumice_eig_options){.sort = PUMICE_SORT_REAL}, NULL);
    EXPECT(status != PUMICE_OK || fabs(w[0][0] - 2 - 2 * cos(acos(-1) / (N + 1))) < 1e-13);
    return (void)op, status;
}

// Every other row and column, which no BLAS takes as they lie.
static pumice_status grouped_products(pumice_context *ctx, pumice_operator *op) {
    double c[2][2];
    pumice_matrix part = {NULL, PUMICE_FLOAT64, PUMICE_CPU, 2, 2, 1, 2 * (int64_t)N, 2};
    pumice_matmul_group group = {part,          part,          pumice_row_major(NULL, PUMICE_FLOAT64, 2, 2, 1),
                                 (void *[]){a}, (void *[]){a}, (void *[]){c},
                                 {{1}}};
    EXPECT(pumice_context_tune(ctx, "matmul_tiny_max_n", 0) == PUMICE_OK);
    pumice_status status = pumice_matmul_grouped(ctx, &group, 1);
    EXPECT(status != PUMICE_OK || (c[1][1] == 4 && c[0][1] == 0));
    return (void)op, status;
}

static pumice_status incomplete_factors(pumice_context *ctx, pumice_operator *op) {
    pumice_factor lower, upper;
    pumice_status status = pumice_parilut(ctx, op, &(pumice_ilu_options){.sweeps = 1}, &lower, &upper, NULL);
    EXPECT((lower.values.data != NULL) == (status == PUMICE_OK));
    pumice_factor_free(&lower), pumice_factor_free(&upper);
    return status;
}

static pumice_status estimate(pumice_context *ctx, pumice_operator *op, pumice_sum_options options) {
    pumice_estimate e;
    pumice_status status =
        pumice_spectral_sum(ctx, op, &(pumice_sum){PUMICE_TRACEINV, 1}, &(double){1}, 1, &options, &e);
    EXPECT(isnan(e.value) == (status != PUMICE_OK));
    return status;
}

static pumice_status sums(pumice_context *ctx, pumice_operator *op) {
    pumice_status status = PUMICE_OK;
    for (pumice_sum_method method = PUMICE_METHOD_SLQ; method <= PUMICE_METHOD_EXACT && status == PUMICE_OK; method++)
        status = estimate(ctx, op, (pumice_sum_options){method, .samples = 4});
    return status;
}

typedef struct {
    pumice_context *ctx;
    pumice_operator *op;
    pumice_status status;
} worker;

static int run_block(void *user, const void *plan, size_t plan_bytes, int64_t first, int count, void *answer,
                     size_t answer_bytes) {
    worker *w = user;
    EXPECT(count == 1);
    return w->status = pumice_sample_block(w->ctx, w->op, &(pumice_sum){PUMICE_TRACEINV, 1}, plan, plan_bytes, first,
                                           answer, answer_bytes);
}

static pumice_status delegated_sum(pumice_context *ctx, pumice_operator *op) {
    worker w = {memory.source, op, PUMICE_OK};
    pumice_status status = estimate(ctx, op, (pumice_sum_options){.samples = 4, .delegate = {run_block, &w, 1}});
    return w.status != PUMICE_OK ? w.status : status;
}

// It also fills `a`.
static pumice_operator *second_difference(pumice_context *ctx) {
    int32_t starts[N + 1] = {0}, indices[3 * N], count = 0;
    double values[3 * N];
    for (int i = 0; i < N; starts[++i] = count)
        for (int j = i - 1; j <= i + 1; j++)
            if (0 <= j && j < N)
                indices[count] = j, values[count++] = a[i][j] = i == j ? 2 : -1;
    pumice_term term = {PUMICE_CSR, N, N, pumice_row_major(values, PUMICE_FLOAT64, count, 1, 1), starts, indices, 32};
    pumice_operator *op;
    EXPECT(pumice_operator_create(ctx, &term, NULL, NULL, &op) == PUMICE_OK);
    return op;
}

int main(int argc, char **argv) {
    pumice_status (*const calls[])(pumice_context *, pumice_operator *) = {eigenvalues, grouped_products,
                                                                           incomplete_factors, sums, delegated_sum};
    pumice_context *ctx = open_context(argc, argv);
    memory.source = open_context(argc, argv);
    pumice_operator *op = second_difference(ctx);
    pumice_context_set_allocator(ctx, &(pumice_allocator){grant, take_back});
    pumice_context_set_allocator(memory.source, &(pumice_allocator){grant, take_back});
    for (size_t k = 0; k < sizeof calls / sizeof *calls; k++) {
        pumice_status status = PUMICE_OUT_OF_MEMORY;
        int grants = 0;
        for (; status == PUMICE_OUT_OF_MEMORY; grants++) {
            memory.grants_left = grants;
            status = calls[k](ctx, op);
            EXPECT(memory.held == 0);
        }
        EXPECT(status == PUMICE_OK && grants > 1);
    }
    pumice_operator_destroy(op);
    pumice_context_destroy(ctx);
    pumice_context_destroy(memory.source);
}
