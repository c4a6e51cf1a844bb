// pinv and lstsq: x = V S⁺ U^H b from the thin decomposition, where b is the identity for pinv.
#include "backend/cpu/variants.h"
#include "backend/gemm.h"
#include "backend/scratch.h"
#include "factor/call.h"
#include "factor/review.h"
#include "svd/job.h"
#include "svd/lstsq_job.h"
#include "svd/steps.h"

// Beyond this, LAPACK's 32-bit workspace might not suffice.
#define MOST_GELSD_ENTRIES (1 << 28)

enum { A, B, X, RANK, VALUES, RESIDUALS };

typedef struct {
    double cutoff;
    bool has_b;
} least_squares_plan;

typedef struct {
    pumice_matrix u, s, vh, b, weights, x;
} least_squares_work;

static least_squares_work take_least_squares_work(arena *memory, pumice_matrix a, int64_t sides, bool has_b) {
    int64_t rank = MIN(a.rows, a.columns);
    least_squares_work w = {take_columns(memory, a, a.type, a.rows, rank)};
    w.s = take_columns(memory, a, pumice_real_type(a.type), rank, 1);
    w.vh = take_columns(memory, a, a.type, rank, a.columns);
    w.b = take_columns(memory, a, a.type, a.rows, has_b ? sides : 0);
    w.weights = take_columns(memory, a, a.type, rank, sides);
    w.x = take_columns(memory, a, a.type, a.columns, sides);
    return w;
}

// A member whose `from` is not finite gets the status `cause`.
static pumice_status copy_checked(pumice_context *ctx, entry_source from, pumice_matrix to, status_sink statuses,
                                  int32_t cause) {
    from.statuses = cause == PUMICE_OK ? NULL : statuses.codes;
    from.if_not_finite = cause;
    return is_empty(to) ? PUMICE_OK : map_entries(ctx, &from, to, false);
}

// c = alpha form(a) b + beta c, even if the inner dimension is empty.
static pumice_status product(pumice_context *ctx, double alpha, pumice_matrix a, blas_form form, pumice_matrix b,
                             double beta, pumice_matrix c) {
    if (b.rows > 0 || is_empty(c))
        return multiply_blocks(ctx, alpha, a, form, b, PLAIN, beta, c);
    return beta == 0 ? backend_of(ctx->device)->clear(ctx, c.data, total_bytes(c)) : PUMICE_OK;
}

// x = V S⁺ U^H b. The pseudo-inverse of a tall matrix divides V^H, which is the smaller factor.
static pumice_status apply_factors(pumice_context *ctx, const least_squares_plan *plan, const pumice_matrix *chunk,
                                   status_sink statuses, least_squares_work w) {
    if (!plan->has_b && w.u.rows > w.vh.columns && !is_empty(w.x)) {
        TRY(take_step(ctx, &(step_job){DIVIDE_ROWS, w.s, w.vh, .cutoff = plan->cutoff}));
        return multiply_blocks(ctx, 1, w.vh, ADJOINT, w.u, ADJOINT, 0, w.x);
    }
    if (plan->has_b) {
        TRY(copy_checked(ctx, (entry_source){chunk[B]}, w.b, statuses, PUMICE_NOT_FINITE));
        TRY(product(ctx, 1, w.u, ADJOINT, w.b, 0, w.weights));
    } else {
        TRY(copy_checked(ctx, (entry_source){transpose(w.u), .conjugates = true}, w.weights, statuses, PUMICE_OK));
    }
    if (chunk[RESIDUALS].data) {
        TRY(take_step(ctx, &(step_job){KEEP_RANGE, w.s, w.weights, .cutoff = plan->cutoff}));
        TRY(product(ctx, -1, w.u, PLAIN, w.weights, 1, w.b));
        TRY(take_step(ctx, &(step_job){SUM_SQUARES, w.b, chunk[RESIDUALS]}));
    }
    TRY(take_step(ctx, &(step_job){DIVIDE_ROWS, w.s, w.weights, .cutoff = plan->cutoff}));
    return product(ctx, 1, w.vh, ADJOINT, w.weights, 0, w.x);
}

static pumice_status solve_from_svd(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                    status_sink statuses, least_squares_work w) {
    const least_squares_plan *plan = call->plan;
    TRY(svd_of_chunk(ctx, (svd_job){chunk[A], w.u, w.s, w.vh, statuses, call->operands[A].view.batch}));
    TRY(apply_factors(ctx, plan, chunk, statuses, w));
    TRY(copy_checked(ctx, (entry_source){w.x}, chunk[X], statuses, PUMICE_OVERFLOW));
    TRY(review(ctx, &(review_job){PUBLISH, statuses, w.s, chunk[X]}));
    if (chunk[RESIDUALS].data)
        TRY(review(ctx, &(review_job){PUBLISH, statuses, chunk[RESIDUALS]}));
    if (chunk[RANK].data)
        TRY(take_step(ctx, &(step_job){COUNT_RANK, w.s, chunk[RANK], .cutoff = plan->cutoff}));
    return copy_checked(ctx, (entry_source){w.s}, chunk[VALUES], statuses, PUMICE_OK);
}

