// The lowest eigenpairs of A x = λ B x by LOBPCG; the highest are those of -A.
//
// Each iteration takes the best block X within the span of X, the preconditioned residuals W and the last step P. The
// block [W P] is made B-orthonormal and B-orthogonal to X, dropping what is dependent, so the projected problem is a
// standard one and stays well posed. Leading columns that have converged stay in X but get no W or P.
#include <inttypes.h>
#include <math.h>

#include "core/arena.h"
#include "krylov/preconditioner.h"

#define DEFAULT_MAX_ITERATIONS 2000
// Columns beyond those wanted, which keep the last of those apart from the rest of the spectrum.
#define LEAST_GUARDS 4
#define GUARD_DIVISOR 6
#define COLUMN_MULTIPLE 4
// A matrix of at most this many blocks' width is treated as dense.
#define DENSE_BLOCKS 5
// No residual can be asked to fall below this many roundings of ‖A‖.
#define RESIDUAL_ROUNDINGS 32
#define MOST_PROJECTIONS 6
#define RESTORE_EVERY 16
#define CPU_PANEL_COLUMNS 16
#define GREATEST_GROWTH 1e30
#define STRONG_GAIN 2

typedef struct {
    workbench *bench;
    combination a;
    const combination *b; // NULL for the identity
    preconditioner k;
    int64_t n, rows, wanted, width; // the rows are those of this process
    double tolerance, a_norm, b_norm;
    pumice_matrix x, product;             // rows x width
    pumice_matrix z, spare;               // room for rows x 2 width
    pumice_matrix projected;              // room for the projected matrix and, after it, for its vectors
    double *values, *residuals, *lengths; // on the host
    int64_t locked;
    double excess; // the largest residual over its tolerance
} lobpcg;

static pumice_matrix columns_of(pumice_matrix a, int64_t first, int64_t count) {
    return block_of(a, 0, first, a.rows, count);
}
static pumice_matrix reshaped(pumice_matrix room, int64_t columns) {
    return block_at(room.data, room.type, room.location, room.rows, columns);
}

// B X, which without a B is X; it lies in `product`.
static pumice_status dual_of_x(lobpcg *s, pumice_matrix *dual) {
    *dual = s->b ? s->product : s->x;
    return s->b ? multiply_by(s->bench, s->b, false, s->x, s->product) : PUMICE_OK;
}

// Orthonormalising may amplify what is left along X, so it ends only with a pass that had little to do.
static pumice_status separate_from_x(lobpcg *s) {
    pumice_matrix dual;
    TRY(dual_of_x(s, &dual));
    for (int pass = 0; pass < MOST_PROJECTIONS; pass++) {
        bool was_near;
        TRY(project_out(s->bench, s->x, dual, s->z));
        TRY(orthonormalize_once(s->bench, s->b, pass >= 2, &s->z, &s->spare, &was_near));
        if ((was_near && pass > 0) || s->z.columns == 0)
            return PUMICE_OK;
    }
    s->z.columns = 0;
    return PUMICE_OK;
}

// The lower triangle of [X Z]^H A [X Z] gives the new X. What that took from Z is left in `spare`.
static pumice_status rayleigh_ritz(lobpcg *s) {
    pumice_context *ctx = s->bench->ctx;
    int64_t w = s->width, order = w + s->z.columns;
    pumice_matrix h = block_at(s->projected.data, s->x.type, ctx->device, order, order),
                  vectors = block_of(h, order, 0, order, w);
    pumice_matrix az = reshaped(s->spare, s->z.columns), step = reshaped(s->spare, w);
    vectors.row_stride = w;
    TRY(multiply_by(s->bench, &s->a, false, s->x, s->product));
    TRY(inner_products(s->bench, s->x, s->product, block_of(h, 0, 0, w, w)));
    if (order > w) {
        TRY(multiply_by(s->bench, &s->a, false, s->z, az));
        TRY(inner_products(s->bench, s->z, s->product, block_of(h, w, 0, order - w, w)));
        TRY(inner_products(s->bench, s->z, az, block_of(h, w, w, order - w, order - w)));
    }
    TRY(lowest_eigenpairs(ctx, h, pumice_none(), w, s->values, vectors));
    TRY(multiply_dense(ctx, 1, s->x, false, block_of(vectors, 0, 0, w, w), 0, s->product));
    swap_blocks(&s->x, &s->product);
    if (order == w)
        return PUMICE_OK;
    TRY(multiply_dense(ctx, 1, s->z, false, block_of(vectors, w, 0, order - w, w), 0, step));
    return update(s->bench, (sweep){.y = s->x, .other = step, .of_other = fixed(1), .keep = fixed(1)});
}

