// solve, inv and the solve with given factors: the choice of precision, and the way up from one that stalls.
#include <math.h>

#include "backend/gemm.h"
#include "factor/call.h"
#include "factor/review.h"
#include "factor/system.h"

// Teams take this many right-hand sides beyond the order.
#define TEAM_EXTRA_COLUMNS 16
// "auto" refines only if there are this many rows for each right-hand side.
#define ROWS_PER_REFINED_COLUMN 256
// "auto" gives up after a step for each so many rows: they then cost less than half a full factorisation.
#define ROWS_PER_STEP 800
#define LEAST_AUTO_STEPS 10
#define MOST_STEPS 200
// Refinement holds five blocks like x, the solves one, and GMRES at least eleven.
#define REFINED_BLOCKS 18

enum { A, B, X, REPORT, TRIANGLES, PIVOTS };

linear_system members_of_system(linear_system s, int64_t first, int64_t count) {
    pumice_matrix *views[] = {&s.a, &s.b, &s.x, &s.report};
    for (int k = 0; k < LENGTH(views); k++)
        *views[k] = pumice_members(*views[k], first, count);
    s.statuses.codes += first;
    return s;
}

pumice_status solve_with(pumice_context *ctx, const linear_system *s, const factors *f, bool is_transposed) {
    entry_source b = {s->b, s->b.data ? WHOLE_MATRIX : IDENTITY_MATRIX, .conjugates = s->conjugates,
                      .statuses = s->statuses.codes, .if_not_finite = PUMICE_NOT_FINITE};
    TRY(apply_inverse(ctx, f, (inverse_call){b, s->x, is_transposed, s->conjugates}));
    // x may overflow as late as when the scaling of the columns is undone.
    entry_source x = {column_leading(s->x) ? transpose(s->x) : s->x, .statuses = s->statuses.codes, PUMICE_OVERFLOW};
    return measure_rows(ctx, &x, pumice_none(), NULL);
}

// ---- Full precision ----

// Teams read the upper half, and the lower is that of the conjugate's transpose.
static small_job job_for_teams(const linear_system *s) {
    bool turns = s->is_definite && s->half == LOWER_HALF;
    return (small_job){s->is_definite ? SMALL_DEFINITE_SOLVE : SMALL_SOLVE,
                       turns ? transpose(s->a) : s->a,
                       s->b,
                       s->x,
                       .statuses = s->statuses,
                       .conjugates = s->conjugates != turns};
}

static pumice_status solve_from_factors(pumice_context *ctx, const factors *f, int exchanges, const void *argument) {
    return (void)exchanges, solve_with(ctx, argument, f, false);
}

static pumice_status solve_blocked(pumice_context *ctx, const linear_system *s, bool shuffles) {
    return with_factors(ctx, (factor_request){s->a, s->statuses, s->is_definite, s->half, shuffles}, solve_from_factors,
                        s);
}

static pumice_status solve_again(pumice_context *ctx, const void *argument, int64_t member) {
    linear_system one = members_of_system(*(const linear_system *)argument, member, 1);
    return solve_blocked(ctx, &one, true);
}

static bool is_for_teams(const pumice_context *ctx, pumice_device device, pumice_matrix x) {
    return x.rows == 0 ||
           (suits_teams(ctx, device, x.type, x.rows, x.batch) && x.columns <= x.rows + TEAM_EXTRA_COLUMNS);
}

static pumice_status solve_in_full(pumice_context *ctx, const linear_system *s, solve_history history) {
    if (is_for_teams(ctx, s->a.location, s->x)) {
        TRY(run_small_job(ctx, (small_job[]){job_for_teams(s)}));
    } else {
        TRY(solve_blocked(ctx, s, false));
        if (!s->is_definite)
            TRY(repair_growth(ctx, job_for_teams(s), solve_again, s));
        TRY(review(ctx, &(review_job){PUBLISH, s->statuses, s->x}));
    }
    history.precision = PUMICE_PRECISION_FULL;
    return s->report.data ? write_report(ctx, s, history) : PUMICE_OK;
}

