// gmres and cg on an operator. Both work on M over its unit and on columns scaled near one, and both end on the true
// residual.
#include <math.h>

#include "krylov/gmres.h"
#include "krylov/preconditioner.h"

#define DEFAULT_RESTART 40
#define LEAST_MAX_ITERATIONS 1000
// This many right-hand sides are solved together.
#define SOLVE_COLUMNS 32
// A GPU's iterations between two looks of the host.
#define GPU_LOOK_EVERY 4

typedef struct {
    workbench *bench;
    combination m;
    preconditioner k;
    pumice_krylov_options options;
    double tolerances[SOLVE_COLUMNS], b_norms[SOLVE_COLUMNS];
} linear_system;

// Column-major blocks in, row-major blocks for the products.
static pumice_status in_rows(linear_system *s, bool preconditions, pumice_matrix x, pumice_matrix y) {
    pumice_context *ctx = s->bench->ctx;
    pumice_matrix in = block_at(x.data, x.type, x.location, x.rows, 1),
                  out = block_at(y.data, y.type, y.location, y.rows, 1);
    if (x.columns > 1) {
        TRY(reserve_block(s->bench, TRANSPOSED_IN, x, &in));
        TRY(reserve_block(s->bench, TRANSPOSED_OUT, y, &out));
        TRY(copy_matrix(ctx, x, in));
    }
    TRY(preconditions ? s->k.apply(s->bench, s->k.state, in, out) : multiply_by(s->bench, &s->m, false, in, out));
    return x.columns > 1 ? copy_matrix(ctx, out, y) : PUMICE_OK;
}

static pumice_status apply_matrix(pumice_context *ctx, void *system, pumice_matrix x, pumice_matrix y) {
    return (void)ctx, in_rows(system, false, x, y);
}

static pumice_status apply_preconditioner(pumice_context *ctx, void *system, pumice_matrix x, pumice_matrix y) {
    return (void)ctx, in_rows(system, true, x, y);
}

static pumice_status add_up(void *system, pumice_matrix products) {
    return reduce_block(((linear_system *)system)->bench, products, PUMICE_REDUCE_SUM);
}

// Both add to x a correction for the residuals r, which they may overwrite, and count their iterations.
typedef pumice_status corrector(linear_system *s, pumice_matrix x, pumice_matrix r, const double *norms, int64_t most,
                                int64_t *iterations);

static pumice_status correct_by_cg(linear_system *s, pumice_matrix x, pumice_matrix r, const double *norms,
                                   int64_t most, int64_t *iterations) {
    double targets[SOLVE_COLUMNS], residuals[SOLVE_COLUMNS];
    for (int64_t j = 0; j < x.columns; j++)
        targets[j] = fmax(0.9 * s->tolerances[j], epsilon_of(x.type) * norms[j]);
    cg_problem problem = {&s->m, false, s->k, most, targets, residuals};
    TRY(conjugate_gradients(s->bench, &problem, x, r));
    *iterations = problem.iterations;
    return PUMICE_OK;
}

// One call asks for no more than rounding lets it see, so that stagnation comes to light between calls.
static pumice_status correct_by_gmres(linear_system *s, pumice_matrix x, pumice_matrix r, const double *norms,
                                      int64_t most, int64_t *iterations) {
    pumice_context *ctx = s->bench->ctx;
    SCRATCH(memory, ctx);
    pumice_matrix correction;
    gmres_outcome outcomes[SOLVE_COLUMNS];
    gmres_problem problem = {apply_matrix,
                             s->k.apply ? apply_preconditioner : NULL,
                             s,
                             1,
                             .restart = (int)MIN(s->options.restart, whole_order(s->m.terms[0])),
                             .max_iterations = most,
                             .look_every = ctx->device == PUMICE_CPU ? 1 : GPU_LOOK_EVERY,
                             .is_flexible = s->options.preconditioner.inverse,
                             .skips_check = true,
                             .add_up = s->bench->spread.reduce ? add_up : NULL};
    for (int64_t j = 0; j < x.columns; j++)
        problem.rtol = fmin(problem.rtol, 0.9 * s->tolerances[j] / norms[j]);
    problem.rtol = fmax(problem.rtol, 16 * epsilon_of(x.type));
    TRY(take_block(&memory, x.type, ctx->device, x.rows, x.columns, &correction));
    TRY(gmres(ctx, &problem, r, correction, outcomes));
    *iterations = 0;
    for (int64_t j = 0; j < x.columns; j++)
        *iterations = MAX(*iterations, outcomes[j].iterations);
    // Rounding in an unstable preconditioner can leave a correction that does harm.
    double squares[SOLVE_COLUMNS];
    TRY(apply(s->bench, &s->m, false, (sweep){correction, r, .gain = fixed(-1), .keep = fixed(1)}));
    TRY(column_dots(s->bench, r, r, squares));
    for (int64_t j = 0; j < x.columns; j++)
        squares[j] = sqrt(squares[j]) < norms[j];
    TRY(scale_columns(s->bench, correction, squares));
    return update(s->bench, (sweep){.y = x, .other = correction, .of_other = fixed(1), .keep = fixed(1)});
}

