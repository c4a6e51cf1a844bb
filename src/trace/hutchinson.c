// Hutchinson's estimator of tr(C M^-p D M^-p) and its simpler forms, with conjugate gradients for the solves.
#include <math.h>

#include "core/arena.h"
#include "krylov/cg.h"
#include "trace/sampling.h"

// A probe has a component of about 1 along each eigenvector, so a residual below this has met them all.
#define LARGEST_RESIDUAL 1e-2

pumice_status apply_weight(workbench *bench, pumice_operator *weight, pumice_matrix x, pumice_matrix y) {
    combination w = combine_terms(weight, 1, 0, false);
    return multiply_by(bench, &w, false, x, y);
}

pumice_status bound_weights(workbench *bench, const sum_job *job, weight_bound *bound) {
    pumice_operator *weights[] = {job->sum.weight_c, job->sum.weight_d};
    *bound = (weight_bound){1, 0};
    for (int k = 0; k < LENGTH(weights) && weights[k]; k++) {
        const term *given = &weights[k]->a;
        combination w = combine_terms(weights[k], 1, 0, true);
        double norm = sqrt((double)job->n); // the Frobenius norm, for a callback that has no adjoint
        if (given->layout != PUMICE_CALLBACK || given->is_hermitian || given->callback.adjoint_product)
            TRY(estimate_norm(bench, &w, &norm));
        norm *= w.unit;
        bound->rounding = bound->rounding * norm + bound->norm * (given->rounding + epsilon_of(w.type) * norm);
        bound->norm *= norm;
    }
    return PUMICE_OK;
}

typedef struct {
    const sum_job *job;
    station *s;
    workbench *bench;
    pumice_matrix x, y;
    cg_problem cg;
    double *targets, *squares; // the second is ‖x‖², by column
    double *backward_errors;   // the largest ‖r‖ / ‖x‖ of the solves
    double *halfway, *powered; // ‖M^-k z‖² for the k of the bound, and for k = p
    double least, greatest;    // Ritz values
} chain;

// x = M^-1 x.
static pumice_status solve(chain *c) {
    pumice_context *ctx = c->s->ctx;
    TRY(column_dots(c->bench, c->x, c->x, c->squares));
    for (int64_t j = 0; j < c->x.columns; j++)
        c->targets[j] = sqrt(c->squares[j]) * c->s->block.residual;
    TRY(clear_bytes(ctx, c->y.data, member_bytes(c->y)));
    TRY(conjugate_gradients(c->bench, &c->cg, c->y, c->x));
    swap_blocks(&c->x, &c->y);
    TRY(column_dots(c->bench, c->x, c->x, c->squares));
    for (int64_t j = 0; j < c->x.columns; j++)
        c->backward_errors[j] = fmax(c->backward_errors[j], c->cg.residuals[j] / sqrt(c->squares[j]));
    c->s->block.depth = MAX(c->s->block.depth, c->cg.iterations);
    return PUMICE_OK;
}

// From the first solve.
static pumice_status find_ritz_values(chain *c) {
    SCRATCH(memory, c->s->ctx);
    int order = c->cg.recorded;
    double *work;
    TRY(TAKE_ON_HOST(&memory, work, 3 * order));
    measure m = {.gauss = {0, work, work + order}};
    if (!gauss_rule((jacobi_matrix){order, c->cg.diagonal, c->cg.beside}, &m.gauss, work + 2 * order))
        return fail(c->s->ctx, PUMICE_NO_CONVERGENCE, "the Ritz values did not converge");
    find_extremes(&m);
    c->least = fmax(m.least, 0), c->greatest = m.greatest;
    return PUMICE_OK;
}

static pumice_status weigh(chain *c, pumice_operator *weight) {
    TRY(apply_weight(c->bench, weight, c->x, c->y));
    swap_blocks(&c->x, &c->y);
    return PUMICE_OK;
}

