// The five-point Laplacian on a grid whose lines are spread over MPI ranks: its log-determinant, a system solved by cg
// and by gmres, and its lowest eigenvalues.
//
//     mpicc mpi_laplacian.c $(pkg-config --cflags --libs pumice) -o mpi_laplacian && mpirun -n 4 ./mpi_laplacian 64
#include <mpi.h>
#include <pumice.h>
#include <stdio.h>
#include <stdlib.h>

enum { PAIRS = 3 };

typedef struct {
    int side, lines;  // the points of a line, and this rank's lines
    int below, above; // the ranks that have the neighbouring lines
} slab;

static void check(pumice_context *ctx, pumice_status status) {
    if (status != PUMICE_OK) {
        fprintf(stderr, "%s\n", ctx ? pumice_context_error(ctx) : "no context");
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

// All that pumice needs of MPI.
static int reduce(void *user, double *values, int64_t count, pumice_reduction how) {
    MPI_Op op = how == PUMICE_REDUCE_MAX ? MPI_MAX : MPI_SUM;
    return MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_DOUBLE, op, *(MPI_Comm *)user) != MPI_SUCCESS;
}

// y = A x on this rank's rows, from a copy of x with a line from each neighbour.
static int multiply(void *user, pumice_matrix x, pumice_matrix y, void *stream) {
    (void)stream;
    const slab *s = user;
    int64_t width = x.columns, line = s->side * width;
    double *padded = calloc((s->lines + 2) * line, sizeof *padded);
    if (!padded)
        return 1;
    double *own = padded + line, *end = own + s->lines * line;
    for (int64_t i = 0; i < x.rows; i++)
        for (int64_t j = 0; j < width; j++)
            own[i * width + j] = ((const double *)x.data)[i * x.row_stride + j];
    MPI_Sendrecv(own, (int)line, MPI_DOUBLE, s->below, 0, end, (int)line, MPI_DOUBLE, s->above, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(end - line, (int)line, MPI_DOUBLE, s->above, 0, padded, (int)line, MPI_DOUBLE, s->below, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int64_t i = 0; i < x.rows; i++) {
        for (int64_t j = 0; j < width; j++) {
            const double *at = own + i * width + j;
            double beside = (i % s->side > 0 ? at[-width] : 0) + (i % s->side < s->side - 1 ? at[width] : 0);
            ((double *)y.data)[i * y.row_stride + j] = 4 * *at - at[-line] - at[line] - beside;
        }
    }
    free(padded);
    return 0;
}

// The incomplete Cholesky factor of this rank's diagonal block, which needs no communication.
static pumice_operator *factor_own_block(pumice_context *ctx, const slab *s) {
    int32_t rows = s->side * s->lines, count = 0;
    int32_t *starts = calloc(rows + 1, sizeof *starts), *indices = malloc(5 * sizeof *indices * rows);
    double *values = malloc(5 * sizeof *values * rows);
    check(NULL, starts && indices && values ? PUMICE_OK : PUMICE_OUT_OF_MEMORY);
    for (int32_t i = 0; i < rows; starts[++i] = count) {
        int32_t near[] = {i - s->side, i % s->side > 0 ? i - 1 : -1, i, (i + 1) % s->side > 0 ? i + 1 : -1,
                          i + s->side};
        for (int k = 0; k < 5; k++)
            if (near[k] >= 0 && near[k] < rows)
                indices[count] = near[k], values[count++] = near[k] == i ? 4 : -1;
    }
    pumice_term term = {PUMICE_CSR, rows,    rows, pumice_row_major(values, PUMICE_FLOAT64, count, 1, 1),
                        starts,     indices, 32};
    pumice_operator *block, *lower;
    pumice_factor factor;
    check(ctx, pumice_operator_create(ctx, &term, NULL, NULL, &block));
    check(ctx, pumice_parict(ctx, block, NULL, &factor, NULL));
    term = pumice_factor_term(factor);
    check(ctx, pumice_operator_create(ctx, &term, NULL, NULL, &lower));
    pumice_factor_free(&factor);
    pumice_operator_destroy(block);
    free(starts), free(indices), free(values);
    return lower;
}

// Solves A x = 1, and gives the sum of x.
static double solve(pumice_context *ctx, pumice_operator *op, int64_t rows, pumice_preconditioner k, int by_cg) {
    double *x = malloc(rows * sizeof *x), sum = 0;
    check(NULL, x ? PUMICE_OK : PUMICE_OUT_OF_MEMORY);
    for (int64_t i = 0; i < rows; i++)
        x[i] = 1;
    pumice_matrix own = pumice_row_major(x, PUMICE_FLOAT64, rows, 1, 1);
    check(ctx,
          (by_cg ? pumice_cg : pumice_gmres)(ctx, op, own, own, &(pumice_krylov_options){.preconditioner = k}, NULL));
    for (int64_t i = 0; i < rows; i++)
        sum += x[i];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    free(x);
    return sum;
}

int main(int argc, char **argv) {
    int rank, ranks, threading;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank), MPI_Comm_size(world, &ranks);
    int64_t side = argc > 1 ? strtol(argv[1], NULL, 10) : 64, first_line = side * rank / ranks;
    slab s = {(int)side, (int)(side * (rank + 1) / ranks - first_line), rank > 0 ? rank - 1 : MPI_PROC_NULL,
              rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL};
    int64_t rows = side * s.lines;

    pumice_context *ctx;
    pumice_operator *op;
    check(NULL, pumice_context_create(&ctx, PUMICE_CPU));
    pumice_term a = {PUMICE_CALLBACK, rows, rows, {.type = PUMICE_FLOAT64}, .product = multiply, .user = &s};
    pumice_operator_options spread = {.spread = {side * side, side * first_line, reduce, &world}};
    check(ctx, pumice_operator_create(ctx, &a, NULL, &spread, &op));

    pumice_estimate logdet;
    check(ctx, pumice_spectral_sum(ctx, op, &(pumice_sum){PUMICE_LOGDET, 1}, &(double){0}, 1, NULL, &logdet));

    pumice_preconditioner k = {factor_own_block(ctx, &s)};
    double by_cg = solve(ctx, op, rows, k, 1), by_gmres = solve(ctx, op, rows, k, 0), w[PAIRS];
    check(ctx, pumice_eigsh(ctx, op, pumice_row_major(w, PUMICE_FLOAT64, PAIRS, 1, 1), pumice_none(), NULL, NULL));
    if (rank == 0)
        printf("logdet %.15g +- %.3g\ncg %.15g\ngmres %.15g\neigsh %.15g %.15g %.15g\n", logdet.value, logdet.error,
               by_cg, by_gmres, w[0], w[1], w[2]);

    pumice_operator_destroy(k.lower);
    pumice_operator_destroy(op);
    pumice_context_destroy(ctx);
    return MPI_Finalize();
}