// Corrects for as long as that halves some residual that is still too large.
static pumice_status iterate(linear_system *s, corrector *correct, pumice_matrix b, pumice_matrix x, pumice_matrix r,
                             pumice_krylov_info *info) {
    pumice_context *ctx = s->bench->ctx;
    double norms[SOLVE_COLUMNS];
    for (int64_t round = 0, done = 0, iterations;; round++, done += iterations) {
        TRY(copy_matrix(ctx, b, r));
        TRY(apply(s->bench, &s->m, false, (sweep){x, r, .gain = fixed(-1), .keep = fixed(1)}));
        TRY(column_dots(s->bench, r, r, norms));
        bool goes_on = false;
        for (int64_t j = 0; j < x.columns; j++) {
            norms[j] = sqrt(norms[j]);
            if (!isfinite(norms[j]))
                return fail(ctx, PUMICE_NOT_FINITE, "the iteration met NaN or infinity");
            double residual = norms[j] == 0 ? 0 : norms[j] / s->b_norms[j];
            bool converged = norms[j] <= s->tolerances[j];
            goes_on |= !converged && (round == 0 || residual < info[j].residual / 2);
            info[j] = (pumice_krylov_info){done, residual, converged};
        }
        if (!goes_on || done >= s->options.max_iterations)
            return PUMICE_OK;
        TRY(correct(s, x, r, norms, s->options.max_iterations - done, &iterations));
    }
}

// Copies a block, with column j times 2^(exponents[j] + offset). With `finds`, the exponents are chosen to bring each
// column near one. The scaling is done in `columns`, where each column is gapless.
static pumice_status copy_scaled(workbench *bench, pumice_matrix from, pumice_matrix columns, pumice_matrix to,
                                 int *exponents, int offset, bool finds) {
    pumice_context *ctx = bench->ctx;
    const operator_kernels *kernels = kernels_for(ctx, from.type);
    TRY(copy_matrix(ctx, from, columns));
    for (int64_t j = 0; j < columns.columns; j++) {
        sparse_rows column = {columns.rows, 1, columns.rows, .values = block_of(columns, 0, j, 1, 1).data,
                              .format = pumice_real_type(from.type)};
        survey found;
        TRY(kernels->survey(ctx, column, &found));
        double largest = found.has_nonfinite ? INFINITY : found.largest;
        TRY(reduce_on_host(bench, &largest, 1, PUMICE_REDUCE_MAX));
        if (isinf(largest))
            return fail(ctx, PUMICE_NOT_FINITE, "the right-hand side or the guess contains NaN or infinity");
        if (finds)
            exponents[j] = largest > 0 ? -ilogb(largest) : 0;
        int limit = is_single(from.type) ? 2 * (FLT_MAX_EXP - 2) : 2 * (DBL_MAX_EXP - 2);
        if (largest > 0 && ilogb(largest) + exponents[j] + offset > limit / 2 + 1)
            return fail(ctx, PUMICE_OVERFLOW, "the solution overflows its type");
        TRY(kernels->rescale(ctx, column, MAX(MIN(exponents[j] + offset, limit), -limit), false, column.format, NULL));
    }
    return copy_matrix(ctx, columns, to);
}

