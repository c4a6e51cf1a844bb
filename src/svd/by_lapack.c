// The CPU's solver for larger matrices: LAPACK's divide and conquer, or its QR iteration if that does not converge,
// between our own checks and scaling.
#include <limits.h>

#include "backend/cpu/products.h"
#include "backend/for_each.h"
#include "svd/small.h"

// Passes between two layouts go by strips of this height, whose lines stay in the cache.
#define TILE 16

typedef struct {
    svd_job job;
    const blas_library *library;
    const char *vectors; // LAPACK's letter for which are wanted; it gives both sides or neither
    int64_t length;      // of its work
    bool divides;
} lapack_run;

typedef struct {
    pumice_matrix a, u, vh;
    scalar *work;
    real *s, *real_work;
    fortran_int *integer_work;
} lapack_work;

// An odd multiple of half a cache line keeps a row out of a single cache set.
static pumice_matrix take_matrix(arena *memory, int64_t rows, int64_t columns) {
    pumice_matrix a = pumice_column_major(NULL, SCALAR_TYPE, (int64_t)round_up(rows, 16) + 8, columns, 1);
    a.data = arena_take(memory, total_bytes(a), 1, 0);
    a.rows = rows;
    return a;
}

static lapack_work take_lapack_work(arena *memory, const lapack_run *run) {
    int64_t m = run->job.a.rows, n = run->job.a.columns, vectors = *run->vectors == 'N' ? 0 : n;
    lapack_work w = {take_matrix(memory, m, n)};
    w.u = take_matrix(memory, m, MAX(vectors, run->job.u.columns));
    w.vh = take_matrix(memory, n, vectors);
    w.work = arena_take(memory, run->length, sizeof(scalar), 0);
    w.s = arena_take(memory, n, sizeof(real), 0);
    w.real_work =
        arena_take(memory, IS_COMPLEX * (vectors ? n * MAX(5 * n + 7, 2 * (m + n) + 1) : 7 * n), sizeof(real), 0);
    w.integer_work = arena_take(memory, 8 * n, sizeof(fortran_int), 0);
    return w;
}

// A length of -1 asks for the one that it would like. Tells whether it converged.
static bool call_lapack(const lapack_run *run, bool divides, lapack_work w, fortran_int length) {
    fortran_int m = w.a.rows, n = w.a.columns, *tall = INT(w.a.column_stride), *wide = INT(w.vh.column_stride),
                info = 0;
    void *a = w.a.data, *u = w.u.data, *vh = w.vh.data;
    const char *which = run->vectors;
    if (divides && IS_COMPLEX)
        FORTRAN(run->library, GESDD, SCALAR_TYPE, which, &m, &n, a, tall, w.s, u, tall, vh, wide, w.work, &length,
                w.real_work, w.integer_work, &info);
    else if (divides)
        FORTRAN(run->library, GESDD, SCALAR_TYPE, which, &m, &n, a, tall, w.s, u, tall, vh, wide, w.work, &length,
                w.integer_work, &info);
    else if (IS_COMPLEX)
        FORTRAN(run->library, GESVD, SCALAR_TYPE, which, which, &m, &n, a, tall, w.s, u, tall, vh, wide, w.work,
                &length, w.real_work, &info);
    else
        FORTRAN(run->library, GESVD, SCALAR_TYPE, which, which, &m, &n, a, tall, w.s, u, tall, vh, wide, w.work,
                &length, &info);
    return info == 0;
}

// What divide and conquer would like, and at least what the QR iteration needs.
static int64_t wanted_length(const lapack_run *run) {
    scalar answer = constant(0);
    lapack_work w = take_lapack_work(&(arena){NULL, 0}, run);
    w.work = &answer;
    call_lapack(run, true, w, -1);
    return MAX((int64_t)(1.001 * real_part(answer)) + 1, 5 * w.a.columns + w.a.rows); // float32 rounds the answer
}

// Between single matrices, if `to` has data.
static void copy_entries(pumice_matrix from, pumice_matrix to) {
    int64_t height = from.row_stride == to.row_stride ? to.rows : TILE;
    for (int64_t top = 0; to.data && top < to.rows; top += height) {
        for (int64_t j = 0; j < to.columns; j++) {
            const scalar *x = (const scalar *)from.data + j * from.column_stride;
            scalar *y = (scalar *)to.data + j * to.column_stride;
            for (int64_t i = top; i < MIN(top + height, to.rows); i++)
                y[i * to.row_stride] = x[i * from.row_stride];
        }
    }
}