// gelsd has its own idea of a cutoff outside this range, and with many sides the vectors are worth forming.
static bool suits_gelsd(const pumice_context *ctx, const lstsq_job *job) {
    pumice_matrix a = job->a;
    return job->cutoff >= epsilon_of(a.type) && job->cutoff <= 0.5 && !is_empty(job->b) &&
           2 * job->b.columns <= MIN(a.rows, a.columns) && a.rows * a.columns <= MOST_GELSD_ENTRIES &&
           is_svd_by_lapack(ctx, (svd_job){a, .call_batch = job->call_batch});
}

static bool has_converged(const lstsq_job *job) {
    for (int64_t member = 0; member < job->a.batch; member++)
        if (job->statuses.codes[member] == PUMICE_NO_CONVERGENCE)
            return false;
    return true;
}

// The SVD has a second method where divide and conquer does not converge.
static pumice_status solve_chunk(pumice_context *ctx, const batch_call *call, const pumice_matrix *chunk,
                                 status_sink statuses) {
    const least_squares_plan *plan = call->plan;
    lstsq_job job = {chunk[A],      chunk[B],         chunk[X], chunk[RANK],
                     chunk[VALUES], chunk[RESIDUALS], statuses, call->operands[A].view.batch,
                     plan->cutoff};
    if (suits_gelsd(ctx, &job)) {
        TRY(OF_TYPE(job.a.type, lstsq_by_lapack)(ctx, &job));
        if (has_converged(&job))
            return PUMICE_OK;
    }
    CARVE(w, ctx, call->device, take_least_squares_work, chunk[A], chunk[X].columns, plan->has_b);
    return solve_from_svd(ctx, call, chunk, statuses, w);
}

static pumice_status solve(pumice_context *ctx, pumice_matrix a, const pumice_matrix *b, pumice_matrix x,
                           const pumice_lstsq_options *options, int32_t *info) {
    pumice_lstsq_options o = options ? *options : (pumice_lstsq_options){0};
    int64_t sides = b ? b->columns : a.rows;
    pumice_type real_type = pumice_real_type(a.type);
    TRY(check_svd_operand(ctx, a));
    if (b)
        TRY(check_shape(ctx, "b", *b, a.type, a.rows, sides, a.batch));
    TRY(check_order(ctx, "b", sides));
    TRY(check_shape(ctx, "x", x, a.type, a.columns, sides, a.batch));
    if (!is_none(o.rank))
        TRY(check_shape(ctx, "rank", o.rank, PUMICE_INT32, 1, 1, a.batch));
    if (!is_none(o.s))
        TRY(check_shape(ctx, "s", o.s, real_type, MIN(a.rows, a.columns), 1, a.batch));
    if (!is_none(o.residuals))
        TRY(check_shape(ctx, "residuals", o.residuals, real_type, b ? sides : 0, 1, a.batch));
    if (o.has_cutoff && !(o.cutoff >= 0))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the cutoff must be 0 or more, not %g", o.cutoff);

    double usual = (double)MAX(a.rows, a.columns) * epsilon_of(a.type);
    arena one = {NULL, 0};
    least_squares_work w = take_least_squares_work(&one, pumice_members(a, 0, 1), sides, b);
    batch_call call = {.operands = {[A] = {"a", a, INPUT},
                                    [B] = {"b", b ? *b : pumice_none(), INPUT},
                                    [X] = {"x", x, OUTPUT},
                                    [RANK] = {"rank", o.rank, OUTPUT},
                                    [VALUES] = {"s", o.s, OUTPUT},
                                    [RESIDUALS] = {"residuals", o.residuals, OUTPUT}},
                       .bytes_per_member =
                           one.used + svd_bytes_per_member(ctx, (svd_job){a, w.u, w.s, w.vh, .call_batch = a.batch}),
                       .plan = &(least_squares_plan){o.has_cutoff ? o.cutoff : usual, b},
                       .run = solve_chunk};
    return run_factor_call(ctx, &call, x, info);
}

pumice_status pumice_pinv(pumice_context *ctx, pumice_matrix a, pumice_matrix x, const pumice_lstsq_options *options,
                          int32_t *info) {
    return solve(ctx, a, NULL, x, options, info);
}

pumice_status pumice_lstsq(pumice_context *ctx, pumice_matrix a, pumice_matrix b, pumice_matrix x,
                           const pumice_lstsq_options *options, int32_t *info) {
    return solve(ctx, a, &b, x, options, info);
}
