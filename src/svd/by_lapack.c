// The CPU's solver for larger matrices: LAPACK's divide and conquer, or its QR iteration if that does not converge,
// between our own checks and scaling.
#include <limits.h>

#include "backend/cpu/products.h"
#include "svd/lapack_copies.h"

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
    return MAX(answered_length(real_part(answer)), 5 * w.a.columns + w.a.rows);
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
        copy_on_this_thread(pumice_members(job->a, member, 1), w.a);
        o = scale_to_unit(w.a);
        is_done = o.status != PUMICE_OK || call_lapack(run, divides, w, run->length);
    }
    real factor = report_outcome(team_of_one(), job, m, o, is_done, o.status == PUMICE_OK ? w.s[0] : 0);
    for (int k = 0; k < job->s.rows; k++)
        store_value(&job->s, m, true, k, factor * in_callers_units(w.s[k], o));
    if (factor == 1 && needs_right_vectors(job))
        fix_phases(w);
    copy_on_this_thread(w.u, pumice_members(job->u, member, 1));
    copy_on_this_thread(w.vh, pumice_members(job->vh, member, 1));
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