// ---- Lesser precisions ----

// Cholesky's has half the work to save, so it must be larger to gain as much.
static bool is_large_enough(const pumice_context *ctx, pumice_matrix a, bool is_definite, tuning_key least_order) {
    return (is_definite ? a.rows * 2 / 3 : a.rows) >= tuned(ctx, least_order, a.type);
}

// The one that is used when `asked` is. A CPU has nothing faster than FP32.
static pumice_precision available_precision(const pumice_context *ctx, pumice_matrix x, bool is_definite,
                                            pumice_precision asked) {
    bool is_cpu = ctx->device == PUMICE_CPU;
    bool is_large = is_cpu ? is_large_enough(ctx, x, is_definite, SOLVE_CPU_FP32_MIN_N)
                           : is_large_enough(ctx, x, is_definite, SOLVE_GPU_FP32_MIN_N) ||
                                 is_large_enough(ctx, x, is_definite, SOLVE_GPU_FP16_MIN_N);
    bool pays = is_large && (x.columns - 1) * ROWS_PER_REFINED_COLUMN < x.rows;
    if (asked == PUMICE_PRECISION_FULL || is_empty(x) || (is_cpu && is_single(x.type)) ||
        (asked == PUMICE_PRECISION_AUTO && !pays))
        return PUMICE_PRECISION_FULL;
    return is_cpu ? PUMICE_PRECISION_FP32 : asked;
}

// FP16 suits matrices that are dominant, as their rows are then nearly orthogonal.
static pumice_status choose_precision(pumice_context *ctx, pumice_matrix a, factors *f, int32_t *verdicts) {
    TRY(review(ctx, &(review_job){JUDGE_DOMINANCE, .a = a, .sizes = f->sizes_of_a, .counts = f->exchanges}));
    TRY(read_back(ctx, a.location, f->exchanges, verdicts, a.batch * sizeof *verdicts));
    int least = is_large_enough(ctx, a, f->is_definite, SOLVE_GPU_FP16_MIN_N) ? DIAGONALLY_DOMINANT : NOT_DOMINANT;
    for (int64_t member = 0; member < a.batch; member++)
        least = MIN(least, verdicts[member]);
    f->skips_pivoting = least == DIAGONALLY_DOMINANT;
    f->precision = least != NOT_DOMINANT                                           ? PUMICE_PRECISION_FP16
                   : is_large_enough(ctx, a, f->is_definite, SOLVE_GPU_FP32_MIN_N) ? PUMICE_PRECISION_FP32
                                                                                   : PUMICE_PRECISION_FULL;
    return PUMICE_OK;
}

// Leaves the outcomes as they are if "auto" finds that no lesser precision pays.
static pumice_status factor_and_refine(pumice_context *ctx, const linear_system *s, factors f, refinement how) {
    f.sizes_of_u = NULL; // growth shows in the residual
    TRY(survey(ctx, s->a, s->half, &f, s->statuses));
    if (f.precision == PUMICE_PRECISION_AUTO)
        TRY(choose_precision(ctx, s->a, &f, how.outcomes));
    how.history->precision = f.precision;
    if (f.precision == PUMICE_PRECISION_FULL)
        return PUMICE_OK;
    TRY(compute_factors(ctx, s->a, s->half, &f, s->statuses));
    how.f = &f;
    how.sizes = f.sizes_of_a;
    return refine(ctx, s, &how);
}

typedef struct {
    solve_history history;
    bool is_automatic;
    const factors *given; // or NULL
    bool is_transposed;   // the given factors
} attempt;

static pumice_status try_refinement(pumice_context *ctx, const linear_system *s, attempt *a, int32_t *outcomes) {
    int steps = a->is_automatic ? (int)MAX(LEAST_AUTO_STEPS, s->a.rows / ROWS_PER_STEP) : MOST_STEPS;
    refinement how = {a->given, a->is_transposed, NULL, steps, &a->history, outcomes};
    if (a->given)
        return refine(ctx, s, &how);
    CARVE(f, ctx, s->a.location, take_factors, ctx, s->a, a->history.precision, s->is_definite);
    return factor_and_refine(ctx, s, f, how);
}

