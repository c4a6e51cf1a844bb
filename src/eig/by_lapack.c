// Larger matrices on the CPU: LAPACK does the O(n³) steps, between our own balancing, checks and repair.
#include "eig/lapack_members.h"

// About how much of the time has passed after each stage.
#define REDUCED 0.2
#define ITERATED 0.85

typedef struct {
    eig_work w;
    lapack_problem lapack;
    square vectors, images;
    vector_scratch scratch;
} lapack_work;

static lapack_work take_lapack_work(arena *memory, const blas_library *library, int n) {
    team t = team_of_one();
    int leading = leading_dimension(n);
    lapack_work work = {.w = take_work(memory, t, n), .lapack = {.library = library, .n = n, .leading = leading}};
    work.w.t = transposed(work.w.t);
    work.lapack.work = arena_take(memory, lapack_work_length(n), sizeof(scalar), 0);
    work.lapack.tau = arena_take(memory, n, sizeof(scalar), 0);
    work.lapack.values = arena_take(memory, n, sizeof(cplx), 0);
    work.vectors = square_of(arena_take(memory, (size_t)leading * n, sizeof(scalar), 0), 1, leading);
    work.images = square_of(arena_take(memory, (size_t)leading * n, sizeof(scalar), 0), 1, leading);
    cplx *scratch = take_vectors(memory, t, n);
    if (scratch)
        work.scratch = vector_scratch_in(scratch, t, n);
    return work;
}

static void copy_square(const lapack_problem *p, square from, square to) {
    memcpy(to.data, from.data, (size_t)p->leading * p->n * sizeof(scalar));
}

static void find_coupled_rows(eig_work w, const eig_state *state, lapack_problem *p) {
    p->first = 0;
    p->last = w.n - 1;
    while (state->is_permuted && p->first < p->last && !w.balance[p->first].is_coupled)
        p->first++;
    while (state->is_permuted && p->first < p->last && !w.balance[p->last].is_coupled)
        p->last--;
}

// The whole Schur form is computed even for the eigenvalues alone: LAPACK would otherwise round differently.
// False if the call was cancelled.
static bool compute_schur_form(lapack_run *run, const eig_job *job, members m, lapack_work *work) {
    team t = team_of_one();
    eig_work w = work->w;
    eig_state state = prepare(t, job, m, w, w.t);
    find_coupled_rows(w, &state, &work->lapack);
    lapack_reflectors(&work->lapack, GEHRD, w.t.data);
    bool has_vectors = needs_vectors(job, w, &state);
    if (has_vectors) {
        copy_square(&work->lapack, w.t, work->vectors);
        lapack_reflectors(&work->lapack, ORGHR, work->vectors.data);
    }
    if (!goes_on(run, w.is_repair ? ITERATED : REDUCED))
        return false;
    bool converged = lapack_schur(&work->lapack, w.t.data, has_vectors ? work->vectors.data : NULL);
    if (has_vectors)
        store_unpermuted(t, w, &state, work->vectors);
    conclude_iteration(t, job, m, w, state, converged);
    return goes_on(run, ITERATED);
}

// LAPACK numbers the vectors of both sides from the top.
static eigenpair eigenpair_at(const eig_job *job, eig_work w, int side, int j) {
    eigenpair pair = eigenpair_of(team_of_one(), job, w, RIGHT, j, w.diagonal[j].value, true);
    pair.side = side;
    return pair;
}

// Checks all the vectors with one product, and tells whether any is poor.
static bool check_side(const eig_job *job, lapack_work *work, int side) {
    eig_work w = work->w;
    bool any_poor = false;
    lapack_multiply(&work->lapack, side == LEFT, w.original.data, work->vectors.data, work->images.data);
    for (int j = 0; j < w.n; j++) {
        eigenpair pair = eigenpair_at(job, w, side, j);
        cplx value = in_original_units(w.state, pair.value);
        read_column(work->vectors, w.n, j, pair.has_conjugate, work->scratch.y);
        read_column(work->images, w.n, j, pair.has_conjugate, work->scratch.x);
        bool poor =
            misses(w.state, w.n, side == LEFT ? complex_conjugate(value) : value, work->scratch.y, work->scratch.x);
        record_verdict(team_of_one(), w, pair, value, poor);
        any_poor |= poor;
        j += pair.has_conjugate;
    }
    return any_poor;
}

static void compute_side(const eig_job *job, members m, lapack_work *work, int side) {
    eig_work w = work->w;
    vector y = work->scratch.y;
    copy_square(&work->lapack, w.z, work->vectors);
    lapack_eigenvectors(&work->lapack, side == LEFT, w.t.data, work->vectors.data);
    for (int j = 0; j < w.n; j++) {
        eigenpair pair = eigenpair_at(job, w, side, j);
        read_column(work->vectors, w.n, j, pair.has_conjugate, y);
        finish_eigenvector(team_of_one(), team_of_one(), job, m, w, pair, w.state->is_scaled, y);
        write_column(y, w.n, j, pair.has_conjugate, work->vectors);
        j += pair.has_conjugate;
    }
    if (w.state->is_scaled)
        w.state->needs_repair |= check_side(job, work, side);
}

static void solve_member(int64_t member, void *scratch, const void *argument) {
    lapack_run *run = (lapack_run *)argument;
    eig_job job = *run->job;
    arena memory = {scratch, 0};
    lapack_work work = take_lapack_work(&memory, run->library, job.n);
    members m = {member, 1};
    if (!compute_schur_form(run, &job, m, &work) || !job.right.data || !needs_vectors(&job, work.w, work.w.state) ||
        work.w.state->status != PUMICE_OK)
        return;

    // LAPACK's complex back-substitution returns NaN for a defective matrix with entries this large.
    scale_matrix(team_of_one(), transposed(work.w.t), job.n, -WORKING_EXPONENT, PUMICE_OK);
    clear_verdicts(team_of_one(), work.w);
    compute_side(&job, m, &work, RIGHT);
    if (job.left.data)
        compute_side(&job, m, &work, LEFT);
    if (work.w.state->needs_repair) {
        work.w.is_repair = true;
        if (compute_schur_form(run, &job, m, &work))
            repair_eigenvectors(team_of_one(), &job, m, work.w, work.scratch);
    }
}

static pumice_status solve(pumice_context *ctx, const eig_job *job) {
    arena measure = {NULL, 0};
    take_lapack_work(&measure, NULL, job->n);
    return solve_members(ctx, job, measure.used, solve_member);
}

const eig_solver TYPED(eig_by_lapack) = {bytes_per_member, solve};