// Leaves A X - B X Θ in `product`, and the norms of its columns over those of B X.
static pumice_status find_residuals(lobpcg *s) {
    pumice_matrix dual;
    TRY(dual_of_x(s, &dual));
    TRY(column_dots(s->bench, dual, dual, s->lengths));
    if (!s->b)
        TRY(copy_matrix(s->bench->ctx, s->x, s->product));
    TRY(scale_columns(s->bench, s->product, s->values));
    TRY(apply(s->bench, &s->a, false, (sweep){s->x, s->product, .gain = fixed(1), .keep = fixed(-1)}));
    TRY(column_dots(s->bench, s->product, s->product, s->residuals));
    for (int64_t j = 0; j < s->width; j++)
        s->residuals[j] = sqrt(s->residuals[j] / s->lengths[j]);
    return PUMICE_OK;
}

// Locks the leading columns that have converged. Exact pairs from a warm start need not be the lowest, so the first
// guard must also have settled above them.
static pumice_status review(lobpcg *s, double *worst, bool *is_done) {
    double size = fmax(fabs(s->values[0]), fabs(s->values[s->wanted - 1])), allowed = 0,
           *squares = s->lengths + s->width;
    TRY(column_dots(s->bench, s->x, s->x, squares));
    int64_t converged = 0;
    *worst = s->excess = 0;
    for (int64_t j = 0; j < s->wanted; j++) {
        double noise = (s->a_norm + fabs(s->values[j]) * s->b_norm) * sqrt(squares[j] / s->lengths[j]);
        allowed = fmax(s->tolerance * size, RESIDUAL_ROUNDINGS * epsilon_of(s->x.type) * noise);
        converged += converged == j && s->residuals[j] <= allowed;
        *worst = fmax(*worst, s->residuals[j]), s->excess = fmax(s->excess, s->residuals[j] / allowed);
    }
    double gap = s->values[s->wanted] - s->values[s->wanted - 1];
    *is_done =
        converged == s->wanted && s->residuals[s->wanted] <= fmax(fmax(allowed, sqrt(s->tolerance) * size), gap / 16);
    s->locked = converged / COLUMN_MULTIPLE * COLUMN_MULTIPLE;
    return PUMICE_OK;
}

typedef struct {
    double degree, centre, radius;
    double gain; // the logarithm of that on the last wanted pair
} filter;

// Without a preconditioner or a B, a Chebyshev polynomial in A that damps the spectrum above the block stands in: many
// products cost less than the dense work of one iteration.
static filter plan_filter(const lobpcg *s, bool is_first) {
    const pumice_context *ctx = s->bench->ctx;
    pumice_type type = s->x.type;
    double dense_work = (double)tuned(ctx, EIGSH_FILTER_WORK, type) * (double)s->n * (double)(s->width + 32);
    double degree = fmin(fmax(dense_work / product_cost(&s->a), 1), (double)tuned(ctx, EIGSH_MAX_DEGREE, type));
    double top = s->values[s->width - 1], reach = fmax(s->a_norm - top, 0.1 * s->a_norm);
    double cut = top + reach / (degree * degree + 4), radius = (top + reach - cut) / 2, centre = cut + radius;
    // Ritz vectors hold little of the lower eigenvectors, so those may grow by two thirds of the digits. The first Ritz
    // values say nothing of the lowest eigenvalue, which then must only not overflow.
    degree = fmin(degree, is_first ? log(GREATEST_GROWTH) / acosh((centre + s->a_norm) / radius) : INFINITY);
    degree = fmin(degree, 2 * chebyshev_degree(type, (centre - s->values[0]) / radius));
    double rate = acosh((centre - s->values[s->wanted - 1]) / radius);
    degree = fmax(1, s->excess > 1 ? fmin(degree, (log(s->excess) + 2 * STRONG_GAIN) / rate) : degree);
    return (filter){degree, centre, radius, degree * rate};
}

