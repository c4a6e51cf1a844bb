// The CPU's solver for larger matrices: LAPACK's divide and conquer, or its QR iteration if that does not converge.
// Here x is the transpose of U by columns, not conjugated.
#include <limits.h>
#include <string.h>

#include "backend/cpu/blas.h"
#include "backend/cpu/cohorts.h"
#include "backend/scratch.h"
#include "svd/job.h"

typedef struct {
    const scaled_svd *p;
    const blas_library *library;
    const char *vectors; // LAPACK's letter for which are wanted
    pumice_matrix u, vh; // LAPACK gives both or neither
    int64_t length, real_length;
} lapack_run;

typedef struct {
    void *a, *work, *real_work;
    fortran_int *integer_work;
} lapack_work;

static lapack_work take_lapack_work(arena *memory, const lapack_run *run) {
    pumice_matrix a = run->p->a;
    lapack_work w = {arena_take(memory, member_bytes(a), 1, 0)};
    w.work = arena_take(memory, run->length, pumice_type_size(a.type), 0);
    w.real_work = arena_take(memory, run->real_length, pumice_type_size(run->p->s.type), 0);
    w.integer_work = arena_take(memory, 8 * a.columns, sizeof(fortran_int), 0);
    return w;
}

// A length of -1 asks for the one that it would like. Tells whether it converged.
static bool call_lapack(const lapack_run *run, bool divides, int64_t member, lapack_work w, int64_t length) {
    pumice_matrix a = run->p->a;
    void *s = pumice_members(run->p->s, member, 1).data;
    void *u = run->u.data ? pumice_members(run->u, member, 1).data : s,
         *vh = run->u.data ? pumice_members(run->vh, member, 1).data : s;
    fortran_int m = a.rows, n = a.columns, info = 0;
    const char *which = run->vectors;
    if (divides && is_complex_type(a.type))
        FORTRAN(run->library, GESDD, a.type, which, &m, &n, w.a, &m, s, u, &m, vh, &n, w.work, &length, w.real_work,
                w.integer_work, &info);
    else if (divides)
        FORTRAN(run->library, GESDD, a.type, which, &m, &n, w.a, &m, s, u, &m, vh, &n, w.work, &length, w.integer_work,
                &info);
    else if (is_complex_type(a.type))
        FORTRAN(run->library, GESVD, a.type, which, which, &m, &n, w.a, &m, s, u, &m, vh, &n, w.work, &length,
                w.real_work, &info);
    else
        FORTRAN(run->library, GESVD, a.type, which, which, &m, &n, w.a, &m, s, u, &m, vh, &n, w.work, &length, &info);
    return info == 0;
}

static int64_t wanted_length(const lapack_run *run, bool divides) {
    union {
        float single[2];
        double wide[2];
    } answer = {{0}};
    call_lapack(run, divides, 0, (lapack_work){run->p->a.data, &answer, &answer, INT(0)}, -1);
    return (int64_t)(1.001 * (run->p->s.type == PUMICE_FLOAT32 ? answer.single[0] : answer.wide[0])) +
           1; // float32 rounds it
}

typedef struct {
    lapack_run run;
    bool divides;
} lapack_plan;

static void solve_member(int64_t member, void *scratch, const void *argument) {
    const lapack_plan *plan = argument;
    const lapack_run *run = &plan->run;
    lapack_work w = take_lapack_work(&(arena){scratch, 0}, run);
    pumice_matrix a = pumice_members(run->p->a, member, 1);
    bool is_done = run->p->earlier[member] != PUMICE_OK;
    for (int divides = plan->divides; divides >= 0 && !is_done; divides--) {
        memcpy(w.a, a.data, member_bytes(a));
        is_done = call_lapack(run, divides, member, w, run->length);
    }
    run->p->codes[member] = is_done ? PUMICE_OK : PUMICE_NO_CONVERGENCE;
}

static void take_vectors(arena *memory, lapack_run *run) {
    pumice_matrix a = run->p->a;
    if (*run->vectors == 'N')
        return;
    run->u = run->p->x.data ? transpose(run->p->x) : take_columns(memory, a, a.type, a.rows, a.columns);
    run->vh = run->p->y.data ? run->p->y : take_columns(memory, a, a.type, a.columns, a.columns);
}

// A batch is spread over the threads; a single matrix leaves them to the BLAS.
static pumice_status solve_members(pumice_context *ctx, lapack_run run) {
    int64_t m = run.p->a.rows, n = run.p->a.columns;
    run.length = MAX(wanted_length(&run, true), wanted_length(&run, false));
    if (is_complex_type(run.p->a.type))
        run.real_length = run.u.data ? n * MAX(5 * n + 7, 2 * (m + n) + 1) : 7 * n;
    arena measure = {NULL, 0};
    take_lapack_work(&measure, &run);
    begin_blas_calls(run.p->call_batch > 1 ? 1 : pumice_get_threads());
    pumice_status status = parallel_with_scratch(ctx, run.p->a.batch, measure.used, solve_member,
                                                 &(lapack_plan){run, tuned(ctx, SVD_CPU_DIVIDES, run.p->a.type) > 0});
    end_blas_calls();
    return status;
}

pumice_status scaled_svd_by_lapack(pumice_context *ctx, const scaled_svd *p) {
    lapack_run run = {p, .vectors = p->x.rows > p->a.columns ? "A" : p->x.data || p->y.data ? "S" : "N"};
    TRY(load_blas(ctx, &run.library));
    double most =
        (double)p->a.rows * (double)MAX(p->a.columns, p->x.rows) + 5.0 * (double)(p->a.columns * p->a.columns);
    if (run.library->integer_bits == 32 && most > INT_MAX)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "the matrix is too large for a LAPACK with 32-bit integers");
    arena memory = {NULL, 0};
    take_vectors(&memory, &run);
    TRY(open_arena(ctx, PUMICE_CPU, &memory));
    take_vectors(&memory, &run);
    pumice_status status = solve_members(ctx, run);
    release_workspace(ctx, PUMICE_CPU, memory.base);
    return status;
}