INLINE word_bits bits_of_modulus(word x) {
    union {
        word value;
        word_bits bits;
    } modulus = {real_abs(x)};
    return modulus.bits;
}

// Brings the largest entry near 1. Moduli are ordered like their bits, with NaN last.
FOR_EACH_VECTOR_UNIT static outcome scale_to_unit(pumice_matrix a) {
    word_bits largest = 0;
    int64_t words = a.rows * (1 + IS_COMPLEX);
    for (int64_t j = 0; j < a.columns; j++) {
        const word *column = (const word *)((scalar *)a.data + j * a.column_stride);
#pragma omp simd reduction(max : largest)
        for (int64_t i = 0; i < words; i++)
            largest = MAX(largest, bits_of_modulus(column[i]));
    }
    int exponent = (int)(largest >> FRACTION_BITS) - EXPONENT_BIAS;
    wide_power factor = wide_power_of_two(-exponent);
    for (int64_t j = 0; j < a.columns; j++) {
        word *column = (word *)((scalar *)a.data + j * a.column_stride);
#pragma omp simd
        for (int64_t i = 0; i < words; i++)
            column[i] = column[i] * factor.first * factor.second;
    }
    return (outcome){exponent > EXPONENT_BIAS ? PUMICE_NOT_FINITE : PUMICE_OK, -exponent};
}

// A square matrix was transposed, which exchanged the sides. The matrix's own room is free to hold the phases.
static void fix_phases(lapack_work w) {
    bool is_square = w.a.rows == w.a.columns;
    pumice_matrix right = is_square ? w.u : transpose(w.vh);
    scalar *phases = w.a.data;
    for (int j = 0; j < right.columns; j++)
        phases[j] = anchor_in_place(team_of_one(), &right, 0, j);
    pumice_matrix left = is_square ? w.vh : w.u; // by columns
    for (int64_t j = 0; j < right.columns; j++) {
        scalar *column = (scalar *)left.data + j * left.column_stride;
        for (int64_t i = 0; i < left.rows; i++)
            column[i] = multiply(column[i], phases[is_square ? i : j]);
    }
}

static void solve_member(int64_t member, void *scratch, const void *argument) {
    const lapack_run *run = argument;
    const svd_job *job = &run->job;
    members m = {member, 1};
    lapack_work w = take_lapack_work(&(arena){scratch, 0}, run);
    outcome o = {0};
    bool is_done = false;
    for (int divides = run->divides; divides >= 0 && !is_done; divides--) {
        copy_entries(pumice_members(job->a, member, 1), w.a);
        o = scale_to_unit(w.a);
        is_done = o.status != PUMICE_OK || call_lapack(run, divides, w, run->length);
    }
    real factor = report_outcome(team_of_one(), job, m, o, is_done, o.status == PUMICE_OK ? w.s[0] : 0);
    for (int k = 0; k < job->s.rows; k++)
        store_value(&job->s, m, true, k, factor * in_callers_units(w.s[k], o));
    if (factor == 1 && needs_right_vectors(job))
        fix_phases(w);
    copy_entries(w.u, pumice_members(job->u, member, 1));
    copy_entries(w.vh, pumice_members(job->vh, member, 1));
    if (factor != 1) {
        store_nan(team_of_one(), &job->u, m, true);
        store_nan(team_of_one(), &job->vh, m, true);
    }
}

// A square matrix is transposed, since most callers store by rows.
pumice_status TYPED(svd_by_lapack)(pumice_context *ctx, const svd_job *job) {
    int64_t m = job->a.rows, n = job->a.columns;
    lapack_run run = {m == n ? transposed_job(*job) : *job, .divides = tuned(ctx, SVD_CPU_DIVIDES, SCALAR_TYPE) > 0};
    run.vectors = job->u.columns > n ? "A" : job->u.data || job->vh.data ? "S" : "N";
    TRY(load_blas(ctx, &run.library));
    if (run.library->integer_bits == 32 && (double)m * (double)MAX(n, job->u.columns) + 5.0 * (double)(n * n) > INT_MAX)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "the matrix is too large for a LAPACK with 32-bit integers");
    run.length = wanted_length(&run);
    arena measure = {NULL, 0};
    take_lapack_work(&measure, &run);
    return decompose_members(ctx, job->a, job->call_batch, measure.used, solve_member, &run);
}