// The CPU takes a panel of columns through all the products while it is in the caches.
static pumice_status filter_x(lobpcg *s, filter f, pumice_matrix x, pumice_matrix w) {
    pumice_context *ctx = s->bench->ctx;
    int64_t most = ctx->device == PUMICE_CPU && s->a.terms[0]->layout == PUMICE_CSR ? CPU_PANEL_COLUMNS : x.columns;
    for (int64_t first = 0; first < x.columns; first += most) {
        int64_t count = MIN(most, x.columns - first);
        pumice_matrix q = reshaped(s->product, count), spare = s->spare;
        TRY(copy_matrix(ctx, columns_of(x, first, count), q));
        TRY(chebyshev_filter(s->bench, &s->a, false, (int64_t)f.degree, f.centre, f.radius, &q, &spare));
        TRY(copy_matrix(ctx, q, columns_of(w, first, count)));
    }
    return PUMICE_OK;
}

// Z = [W P] for the columns that are not locked. P nearly triples the dense work, and adds little to a strong filter.
static pumice_status find_directions(lobpcg *s, bool has_step) {
    int64_t active = s->width - s->locked;
    filter f = plan_filter(s, !has_step);
    if (!s->k.apply && !s->b && f.gain > STRONG_GAIN)
        has_step = false;
    s->z = reshaped(s->z, has_step ? 2 * active : active);
    pumice_matrix w = columns_of(s->z, 0, active), r = columns_of(s->product, s->locked, active);
    if (has_step)
        TRY(copy_matrix(s->bench->ctx, columns_of(reshaped(s->spare, s->width), s->locked, active),
                        columns_of(s->z, active, active)));
    if (s->k.apply)
        return s->k.apply(s->bench, s->k.state, r, w);
    return s->b ? copy_matrix(s->bench->ctx, r, w) : filter_x(s, f, columns_of(s->x, s->locked, active), w);
}

// Rounding wears the orthonormality of X down, and a warm start may lack rank: random columns fill the gaps.
static pumice_status restore_x(lobpcg *s, uint64_t seed) {
    pumice_context *ctx = s->bench->ctx;
    for (int attempt = 1; attempt <= MOST_PROJECTIONS; attempt++) {
        TRY(orthonormalize(s->bench, s->b, &s->x, &s->product));
        pumice_matrix kept = s->x;
        s->x = reshaped(s->x, s->width), s->product = reshaped(s->product, s->width);
        if (kept.columns == s->width)
            return PUMICE_OK;
        TRY(kernels_for(ctx, kept.type)->randomize(s->bench, s->product, UNIFORM, seed, attempt * s->width));
        TRY(copy_matrix(ctx, kept, columns_of(s->product, 0, kept.columns)));
        swap_blocks(&s->x, &s->product);
    }
    return fail(ctx, PUMICE_NOT_POSITIVE_DEFINITE, "B is not positive definite to working precision");
}

// For a Hermitian matrix. It is far nearer than an estimate from products for most stencils.
static double gershgorin_bound(const combination *m) {
    double bound = fabs(m->shift) + m->rounding;
    for (int k = 0; k < 2 && m->terms[k]; k++)
        bound += m->terms[k]->layout == PUMICE_CSR
                     ? fabs(m->weights[k]) * m->terms[k]->found_scale * m->terms[k]->found.row_sum
                     : INFINITY;
    return bound;
}

