#include "cli/residual.h"

#include <err.h>
#include <math.h>

#include "cli/operands.h"
#include "core/compiler.h"

// Members are checked in groups of about this many entries, to bound the memory.
#define GROUP_ENTRIES (1 << 20)
// Below this order the products take less time on the host than cuBLAS takes to start.
#define MIN_ORDER_FOR_GPU 1024

static pumice_matrix wide_zeros(int64_t rows, int64_t columns, int64_t batch) {
    return pumice_row_major(allocate_zeros(batch * rows, columns * sizeof(double complex)), PUMICE_COMPLEX128, rows,
                            columns, batch);
}

static double complex *entries_of(pumice_matrix wide, int64_t member) { return pumice_members(wide, member, 1).data; }

// Each member times 2^-exponents[member], if there are any.
static pumice_matrix widen(pumice_matrix a, const int *exponents) {
    pumice_matrix wide = wide_zeros(a.rows, a.columns, a.batch);
    double complex *to = wide.data;
    for (int64_t member = 0; member < a.batch; member++)
        for (int64_t i = 0; i < a.rows; i++)
            for (int64_t j = 0; j < a.columns; j++, to++)
                *to = exponents ? times_power_of_two(get_entry(a, member, i, j), -exponents[member])
                                : get_entry(a, member, i, j);
    return wide;
}

static int largest_exponent(pumice_matrix a, int64_t member) {
    double largest = 0;
    for (int64_t i = 0; i < a.rows; i++)
        for (int64_t j = 0; j < a.columns; j++)
            largest = fmax(largest, larger_part(get_entry(a, member, i, j)));
    return largest > 0 && isfinite(largest) ? ilogb(largest) : 0;
}

// The Frobenius norm, or that of the longest column. Long double spares the squares from overflow.
static double norm(pumice_matrix wide, int64_t member, bool of_longest_column) {
    long double *sums = allocate_zeros(wide.columns, sizeof *sums), result = 0;
    const double complex *x = entries_of(wide, member);
    for (int64_t i = 0; i < wide.rows; i++)
        for (int64_t j = 0; j < wide.columns; j++, x++)
            sums[j] += (long double)creal(*x) * creal(*x) + (long double)cimag(*x) * cimag(*x);
    for (int64_t j = 0; j < wide.columns; j++)
        result = of_longest_column ? MAX(result, sums[j]) : result + sums[j];
    free(sums);
    return (double)sqrtl(result);
}

static bool multiply(pumice_context *ctx, pumice_matrix a, pumice_matrix b, double keep, pumice_matrix c) {
    return pumice_matmul(ctx, a, b, c, &(pumice_matmul_options){.alpha = {1}, .beta = {keep}}) == PUMICE_OK;
}

static void multiply_by_diagonal(pumice_matrix y, pumice_matrix z, pumice_matrix product) {
    double complex *to = product.data, *from = y.data;
    for (int64_t member = 0; member < y.batch; member++) {
        const double complex *diagonal = entries_of(z, member);
        for (int64_t i = 0; i < y.rows; i++)
            for (int64_t j = 0; j < y.columns; j++)
                *to++ = *from++ * diagonal[j];
    }
}

// Negative if a product failed.
static double worst_residual(pumice_context *ctx, equation given, const int32_t *statuses) {
    int64_t batch = given.a.batch;
    int *exponents = allocate_zeros(batch, sizeof *exponents);
    for (int64_t member = 0; member < batch; member++)
        exponents[member] = largest_exponent(given.a, member);
    pumice_matrix a = widen(given.a, exponents), x = widen(given.x, NULL), b = widen(given.b, NULL);
    pumice_matrix y = given.y.data == given.x.data ? x : widen(given.y, NULL), z = widen(given.z, exponents);
    pumice_matrix yz = wide_zeros(y.rows, x.columns, batch);
    pumice_matrix error = given.b.data ? wide_zeros(a.rows, x.columns, batch) : yz;
    bool is_done = true;
    if (z.columns == 1 && z.rows == x.columns)
        multiply_by_diagonal(y, z, yz);
    else
        is_done = multiply(ctx, y, z, 0, yz);
    is_done = is_done && (!given.b.data || multiply(ctx, b, yz, 0, error)) && multiply(ctx, a, x, -1, error);

    double worst = is_done ? 0 : -1;
    for (int64_t member = 0; is_done && member < batch; member++) {
        double size = norm(a, member, false) * norm(x, member, true);
        size += given.b.data ? norm(b, member, false) * norm(yz, member, true) : 0;
        double residual = norm(error, member, false);
        if (statuses[member] == PUMICE_OK && residual != 0 && !(residual / size <= worst) && !isnan(worst))
            worst = residual / size;
    }
    void *memory[] = {exponents,
                      a.data,
                      x.data,
                      b.data,
                      y.data == x.data ? NULL : y.data,
                      z.data,
                      yz.data,
                      given.b.data ? error.data : NULL};
    for (int k = 0; k < LENGTH(memory); k++)
        free(memory[k]);
    return worst;
}

void add_residual(shell_run *run, equation sides) {
    pumice_context *host, *ctx = run->ctx;
    if (pumice_context_create(&host, PUMICE_CPU) == PUMICE_OK && sides.a.rows < MIN_ORDER_FOR_GPU)
        ctx = host;
    int64_t batch = sides.a.batch, size = 1 + GROUP_ENTRIES / (1 + sides.a.rows * sides.a.columns);
    double worst = 0;
    for (int64_t first = 0; first < batch && worst >= 0; first += size) {
        int64_t count = MIN(size, batch - first);
        equation group = {pumice_members(sides.a, first, count), pumice_members(sides.x, first, count),
                          pumice_members(sides.b, first, count), pumice_members(sides.y, first, count),
                          pumice_members(sides.z, first, count)};
        double residual = worst_residual(ctx, group, run->statuses + first);
        worst = residual >= 0 ? fmax(worst, residual) : residual;
    }
    if (worst < 0)
        warnx("the residual was not computed: %s", pumice_context_error(ctx));
    else
        add_figure(run, "residual", worst);
    pumice_context_destroy(host);
}
