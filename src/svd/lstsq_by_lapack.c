// Least squares for the CPU's larger matrices by LAPACK's gelsd, which applies the singular vectors without forming
// them.
#include "backend/cpu/products.h"
#include "svd/lapack_copies.h"
#include "svd/lstsq_job.h"

typedef struct {
    lstsq_job job;
    const blas_library *library;
    int64_t length, real_length, integer_length; // of its three kinds of work
} lapack_run;

typedef struct {
    pumice_matrix a, b, x; // x starts as b, and is as tall as the longer side
    int *exponents;        // of the columns of b
    scalar *work;
    real *s, *real_work;
    fortran_int *integer_work;
} lapack_work;

static lapack_work take_lapack_work(arena *memory, const lapack_run *run) {
    int64_t m = run->job.a.rows, n = run->job.a.columns, sides = run->job.b.columns;
    lapack_work w = {take_matrix(memory, m, n)};
    w.b = take_matrix(memory, m, sides);
    w.x = take_matrix(memory, MAX(m, n), sides);
    w.exponents = arena_take(memory, sides, sizeof *w.exponents, 0);
    w.work = arena_take(memory, run->length, sizeof *w.work, 0);
    w.s = arena_take(memory, MIN(m, n), sizeof *w.s, 0);
    w.real_work = arena_take(memory, run->real_length, sizeof *w.real_work, 0);
    w.integer_work = arena_take(memory, run->integer_length, sizeof *w.integer_work, 0);
    return w;
}

// A length of -1 asks for all three. Returns the rank, or -1 if it did not converge.
static int call_lapack(const lapack_run *run, lapack_work w, fortran_int length) {
    fortran_int *m = INT(w.a.rows), *n = INT(w.a.columns), *sides = INT(w.x.columns), rank = 0, info = 0;
    fortran_int *lda = INT(w.a.column_stride), *ldx = INT(w.x.column_stride);
    real cutoff = (real)run->job.cutoff;
    if (IS_COMPLEX)
        FORTRAN(run->library, GELSD, SCALAR_TYPE, m, n, sides, w.a.data, lda, w.x.data, ldx, w.s, &cutoff, &rank,
                w.work, &length, w.real_work, w.integer_work, &info);
    else
        FORTRAN(run->library, GELSD, SCALAR_TYPE, m, n, sides, w.a.data, lda, w.x.data, ldx, w.s, &cutoff, &rank,
                w.work, &length, w.integer_work, &info);
    return info == 0 ? (int)rank : -1;
}

static void ask_lengths(lapack_run *run) {
    lapack_work w = take_lapack_work(&(arena){NULL, 0}, run);
    w.work = &(scalar){0}, w.real_work = &(real){0}, w.integer_work = &(fortran_int){0};
    call_lapack(run, w, -1);
    run->length = answered_length(real_part(*w.work));
    run->real_length = answered_length(*w.real_work);
    run->integer_length = *w.integer_work;
}

static outcome load_matrix(const lstsq_job *job, int64_t member, pumice_matrix to) {
    copy_on_this_thread(pumice_members(job->a, member, 1), to);
    return scale_to_unit(to);
}

// At full rank the residuals are what LAPACK leaves under x, if anything.
static pumice_matrix find_residuals(const lapack_run *run, int64_t member, lapack_work w, int rank) {
    int64_t m = w.a.rows, n = w.a.columns;
    if (rank == MIN(m, n))
        return block_of(w.x, n, 0, m - rank, w.x.columns);
    load_matrix(&run->job, member, w.a);
    FORTRAN(run->library, GEMM, SCALAR_TYPE, "N", "N", INT(m), INT(w.b.columns), INT(n), (scalar[]){constant(-1)},
            w.a.data, INT(w.a.column_stride), w.x.data, INT(w.x.column_stride), (scalar[]){constant(1)}, w.b.data,
            INT(w.b.column_stride));
    return w.b;
}

static void store_residuals(const lstsq_job *job, int64_t member, pumice_matrix r, const int *exponents) {
    for (int64_t j = 0; j < r.columns; j++) {
        double sum = 0;
        for (int64_t i = 0; i < r.rows; i++)
            sum += abs_squared(((const scalar *)r.data)[i + j * r.column_stride]);
        store_value(&job->residuals, (members){member, 1}, true, (int)j, (real)ldexp(sum, -2 * exponents[j]));
    }
}

// Tells whether it is finite in the caller's units.
static bool unscale_solution(lapack_work w, int exponent) {
    bool is_within = true;
    for (int64_t j = 0; j < w.x.columns; j++) {
        real *parts = (real *)((scalar *)w.x.data + j * w.x.column_stride);
        for (int64_t k = 0; k < w.a.columns * (1 + IS_COMPLEX); k++)
            is_within &= is_finite(parts[k] = MATH(ldexp)(parts[k], exponent - w.exponents[j]));
    }
    return is_within;
}

static pumice_status solve_scaled(const lapack_run *run, int64_t member, lapack_work w) {
    const lstsq_job *job = &run->job;
    outcome o = load_matrix(job, member, w.a);
    copy_on_this_thread(pumice_members(job->b, member, 1), w.b);
    for (int64_t j = 0; j < w.b.columns && o.status == PUMICE_OK; j++) {
        outcome of_side = scale_to_unit(block_of(w.b, 0, j, w.b.rows, 1));
        w.exponents[j] = of_side.exponent;
        o.status = of_side.status;
    }
    if (o.status != PUMICE_OK)
        return (pumice_status)o.status;
    copy_on_this_thread(w.b, block_of(w.x, 0, 0, w.b.rows, w.b.columns));
    int rank = call_lapack(run, w, run->length);
    if (rank < 0)
        return PUMICE_NO_CONVERGENCE;
    if (job->residuals.data)
        store_residuals(job, member, find_residuals(run, member, w, rank), w.exponents);
    if (!unscale_solution(w, o.exponent) || !is_finite(in_callers_units(w.s[0], o)))
        return PUMICE_OVERFLOW;
    copy_on_this_thread(w.x, pumice_members(job->x, member, 1));
    for (int k = 0; job->s.data && k < job->s.rows; k++)
        store_value(&job->s, (members){member, 1}, true, k, in_callers_units(w.s[k], o));
    if (job->rank.data)
        ((int32_t *)job->rank.data)[member * job->rank.batch_stride] = rank;
    return PUMICE_OK;
}

static void solve_member(int64_t member, void *scratch, const void *argument) {
    const lapack_run *run = argument;
    const lstsq_job *job = &run->job;
    pumice_status status = solve_scaled(run, member, take_lapack_work(&(arena){scratch, 0}, run));
    report_status(job->statuses, member, status);
    if (status == PUMICE_OK)
        return;
    const pumice_matrix *results[] = {&job->x, &job->s, &job->residuals};
    for (int k = 0; k < LENGTH(results); k++)
        store_nan(team_of_one(), results[k], (members){member, 1}, true);
    if (job->rank.data)
        ((int32_t *)job->rank.data)[member * job->rank.batch_stride] = 0;
}

pumice_status TYPED(lstsq_by_lapack)(pumice_context *ctx, const lstsq_job *job) {
    lapack_run run = {*job};
    TRY(load_blas(ctx, &run.library));
    ask_lengths(&run);
    arena measure = {NULL, 0};
    take_lapack_work(&measure, &run);
    return decompose_members(ctx, job->a, job->call_batch, measure.used, solve_member, &run);
}
