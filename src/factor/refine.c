// Iterative refinement. The host reads the backward errors after each step and decides the next.
#include <float.h>
#include <math.h>

#include "backend/gemm.h"
#include "factor/call.h"
#include "factor/review.h"
#include "factor/system.h"
#include "krylov/gmres.h"

// A classical step must gain this factor, or GMRES takes over. A step that gains less than the second has stalled.
#define CLASSICAL_GAIN 30
#define LEAST_GAIN 2
// Full-precision elimination leaves more than sqrt(n) eps over this.
#define TARGET_DIVISOR 64
#define LONGEST_CYCLE 50
#define SHORTEST_CYCLE 4
// GMRES may always have this many entries of workspace, and otherwise as many as a quarter of the matrix.
#define SMALL_BASIS_ENTRIES (1 << 22)

// Works on a x = conj(b) for conj(x), if a is to be conjugated. Vectors are by columns.
typedef struct {
    linear_system s;
    bool is_transposed;
    const factors *f;
    pumice_matrix b, x, r, d, scratch;
    pumice_matrix exponents, weights; // by which the factors scale a's rows and columns, or none
    row_size *sizes;
    double *errors;
} residual_work;

static residual_work take_residual_work(arena *memory, const linear_system *s) {
    residual_work w = {*s};
    pumice_matrix x = s->x, *vectors[] = {&w.b, &w.x, &w.r, &w.d, &w.scratch};
    for (int k = 0; k < LENGTH(vectors); k++)
        *vectors[k] = take_columns(memory, x, x.type, x.rows, x.columns);
    w.sizes = arena_take(memory, x.batch * x.rows, sizeof *w.sizes, 0);
    w.errors = arena_take(memory, x.batch * x.columns, sizeof *w.errors, 0);
    if (s->is_definite && !column_leading(s->a)) { // BLAS wants it by columns too, and its transpose is its conjugate
        w.s.a = transpose(s->a);
        w.s.half = s->half == LOWER_HALF ? UPPER_HALF : LOWER_HALF;
        w.s.conjugates = !s->conjugates;
        w.is_transposed = true;
    }
    return w;
}

static pumice_status start(pumice_context *ctx, residual_work *w, const row_size *sizes) {
    const linear_system *s = &w->s;
    TRY(map_entries(ctx, &(entry_source){s->b, .conjugates = s->conjugates}, w->b, false));
    entry_source scaled = {s->a, s->is_definite ? MIRRORED_HALF : WHOLE_MATRIX, s->half, .rows.exponents = w->exponents,
                           .columns.exponents = w->weights};
    if (!sizes)
        return measure_rows(ctx, &scaled, pumice_none(), w->sizes);
    w->sizes = (row_size *)sizes;
    return PUMICE_OK;
}

static pumice_status multiply(pumice_context *ctx, const linear_system *s, double alpha, pumice_matrix x, double beta,
                              pumice_matrix y) {
    return s->is_definite ? hermitian_product(ctx, ON_LEFT, alpha, s->a, s->half, x, beta, y)
                          : multiply_blocks(ctx, alpha, s->a, PLAIN, x, PLAIN, beta, y);
}

static pumice_status measure_residual(pumice_context *ctx, const residual_work *w) {
    TRY(map_entries(ctx, &(entry_source){w->b}, w->r, false));
    TRY(multiply(ctx, &w->s, -1, w->x, 1, w->r));
    return review(ctx, &(review_job){MEASURE_RESIDUAL, .a = w->r, w->b, w->x, w->exponents, w->weights, w->sizes,
                                     w->errors, .variant = w->f != NULL});
}

pumice_status write_report(pumice_context *ctx, const linear_system *s, solve_history history) {
    CARVE(w, ctx, s->a.location, take_residual_work, s);
    TRY(start(ctx, &w, NULL));
    TRY(map_entries(ctx, &(entry_source){w.s.x, .conjugates = w.s.conjugates}, w.x, false));
    if (!is_empty(w.x))
        TRY(measure_residual(ctx, &w));
    return review(ctx, &(review_job){WRITE_REPORT, w.s.statuses, w.x, .x = w.s.report, .errors = w.errors,
                                     .history = {history.precision, history.iterations, history.fell_back}});
}

// ---- A cycle of GMRES on R a d = R r, so that every row counts alike ----

static pumice_status apply_scaled(pumice_context *ctx, void *user, pumice_matrix x, pumice_matrix y) {
    const residual_work *w = user;
    TRY(multiply(ctx, &w->s, 1, x, 0, y));
    return map_entries(ctx, &(entry_source){y, .rows.exponents = w->exponents}, y, false);
}

static pumice_status precondition(pumice_context *ctx, void *user, pumice_matrix x, pumice_matrix y) {
    const residual_work *w = user;
    TRY(map_entries(ctx, &(entry_source){x, .rows = {.exponents = w->exponents, .divides = true}}, w->scratch, false));
    return apply_inverse(ctx, w->f, (inverse_call){{w->scratch}, y, w->is_transposed});
}