static pumice_status solve_block(linear_system *s, corrector *correct, pumice_matrix given, pumice_matrix wanted,
                                 pumice_krylov_info *info) {
    pumice_context *ctx = s->bench->ctx;
    SCRATCH(memory, ctx);
    pumice_matrix b, x, r, *blocks[] = {&b, &x, &r};
    for (int k = 0; k < LENGTH(blocks); k++)
        TRY(take_block(&memory, given.type, ctx->device, given.rows, given.columns, blocks[k]));
    pumice_matrix columns = transpose(block_at(r.data, r.type, r.location, r.columns, r.rows));
    int exponents[SOLVE_COLUMNS], of_unit = ilogb(s->m.unit);
    TRY(copy_scaled(s->bench, given, columns, b, exponents, 0, true));
    TRY(column_dots(s->bench, b, b, s->b_norms));
    TRY(s->options.has_guess ? copy_scaled(s->bench, wanted, columns, x, exponents, of_unit, false)
                             : clear_bytes(ctx, x.data, member_bytes(x)));
    double is_nonzero[SOLVE_COLUMNS];
    for (int64_t j = 0; j < b.columns; j++) {
        s->b_norms[j] = sqrt(s->b_norms[j]), is_nonzero[j] = s->b_norms[j] > 0;
        s->tolerances[j] = fmax(s->options.rtol * s->b_norms[j], ldexp(s->options.atol, exponents[j]));
        exponents[j] = -exponents[j];
    }
    TRY(scale_columns(s->bench, x, is_nonzero));
    TRY(iterate(s, correct, b, x, r, info));
    return copy_scaled(s->bench, x, columns, wanted, exponents, -of_unit, false);
}

static pumice_status solve(pumice_context *ctx, corrector *correct, pumice_operator *op, pumice_matrix b,
                           pumice_matrix x, const pumice_krylov_options *options, pumice_krylov_info *info) {
    VISIT(v, ctx);
    SCRATCH(memory, ctx);
    WORKBENCH(bench, ctx);
    linear_system s = {&bench, .options = options ? *options : (pumice_krylov_options){0}};
    pumice_krylov_options *o = &s.options;
    TRY(visit_operator(&v, op, &o->t, 1));
    s.m = combine_terms(op, 1, o->t, true), bench.spread = op->a.spread;
    if (s.m.rows != s.m.columns || (correct == correct_by_cg && !is_hermitian(&s.m)))
        return fail(ctx, PUMICE_BAD_ARGUMENT,
                    s.m.rows != s.m.columns ? "the matrix must be square"
                                            : "cg needs a symmetric or Hermitian matrix: use gmres");
    if (!(o->rtol >= 0 && o->atol >= 0) || o->max_iterations < 0 || o->restart < 0 || o->restart > INT16_MAX)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "a tolerance or a number of iterations is out of range");
    TRY(check_shape(ctx, "b", b, s.m.type, s.m.rows, b.columns, 1));
    TRY(check_shape(ctx, "x", x, s.m.type, s.m.rows, b.columns, 1));
    TRY(visit_operand(&v, "b", b, false));
    TRY(visit_operand(&v, "x", x, true));
    if (may_overlap(b, x) && (b.data != x.data || !same_layout(b, x)))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "x may be b itself, but may not otherwise overlap it");
    o->rtol = o->rtol == 0 && o->atol == 0 ? default_tolerance(s.m.type) : o->rtol;
    o->max_iterations = o->max_iterations ? o->max_iterations : MAX(10 * whole_order(&op->a), LEAST_MAX_ITERATIONS);
    o->restart = o->restart ? o->restart : DEFAULT_RESTART;
    prepared_preconditioner prepared;
    TRY(prepare_preconditioner(&bench, &memory, &o->preconditioner, &s.m, &prepared, &s.k));
    bool converged = true;
    for (int64_t first = 0; first < b.columns; first += SOLVE_COLUMNS) {
        int64_t count = MIN(SOLVE_COLUMNS, b.columns - first);
        pumice_krylov_info own[SOLVE_COLUMNS];
        TRY(solve_block(&s, correct, block_of(b, 0, first, b.rows, count), block_of(x, 0, first, x.rows, count),
                        info ? info + first : own));
        for (int64_t j = 0; !info && j < count; j++)
            converged &= own[j].converged;
    }
    TRY(backend_of(ctx->device)->wait(ctx));
    return converged ? PUMICE_OK : fail(ctx, PUMICE_NO_CONVERGENCE, "the residual did not reach its tolerance");
}

pumice_status pumice_gmres(pumice_context *ctx, pumice_operator *op, pumice_matrix b, pumice_matrix x,
                           const pumice_krylov_options *options, pumice_krylov_info *info) {
    return solve(ctx, correct_by_gmres, op, b, x, options, info);
}

pumice_status pumice_cg(pumice_context *ctx, pumice_operator *op, pumice_matrix b, pumice_matrix x,
                        const pumice_krylov_options *options, pumice_krylov_info *info) {
    return solve(ctx, correct_by_cg, op, b, x, options, info);
}