// Members that fail for any reason go on, and full precision has the last word. "auto" has no time for a second try.
static pumice_status solve_system(pumice_context *ctx, const linear_system *s, attempt a) {
    if (a.history.precision == PUMICE_PRECISION_FULL || !can_wait(ctx, s->a.location))
        return solve_in_full(ctx, s, a.history);
    int32_t *outcomes;
    int64_t batch = s->a.batch;
    TRY(acquire_workspace(ctx, PUMICE_CPU, batch * sizeof *outcomes, (void **)&outcomes));
    pumice_status status = try_refinement(ctx, s, &a, outcomes);
    bool was_tried = a.history.precision != PUMICE_PRECISION_FULL;
    bool ends = a.is_automatic || a.history.precision <= PUMICE_PRECISION_FP32 || s->a.location == PUMICE_CPU;
    attempt next = {{ends ? PUMICE_PRECISION_FULL : PUMICE_PRECISION_FP32, a.history.iterations, was_tried}};
    if (status == PUMICE_OK && was_tried && s->report.data)
        status = write_report(ctx, s, a.history);
    for (int64_t first = 0, end; status == PUMICE_OK && first < batch; first = end + 1) {
        for (end = first; end < batch && (!was_tried || outcomes[end] != PUMICE_OK);)
            end++;
        if (end > first)
            status = solve_system(ctx, (linear_system[]){members_of_system(*s, first, end - first)}, next);
    }
    release_workspace(ctx, PUMICE_CPU, outcomes);
    return status;
}

// ---- Entry points ----

typedef struct {
    pumice_solve_options options;
    pumice_precision precision;
    bool is_factored;
} solve_plan;

static pumice_status solve_factored(pumice_context *ctx, const linear_system *s, const factors *f, bool is_transposed) {
    TRY(clear_statuses(ctx, s->x, s->statuses));
    TRY(review(ctx, &(review_job){FIND_ZERO_PIVOT, s->statuses, f->triangles, .variant = PUMICE_NOT_FINITE}));
    if (f->precision != PUMICE_PRECISION_FULL && !is_empty(s->x))
        return solve_system(ctx, s, (attempt){{f->precision}, false, f, is_transposed});
    if (!is_empty(s->x))
        TRY(solve_with(ctx, s, f, is_transposed));
    TRY(review(ctx, &(review_job){PUBLISH, s->statuses, s->x}));
    return s->report.data ? write_report(ctx, s, (solve_history){f->precision}) : PUMICE_OK;
}

static pumice_status solve_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                 status_sink statuses) {
    const solve_plan *plan = call->plan;
    bool is_transposed = plan->options.form != PUMICE_PLAIN;
    linear_system s = {is_transposed ? transpose(chunk[A]) : chunk[A],
                       chunk[B],
                       chunk[X],
                       chunk[REPORT],
                       statuses,
                       plan->options.positive_definite,
                       plan->options.form == PUMICE_ADJOINT,
                       (plan->options.upper != 0) != is_transposed ? UPPER_HALF : LOWER_HALF};
    if (!plan->is_factored)
        return solve_system(ctx, &s, (attempt){{plan->precision}, plan->options.precision == PUMICE_PRECISION_AUTO});
    factors f = {chunk[TRIANGLES], chunk[PIVOTS], plan->precision, s.is_definite};
    return solve_factored(ctx, &s, &f, is_transposed);
}