static pumice_status correct_by_gmres(pumice_context *ctx, residual_work *w, double gain, int most, int *iterations) {
    int64_t n = w->x.rows, entries = MAX(n * n / 4, SMALL_BASIS_ENTRIES / w->x.batch);
    gmres_problem problem = {apply_scaled, precondition, w, .rtol = 1 / gain, .is_flexible = true, .skips_check = true};
    problem.restart = (int)MIN(MAX(entries / (2 * n * w->x.columns), SHORTEST_CYCLE), MIN(LONGEST_CYCLE, most));
    problem.max_iterations = problem.restart;
    gmres_outcome *outcomes;
    TRY(map_entries(ctx, &(entry_source){w->r, .rows.exponents = w->exponents}, w->r, false));
    TRY(acquire_workspace(ctx, PUMICE_CPU, w->x.batch * w->x.columns * sizeof *outcomes, (void **)&outcomes));
    pumice_status status = gmres(ctx, &problem, w->r, w->d, outcomes);
    *iterations = 1;
    for (int64_t k = 0; status == PUMICE_OK && k < w->x.batch * w->x.columns; k++)
        *iterations = MAX(*iterations, (int)outcomes[k].iterations);
    release_workspace(ctx, PUMICE_CPU, outcomes);
    TRY(status);
    return map_entries(ctx, &(entry_source){w->d}, w->x, true);
}

// ---- The host's side ----

typedef struct {
    double *errors; // of each column
    double *worst;  // of each member, at the last step
    bool *has_stalled;
    double target, acceptable, epsilon;
} progress;

static progress take_progress(arena *memory, pumice_matrix x) {
    progress p = {arena_take(memory, x.batch * x.columns, sizeof *p.errors, 0),
                  arena_take(memory, x.batch, sizeof *p.worst, 0), arena_take(memory, x.batch, sizeof(bool), 0)};
    p.epsilon = epsilon_of(x.type);
    p.target = p.epsilon * fmax(1, sqrt((double)x.rows) / TARGET_DIVISOR);
    p.acceptable = p.epsilon * fmax(4, sqrt((double)x.rows) / 4); // where rounding in the residual stops progress
    return p;
}

// Returns the factor that the members still in progress have to gain, or 0, and notes whether one of them is slow.
static double judge_step(progress *p, pumice_matrix x, const int32_t *statuses, bool is_first, bool *uses_gmres) {
    double needed = 0;
    bool is_slow = false;
    for (int64_t member = 0; member < x.batch; member++) {
        double error = 0, before = is_first ? INFINITY : p->worst[member];
        for (int64_t j = 0; j < x.columns; j++)
            error = fmax(error, p->errors[member * x.columns + j]);
        bool stalls = error * LEAST_GAIN > before && (*uses_gmres || error <= p->acceptable);
        p->has_stalled[member] = (!is_first && p->has_stalled[member]) || stalls || error == INFINITY;
        p->worst[member] = error;
        if (statuses[member] == PUMICE_OK && error > p->target && !p->has_stalled[member]) {
            needed = fmax(needed, error / p->target);
            is_slow |= error * CLASSICAL_GAIN > before && error > p->acceptable;
        }
    }
    *uses_gmres |= is_slow;
    return needed;
}

static pumice_status iterate(pumice_context *ctx, residual_work *w, const refinement *how, progress *p) {
    pumice_device device = w->x.location;
    bool uses_gmres = false;
    TRY(apply_inverse(ctx, w->f, (inverse_call){{w->b}, w->x, w->is_transposed}));
    for (int done = 0, steps = 1;; done += steps, how->history->iterations += steps) {
        TRY(measure_residual(ctx, w));
        if (done == 0)
            TRY(read_back(ctx, device, w->s.statuses.codes, how->outcomes, w->x.batch * sizeof *how->outcomes));
        TRY(read_back(ctx, device, w->errors, p->errors, w->x.batch * w->x.columns * sizeof *p->errors));
        double needed = judge_step(p, w->x, how->outcomes, done == 0, &uses_gmres);
        if (needed == 0 || done >= how->most_iterations)
            return PUMICE_OK;
        if (uses_gmres) // a cycle cannot gain much more than two thirds of the digits
            TRY(correct_by_gmres(ctx, w, fmin(LEAST_GAIN * needed, pow(p->epsilon, -0.7)), how->most_iterations - done,
                                 &steps));
        else
            TRY(apply_inverse(ctx, w->f, (inverse_call){{w->r}, w->x, w->is_transposed, .adds = true}));
    }
}

pumice_status refine(pumice_context *ctx, const linear_system *s, const refinement *how) {
    CARVE(w, ctx, s->a.location, take_residual_work, s);
    CARVE(p, ctx, PUMICE_CPU, take_progress, s->x);
    w.f = how->f;
    w.is_transposed ^= how->is_transposed;
    w.exponents = pivot_column(w.f, w.is_transposed ? COLUMN_EXPONENTS : ROW_EXPONENTS);
    w.weights = pivot_column(w.f, w.is_transposed ? ROW_EXPONENTS : COLUMN_EXPONENTS);
    TRY(start(ctx, &w, how->sizes));
    TRY(iterate(ctx, &w, how, &p));
    for (int64_t member = 0; member < w.x.batch; member++)
        if (how->outcomes[member] == PUMICE_OK && p.worst[member] > p.acceptable)
            how->outcomes[member] = PUMICE_NO_CONVERGENCE;
    return map_entries(ctx, &(entry_source){w.x, .conjugates = w.s.conjugates}, w.s.x, false);
}
