// Larger matrices on the CPU: LAPACK reduces, divides and conquers, and transforms the wanted vectors back, between our
// own checks and scaling.
#include "backend/cpu/products.h"
#include "core/arena.h"
#include "eigh/conventions.h"
#include "eigh/ends.h"

#define REAL_TYPE pumice_real_type(SCALAR_TYPE)
// The reflectors are applied up to 64 at a time, with a 65 x 64 factor.
#define BLOCKED_WORK(n) (64 * (size_t)(n) + 65 * 64)

typedef struct {
    scalar *a, *tau;
    real *diagonal, *beside, *z;
    void *work; // of every routine, and then the wanted complex vectors
    fortran_int *integer_work;
    scalar *blocked_work;
} lapack_work;

static size_t dividing_work(int n) { return (size_t)n * n + 4 * (size_t)n + 1; }
// An odd multiple of a cache line keeps a row out of a single cache set.
static int leading_of(int n) { return (int)round_up(n, 16) + 8; }

static lapack_work take_lapack_work(arena *memory, const eigh_job *job) {
    size_t n = job->n, squared = job->vectors.data ? n * n : 0;
    size_t wanted_bytes = IS_COMPLEX ? n * job->vectors.columns * sizeof(scalar) : 0;
    lapack_work w = {.a = arena_take(memory, n * leading_of(job->n), sizeof(scalar), 0)};
    w.tau = arena_take(memory, n, sizeof(scalar), 0);
    w.diagonal = arena_take(memory, n, sizeof(real), 0);
    w.beside = arena_take(memory, n, sizeof(real), 0);
    w.z = arena_take(memory, squared, sizeof(real), 0);
    w.work = arena_take(memory, squared ? MAX(dividing_work(job->n) * sizeof(real), wanted_bytes) : 0, 1, 0);
    w.integer_work = arena_take(memory, 5 * n + 3, sizeof(fortran_int), 0);
    w.blocked_work = arena_take(memory, BLOCKED_WORK(n), sizeof(scalar), 0);
    return w;
}

typedef struct {
    const eigh_job *job;
    const blas_library *library;
} lapack_run;

// Tells whether the iteration converged.
static bool decompose(const lapack_run *run, lapack_work w) {
    int n = run->job->n;
    fortran_int info = 0;
    FORTRAN(run->library, HETRD, SCALAR_TYPE, "L", INT(n), w.a, INT(leading_of(n)), w.diagonal, w.beside, w.tau,
            w.blocked_work, INT(BLOCKED_WORK(n)), INT(0));
    if (run->job->vectors.data)
        FORTRAN(run->library, STEDC, REAL_TYPE, "I", INT(n), w.diagonal, w.beside, w.z, INT(n), w.work,
                INT(dividing_work(n)), w.integer_work, INT(5 * n + 3), &info);
    else
        FORTRAN(run->library, STERF, REAL_TYPE, INT(n), w.diagonal, w.beside, &info);
    return info == 0;
}

static void store_vectors(const lapack_run *run, lapack_work w, int64_t member, selection s) {
    const eigh_job *job = run->job;
    int n = job->n, count = (int)MIN(s.count, job->vectors.columns);
    const real *z = w.z + (size_t)s.first * n;
    scalar *x = IS_COMPLEX ? w.work : (void *)z;
    for (size_t k = 0; IS_COMPLEX && k < (size_t)n * count; k++)
        x[k] = from_real(z[k]);
    FORTRAN(run->library, UNMTR, SCALAR_TYPE, "L", "L", "N", INT(n), INT(count), w.a, INT(leading_of(n)), w.tau, x,
            INT(n), w.blocked_work, INT(BLOCKED_WORK(n)), INT(0));
    for (int j = 0; j < job->vectors.columns; j++) {
        eigenvector column = {j < count ? x + (size_t)j * n : w.a, j < count, false, false, j < count ? 1 : NAN};
        store_eigenvector(team_of_one(), column, n, &job->vectors, (members){member, 1}, true, j);
    }
}

static void solve_member(int64_t member, void *scratch, const void *argument) {
    const lapack_run *run = argument;
    const eigh_job *job = run->job;
    members m = {member, 1};
    arena memory = {scratch, 0};
    lapack_work w = take_lapack_work(&memory, job);
    member_state state;
    TYPED(eigh_ends_on_cpu)
        .load(NULL, &(triangle_load){.from = pumice_members(job->a, member, 1),
                                     .to = pumice_column_major(w.a, SCALAR_TYPE, leading_of(job->n), job->n, 1),
                                     .is_conjugated = job->is_conjugated,
                                     .skips_upper = true,
                                     .states = &state});
    bool converged = decompose(run, w);
    outcome o = outcome_of(job, m, converged ? state.status : PUMICE_NO_CONVERGENCE, state.exponent);
    for (int i = 0; i < job->n; i++)
        w.diagonal[i] = in_callers_units(w.diagonal[i], o);
    selection s = select_values(team_of_one(), job, job->n, m, w.diagonal, 1, o.status);
    for (int i = 0; i < job->values.rows; i++)
        store_value(&job->values, m, true, i, i < s.count ? w.diagonal[s.first + i] : NAN);
    if (job->vectors.data)
        store_vectors(run, w, member, s);
}

static pumice_status solve(pumice_context *ctx, const eigh_job *job) {
    arena measure = {NULL, 0};
    take_lapack_work(&measure, job);
    lapack_run run = {.job = job};
    TRY(load_blas(ctx, &run.library));
    return decompose_members(ctx, job->a, job->call_batch, measure.used, solve_member, &run);
}

// The threads' workspace takes up to half of a chunk's memory, and this claim keeps staged operands within the other.
static size_t bytes_per_member(const pumice_context *ctx, const eigh_job *job) {
    return (void)ctx, 4 * (size_t)job->n * job->n * sizeof(scalar);
}

const eigh_solver TYPED(eigh_by_lapack) = {NULL, bytes_per_member, solve};