static pumice_status run_solve(pumice_context *ctx, batch_call *call, const solve_plan *plan, int32_t *info) {
    pumice_matrix a = call->operands[A].view, x = call->operands[X].view, report = plan->options.report;
    if ((unsigned)plan->options.form > PUMICE_ADJOINT)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "there is no form of a matrix numbered %d", (int)plan->options.form);
    if (!is_none(report))
        TRY(check_shape(ctx, "the report", report, report.type == PUMICE_FLOAT32 ? PUMICE_FLOAT32 : PUMICE_FLOAT64,
                        PUMICE_REPORT_ROWS, 1, a.batch));
    bool has_residuals = plan->precision != PUMICE_PRECISION_FULL || report.data;
    call->operands[A].needs_gapless |= has_residuals && !is_blas_layout(a);
    call->operands[REPORT] = (operand){"the report", report, OUTPUT};
    a.location = ctx->device;
    if (has_residuals || plan->is_factored || !is_for_teams(ctx, ctx->device, x))
        call->bytes_per_member = 2 * factor_bytes(ctx, a) + (has_residuals ? REFINED_BLOCKS : 2) * member_bytes(x);
    call->plan = plan;
    call->run = solve_chunk;
    return run_factor_call(ctx, call, x, info);
}

static pumice_status check_sides(pumice_context *ctx, pumice_matrix a, pumice_type type, pumice_matrix b,
                                 pumice_matrix x) {
    TRY(check_floating(ctx, "b", b));
    TRY(check_shape(ctx, "b", b, type, a.rows, b.columns, a.batch));
    TRY(check_order(ctx, "b", b.columns));
    return check_shape(ctx, "x", x, type, a.rows, b.columns, a.batch);
}

pumice_status pumice_solve(pumice_context *ctx, pumice_matrix a, pumice_matrix b, pumice_matrix x,
                           const pumice_solve_options *options, int32_t *info) {
    solve_plan plan = {options ? *options : (pumice_solve_options){0}};
    TRY(check_square_operand(ctx, "a", a));
    TRY(check_sides(ctx, a, a.type, b, x));
    TRY(check_precision(ctx, plan.options.precision));
    plan.precision = available_precision(ctx, x, plan.options.positive_definite, plan.options.precision);
    return run_solve(ctx, &(batch_call){.operands = {{"a", a, INPUT}, {"b", b, INPUT}, {"x", x, OUTPUT}}}, &plan, info);
}

pumice_status pumice_inv(pumice_context *ctx, pumice_matrix a, pumice_matrix inverse, int32_t *info) {
    TRY(check_square_operand(ctx, "a", a));
    TRY(check_shape(ctx, "the inverse", inverse, a.type, a.rows, a.rows, a.batch));
    return run_solve(ctx, &(batch_call){.operands = {{"a", a, INPUT}, [X] = {"the inverse", inverse, OUTPUT}}},
                     &(solve_plan){.precision = PUMICE_PRECISION_FULL}, info);
}

pumice_status pumice_lu_solve(pumice_context *ctx, const pumice_factors *f, pumice_matrix b, pumice_matrix x,
                              const pumice_solve_options *options, int32_t *info) {
    solve_plan plan = {options ? *options : (pumice_solve_options){0}, .is_factored = true};
    TRY(check_floating(ctx, "b", b));
    TRY(check_factors(ctx, f, b.type, &plan.precision));
    TRY(check_sides(ctx, f->triangles, b.type, b, x));
    plan.options.positive_definite = f->positive_definite;
    plan.options.upper = f->upper;
    bool needs_a = plan.precision != PUMICE_PRECISION_FULL || !is_none(plan.options.report);
    if (needs_a)
        TRY(check_shape(ctx, "the factors' a", f->a, b.type, b.rows, b.rows, b.batch));
    pumice_matrix no_columns = pumice_row_major(NULL, b.type, b.rows, 0, b.batch);
    batch_call call = {.operands = {{"a", needs_a ? f->a : no_columns, INPUT},
                                    {"b", b, INPUT},
                                    {"x", x, OUTPUT},
                                    [TRIANGLES] = {"the triangles", f->triangles, INPUT, !is_blas_layout(f->triangles)},
                                    {"the pivots", f->pivots, INPUT}}};
    return run_solve(ctx, &call, &plan, info);
}