static pumice_status iterate(lobpcg *s, scratch *memory, const pumice_eigsh_options *o, pumice_krylov_info *info) {
    pumice_context *ctx = s->bench->ctx;
    TRY(take_block(memory, s->a.type, ctx->device, s->rows, s->width, &s->product));
    TRY(take_block(memory, s->a.type, ctx->device, s->rows, 2 * s->width, &s->z));
    TRY(take_block(memory, s->a.type, ctx->device, s->rows, 2 * s->width, &s->spare));
    TRY(take_block(memory, s->a.type, ctx->device, 4 * s->width, 3 * s->width, &s->projected));
    TRY(TAKE_ON_HOST(memory, s->residuals, s->width));
    TRY(TAKE_ON_HOST(memory, s->lengths, 2 * s->width));
    TRY(estimate_norm(s->bench, &s->a, &s->a_norm));
    s->a_norm = fmin(s->a_norm, gershgorin_bound(&s->a));
    if (s->b)
        TRY(estimate_norm(s->bench, s->b, &s->b_norm));
    TRY(kernels_for(ctx, s->a.type)->randomize(s->bench, s->x, UNIFORM, o->seed, 0));
    int64_t guesses = MIN(o->start.columns, s->width - 1);
    if (guesses > 0)
        TRY(copy_matrix(ctx, columns_of(o->start, 0, guesses), columns_of(s->x, 0, guesses)));
    s->z.columns = 0;
    for (info->iterations = 0;; info->iterations++) {
        if (info->iterations % RESTORE_EVERY == 0)
            TRY(restore_x(s, o->seed));
        if (s->z.columns > 0)
            TRY(separate_from_x(s));
        TRY(rayleigh_ritz(s));
        TRY(find_residuals(s));
        bool is_done;
        TRY(review(s, &info->residual, &is_done));
        if ((info->converged = is_done) ||
            info->iterations == (o->max_iterations ? o->max_iterations : DEFAULT_MAX_ITERATIONS))
            return PUMICE_OK;
        TRY(find_directions(s, s->z.columns > 0));
        TRY(poll_progress(ctx, (double)s->locked / (double)s->width));
    }
}

static pumice_status solve_densely(lobpcg *s) {
    pumice_context *ctx = s->bench->ctx;
    SCRATCH(memory, ctx);
    pumice_matrix a, b = pumice_none(), vectors;
    TRY(take_block(&memory, s->a.type, ctx->device, s->n, s->wanted, &vectors));
    TRY(take_block(&memory, s->a.type, ctx->device, s->n, s->n, &a));
    TRY(form_matrix(s->bench, &s->a, false, a));
    if (s->b) {
        TRY(take_block(&memory, s->a.type, ctx->device, s->n, s->n, &b));
        TRY(form_matrix(s->bench, s->b, false, b));
    }
    pumice_status status = lowest_eigenpairs(ctx, a, b, s->wanted, s->values, vectors);
    TRY(status == PUMICE_NOT_POSITIVE_DEFINITE ? fail(ctx, status, "B is not positive definite") : status);
    return copy_matrix(ctx, own_rows(s->bench, vectors, s->rows), columns_of(s->x, 0, s->wanted));
}

// Undoes the scaling, and for the highest pairs the order.
static pumice_status deliver(lobpcg *s, bool is_largest, pumice_matrix w, pumice_matrix v) {
    pumice_context *ctx = s->bench->ctx;
    SCRATCH(memory, ctx);
    pumice_matrix x = columns_of(s->x, 0, s->wanted), values;
    double b_unit = s->b ? s->b->unit : 1;
    TRY(take_block(&memory, w.type, PUMICE_CPU, s->wanted, 1, &values));
    for (int64_t j = 0; j < s->wanted; j++) {
        double value =
            ldexp(is_largest ? -s->values[s->wanted - 1 - j] : s->values[j], ilogb(s->a.unit) - ilogb(b_unit));
        if (!(fabs(value) <= (is_single(w.type) ? FLT_MAX : DBL_MAX)))
            return fail(ctx, PUMICE_OVERFLOW, "an eigenvalue overflows its type");
        if (is_single(w.type))
            ((float *)values.data)[j] = (float)value;
        else
            ((double *)values.data)[j] = value;
    }
    TRY(copy_matrix(ctx, values, w));
    if (is_none(v))
        return PUMICE_OK;
    TRY(kernels_for(ctx, x.type)->fix_phases(s->bench, x, 1 / sqrt(b_unit)));
    if (is_largest)
        x = block_of(x, 0, s->wanted - 1, s->rows, s->wanted), x.column_stride = -1;
    TRY(copy_matrix(ctx, x, v));
    return backend_of(ctx->device)->wait(ctx);
}