// If each of J solves is exact for a matrix within ρ of M, the trace moves by at most J ρ ‖C‖ ‖D‖ tr M^-(J+1), and that
// last trace is at most ‖M^-k z‖² / λ^(J+1-2k) on average.
static pumice_status run_chain(chain *c) {
    const sum_job *job = c->job;
    station *s = c->s;
    const operator_kernels *kernels = kernels_for(s->ctx, s->m.type);
    int64_t p = (int64_t)(-exponent_of_sum(job) / (job->sum.gram ? 2 : 1)), solves = job->sum.weight_d ? 2 * p : p;
    int64_t k = (solves + 1) / 2, width = c->x.columns;
    TRY(kernels->randomize(c->bench, c->x, SIGNS, job->options.seed, s->block.first));
    for (int64_t j = 0; j < width; j++)
        c->backward_errors[j] = 0;
    for (int64_t done = 1; done <= solves; done++) {
        TRY(solve(c));
        if (done == 1)
            TRY(find_ritz_values(c));
        for (int64_t j = 0; j < width; j++)
            c->halfway[j] = done == k ? c->squares[j] : c->halfway[j],
            c->powered[j] = done == p ? c->squares[j] : c->powered[j];
        if (done == p && job->sum.weight_d)
            TRY(weigh(c, job->sum.weight_d));
    }
    if (job->sum.weight_c)
        TRY(weigh(c, job->sum.weight_c));
    TRY(kernels->randomize(c->bench, c->y, SIGNS, job->options.seed, s->block.first));
    TRY(column_dots(c->bench, c->y, c->x, c->squares));

    double n = (double)job->n,
           scale = pow(job->unit / reference_size(job, 0), exponent_of_sum(job) * (double)solves / (double)p) / n;
    double noise = ROUNDING_FACTOR * epsilon_of(s->m.type) * fmax(c->greatest, 1) +
                   (job->sum.gram ? job->rounding * (2 * sqrt(c->greatest) + job->rounding) : job->rounding);
    double growth = c->least > noise ? pow(c->least / (c->least - noise), (double)solves) : INFINITY;
    for (int64_t j = 0; j < s->block.count; j++) {
        double sensitivity =
            (double)solves * s->weights.norm * c->halfway[j] / pow(c->least, (double)(solves + 1 - 2 * k));
        double of_weights = s->weights.rounding * (job->sum.weight_d ? c->powered[j] : sqrt(n * c->powered[j]));
        bool has_met_spectrum = c->backward_errors[j] * sqrt(c->halfway[j]) <= pow(c->least, (double)(1 - k));
        s->block.masses[j] = n;
        s->block.samples[j] =
            (bounded){scale * c->squares[j], has_met_spectrum ? scale * sensitivity * c->backward_errors[j] : INFINITY,
                      scale * (sensitivity * noise * growth + of_weights)};
    }
    return PUMICE_OK;
}

pumice_status sample_by_cg(const sum_job *job, station *s) {
    pumice_context *ctx = s->ctx;
    probe_block *b = &s->block;
    SCRATCH(memory, ctx);
    int64_t width = (int64_t)round_up(b->count, PROBE_MULTIPLE);
    int64_t most = job->options.depth ? job->options.depth : job->options.max_depth;
    chain c = {job, s, &s->bench, .cg = {&s->m, job->sum.gram, .max_iterations = most}};
    TRY(take_block(&memory, s->m.type, ctx->device, s->m.columns, width, &c.x));
    TRY(take_block(&memory, s->m.type, ctx->device, s->m.columns, width, &c.y));
    double **by_column[] = {&c.targets, &c.squares, &c.backward_errors, &c.halfway, &c.powered, &c.cg.residuals};
    for (int k = 0; k < LENGTH(by_column); k++)
        TRY(TAKE_ON_HOST(&memory, *by_column[k], width));
    TRY(TAKE_ON_HOST(&memory, c.cg.diagonal, most));
    TRY(TAKE_ON_HOST(&memory, c.cg.beside, most));
    c.cg.targets = c.targets;
    double least = epsilon_of(s->m.type) / 4;
    if (b->residual == 0)
        b->residual =
            job->options.depth ? least : LARGEST_RESIDUAL * fmin(1 / sqrt((double)job->n), job->options.rtol + 1e-4);
    for (double excess;; b->residual = fmax(b->residual / (4 * excess), least)) {
        TRY(run_chain(&c));
        TRY(truncation_excess(job, s, b->count, &excess));
        if (excess <= 1 || b->depth >= most || b->residual <= least)
            return PUMICE_OK;
    }
}
