// A v = value B v by LAPACK's QZ iteration on the host, between our own checks, scaling and conventions.
#include "eig/lapack_members.h"

typedef struct {
    eig_work w; // t holds A, and `original` B
    square vectors[2];
    scalar *alpha, *beta, *lapack;
    real *imaginary, *lapack_reals;
    cplx *column;
} pencil_work;

static pencil_work take_pencil_work(arena *memory, int n) {
    pencil_work work = {.w = take_work(memory, team_of_one(), n)};
    work.w.t = transposed(work.w.t);
    work.vectors[RIGHT] = work.vectors[LEFT] = work.w.z;
    work.vectors[LEFT].data = arena_take(memory, (size_t)leading_dimension(n) * n, sizeof(scalar), 0);
    work.alpha = arena_take(memory, n, sizeof(scalar), 0);
    work.beta = arena_take(memory, n, sizeof(scalar), 0);
    work.lapack = arena_take(memory, lapack_work_length(n), sizeof(scalar), 0);
    work.imaginary = arena_take(memory, n, sizeof(real), 0);
    work.lapack_reals = arena_take(memory, 8 * (size_t)n, sizeof(real), 0);
    work.column = arena_take(memory, n, sizeof(cplx), 0);
    return work;
}

// Scales the largest entry to about 1.
static eig_state load_scaled(const eig_job *job, pumice_matrix from, members m, eig_work w, square to) {
    eig_job plain = *job;
    plain.a = from;
    plain.balance = PUMICE_BALANCE_NONE;
    eig_state state = prepare(team_of_one(), &plain, m, w, to);
    scale_matrix(team_of_one(), to, w.n, -WORKING_EXPONENT, state.status);
    return state;
}

// The right vectors are computed even for the eigenvalues alone: LAPACK would otherwise round differently.
static bool run_qz(const blas_library *library, const pencil_work *work, bool wants_left) {
    const fortran_int *n = INT(work->w.n), *leading = INT(leading_dimension(work->w.n));
    fortran_int info = 0;
    FORTRAN(library, GGEV, SCALAR_TYPE, wants_left ? "V" : "N", "V", n, work->w.t.data, leading, work->w.original.data,
            leading, work->alpha, IF_REAL(work->imaginary) work->beta, work->vectors[LEFT].data, leading,
            work->vectors[RIGHT].data, leading, work->lapack, INT(lapack_work_length(work->w.n)),
            IF_COMPLEX(work->lapack_reals) & info);
    return info == 0;
}

static bool opens_pair(const pencil_work *work, int j) { return !IS_COMPLEX && work->imaginary[j] > 0; }

// alpha / beta 2^exponent: infinity where only beta is zero, and NaN where both are, as in a singular pencil.
static cplx eigenvalue_of(const pencil_work *work, int j, int exponent) {
    cplx alpha = to_complex(work->alpha[j]), beta = to_complex(work->beta[j]);
    if (!IS_COMPLEX)
        alpha.im = work->imaginary[j];
    if (complex_abs1(beta) == 0)
        return complex_abs1(alpha) == 0 ? complex_of(NAN, NAN) : complex_of(INFINITY, 0);
    int shift_of_beta = -exponent_of(complex_abs1(beta));
    beta = complex_scale(beta, power_of_two(shift_of_beta));
    cplx ratio = IS_COMPLEX ? complex_multiply(alpha, complex_reciprocal(beta))
                            : complex_of(alpha.re / beta.re, alpha.im / beta.re);
    return complex_of(MATH(ldexp)(ratio.re, exponent + shift_of_beta), MATH(ldexp)(ratio.im, exponent + shift_of_beta));
}

static void find_eigenvalues(const eig_job *job, const pencil_work *work, int exponent) {
    eig_work w = work->w;
    for (int j = 0; j < w.n; j++) {
        bool closes = j > 0 && opens_pair(work, j - 1);
        cplx value = closes ? complex_conjugate(w.diagonal[j - 1].value) : eigenvalue_of(work, j, exponent);
        real key = job->sort == PUMICE_SORT_REAL ? value.re : MATH(hypot)(value.re, value.im);
        w.diagonal[j].value = value;
        w.keys[j] = isnan(key) ? -INFINITY : key;
    }
    if (job->sort != PUMICE_SORT_NONE)
        rank_by_keys(team_of_one(), w);
}

static void store_results(const eig_job *job, members m, const pencil_work *work) {
    eig_work w = work->w;
    vector y = {work->column, 1};
    for (int j = 0; j < w.n; j++) {
        int place = output_place(team_of_one(), job, w, j);
        store_complex(&job->values, m, true, place, 0, w.diagonal[j].value);
        for (int side = RIGHT; side <= LEFT && (j == 0 || !opens_pair(work, j - 1)); side++) {
            if (!output_of(job, side)->data)
                continue;
            read_column(work->vectors[side], w.n, j, opens_pair(work, j), y);
            finish_eigenvector(team_of_one(), team_of_one(), job, m, w,
                               (eigenpair){side, true, opens_pair(work, j), place}, false, y);
        }
    }
}

static void solve_member(int64_t member, void *scratch, const void *argument) {
    const lapack_run *run = argument;
    const eig_job *job = run->job;
    arena memory = {scratch, 0};
    pencil_work work = take_pencil_work(&memory, job->n);
    members m = {member, 1};
    eig_state of_b = load_scaled(job, job->b, m, work.w, work.w.original),
              state = load_scaled(job, job->a, m, work.w, work.w.t);
    state.status = MAX(state.status, of_b.status);
    if (state.status == PUMICE_OK && !run_qz(run->library, &work, job->left.data))
        state.status = PUMICE_NO_CONVERGENCE;
    if (state.status != PUMICE_OK) {
        publish_failures(team_of_one(), job, m, state.status, true);
        return;
    }
    find_eigenvalues(job, &work, of_b.exponent - state.exponent);
    store_results(job, m, &work);
    store_status(job, m, true, PUMICE_OK);
}

static pumice_status solve(pumice_context *ctx, const eig_job *job) {
    arena measure = {NULL, 0};
    take_pencil_work(&measure, job->n);
    return solve_members(ctx, job, measure.used, solve_member);
}

const eig_solver TYPED(eig_of_pencil) = {bytes_per_member, solve};