static pumice_status check_call(visit *visited, const lobpcg *s, pumice_matrix w, pumice_matrix v,
                                const pumice_eigsh_options *o) {
    pumice_context *ctx = visited->ctx;
    if (s->a.rows != s->a.columns || !is_hermitian(&s->a) || (s->b && !is_hermitian(s->b)))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "eigsh needs symmetric or Hermitian matrices");
    if (s->wanted > s->n)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "k cannot exceed the order of the matrix, %" PRId64, s->n);
    if (!(o->tolerance >= 0) || o->max_iterations < 0)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the tolerance and the number of iterations cannot be negative");
    TRY(check_shape(ctx, "w", w, pumice_real_type(s->a.type), w.rows, 1, 1));
    TRY(visit_operand(visited, "w", w, true));
    if (!is_none(v)) {
        TRY(check_shape(ctx, "v", v, s->a.type, s->rows, s->wanted, 1));
        TRY(visit_operand(visited, "v", v, true));
    }
    if (is_none(o->start))
        return PUMICE_OK;
    TRY(check_shape(ctx, "the start", o->start, s->a.type, s->rows, o->start.columns, 1));
    return visit_operand(visited, "the start", o->start, false);
}

pumice_status pumice_eigsh(pumice_context *ctx, pumice_operator *op, pumice_matrix w, pumice_matrix v,
                           const pumice_eigsh_options *options, pumice_krylov_info *info) {
    VISIT(visited, ctx);
    SCRATCH(memory, ctx);
    WORKBENCH(bench, ctx);
    pumice_eigsh_options o = options ? *options : (pumice_eigsh_options){0};
    TRY(visit_operator(&visited, op, &o.t, 1));
    double sign = o.largest ? -1 : 1;
    lobpcg s = {&bench, combine_terms(op, sign, sign * o.t, true), .n = whole_order(&op->a), op->a.rows, w.rows};
    bench.spread = op->a.spread;
    combination b;
    if (o.b) {
        TRY(check_companion(ctx, "B", o.b, &op->a, false));
        b = combine_terms(o.b, 1, 0, true), s.b = &b;
    }
    TRY(check_call(&visited, &s, w, v, &o));
    prepared_preconditioner prepared;
    TRY(prepare_preconditioner(&bench, &memory, &o.preconditioner, &s.a, &prepared, &s.k));
    s.tolerance = o.tolerance ? o.tolerance : default_tolerance(s.a.type);
    s.width = (int64_t)round_up(s.wanted + MAX(LEAST_GUARDS, s.wanted / GUARD_DIVISOR), COLUMN_MULTIPLE);
    pumice_krylov_info outcome = {.converged = true};
    if (s.wanted > 0) {
        TRY(take_block(&memory, s.a.type, ctx->device, s.rows, s.width, &s.x));
        TRY(TAKE_ON_HOST(&memory, s.values, s.width));
        TRY(s.n <= DENSE_BLOCKS * s.width ? solve_densely(&s) : iterate(&s, &memory, &o, &outcome));
        TRY(deliver(&s, o.largest, w, v));
    }
    outcome.residual *= s.a.unit / (s.b ? b.unit : 1);
    if (info)
        *info = outcome;
    return info || outcome.converged ? PUMICE_OK : fail(ctx, PUMICE_NO_CONVERGENCE, "the eigenpairs did not converge");
}
