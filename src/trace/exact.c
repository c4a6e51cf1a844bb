// Sums without sampling: from the entries where that is enough, else from all the eigenvalues.
#include <math.h>

#include "trace/job.h"

// Sums of the entries are accumulated in FP64 and in shares; this many roundings of their size is ample.
#define ENTRY_ROUNDINGS 64

static bool is_multiple_of_identity(const sum_job *job) {
    const term *a = &job->op->a;
    return !job->sum.weight_c && (job->n == 0 || (a->is_scalar && a->multiple[1] == 0 && is_shifted(job->op)));
}

bool is_known_from_entries(const sum_job *job) {
    const pumice_operator *op = job->op;
    if (is_multiple_of_identity(job))
        return true;
    if (!is_power_sum(&job->sum) || job->sum.weight_c || job->kept || op->a.layout == PUMICE_CALLBACK ||
        job->options.method == PUMICE_METHOD_SLQ || job->options.method == PUMICE_METHOD_HUTCHINSON)
        return false;
    double exponent = exponent_of_sum(job);
    return exponent == 2 ? is_shifted(op) : exponent == 1 && !job->sum.gram && op->b.layout != PUMICE_CALLBACK;
}

// tr M, or the squared Frobenius norm.
static bounded sum_of_entries(const sum_job *job, int64_t output) {
    const term *a = &job->op->a, *b = &job->op->b;
    double n = (double)job->n, reference = reference_size(job, output), of_a = a->found_scale / reference;
    bool has_b = !is_shifted(job->op);
    double of_b = (job->shifts[output] + job->t * (has_b ? b->found_scale : b->multiple[0])) / reference;
    double norm = of_a * sqrt(a->found.squares) + fabs(of_b) * sqrt(has_b ? b->found.squares : n);
    if (exponent_of_sum(job) == 1)
        return (bounded){of_a * a->found.trace + of_b * (has_b ? b->found.trace : n), 0,
                         DBL_EPSILON * 2 * sqrt(n) * norm};
    return (bounded){of_a * of_a * a->found.squares + 2 * of_a * of_b * a->found.trace + n * of_b * of_b, 0,
                     ENTRY_ROUNDINGS * DBL_EPSILON * norm * norm};
}

// With M = V Λ V^H and F = Λ^-p: the trace of V^H C (V F), or of V^H C (V F) V^H D (V F). `x` is workspace.
static pumice_status weighted_trace(workbench *bench, const sum_job *job, const measure *m, int64_t output,
                                    pumice_matrix v, pumice_matrix x, weight_bound weights, bounded *sum) {
    pumice_context *ctx = bench->ctx;
    SCRATCH(memory, ctx);
    pumice_matrix scaled, y;
    v = own_rows(bench, v, job->op->a.columns), x.rows = v.rows;
    double *f, largest = 0, shift = job->shifts[output], repeats = job->sum.weight_d ? 2 : 1;
    TRY(TAKE_ON_HOST(&memory, f, job->n));
    TRY(take_block(&memory, v.type, ctx->device, v.rows, job->n, &scaled));
    *sum = (bounded){0};
    for (int64_t i = 0; i < job->n; i++) {
        double lambda = eigenvalue_at(job, m->gauss.nodes[i], shift), exponent = -repeats * job->power;
        double size = pow(fabs(lambda), exponent);
        double moved = pow(fmax(fabs(lambda) - uncertainty(job, m, lambda, shift), 0), exponent);
        sum->rounding += weights.norm * fabs(moved - size) + weights.rounding * size;
        f[i] = pow(lambda, -job->power), largest = fmax(largest, fabs(f[i]));
    }
    for (int64_t i = 0; i < job->n; i++)
        f[i] /= largest;
    TRY(copy_matrix(ctx, v, scaled));
    TRY(scale_columns(bench, scaled, f));
    y = scaled;
    if (job->sum.weight_d) {
        TRY(take_block(&memory, v.type, ctx->device, job->n, job->n, &y));
        TRY(apply_weight(bench, job->sum.weight_d, scaled, x));
        TRY(inner_products(bench, v, x, y));
        TRY(multiply_dense(ctx, 1, scaled, false, y, 0, x));
        swap_blocks(&x, &y), x.rows = v.rows;
    }
    TRY(apply_weight(bench, job->sum.weight_c, y, x));
    TRY(column_dots(bench, v, x, f));
    for (int64_t i = 0; i < job->n; i++)
        sum->value += f[i] * pow(largest, repeats);
    return PUMICE_OK;
}

static pumice_status sum_over_spectrum(pumice_context *ctx, const sum_job *job, bounded *sums) {
    SCRATCH(memory, ctx);
    WORKBENCH(bench, ctx, job->op->a.spread);
    combination matrix = combine_terms(job->op, 1, job->t, true);
    bool is_scalar = is_multiple_of_identity(job);
    measure m = {.gauss.count = is_scalar ? job->n > 0 : (int)job->n, .is_exact = true};
    pumice_matrix dense = pumice_none(), vectors = pumice_none();
    double *work;
    TRY(TAKE_ON_HOST(&memory, m.gauss.nodes, m.gauss.count + 1));
    TRY(TAKE_ON_HOST(&memory, m.gauss.weights, m.gauss.count));
    TRY(TAKE_ON_HOST(&memory, work, INTEGRAL_WORK((int64_t)m.gauss.count)));
    for (int i = 0; i < m.gauss.count; i++)
        m.gauss.weights[i] = is_scalar ? (double)job->n : 1;
    if (is_scalar) {
        double node = job->op->a.multiple[0] / job->unit + matrix.shift;
        m.gauss.nodes[0] = job->sum.gram ? node * node : node;
        m.epsilon = job->op->a.layout == PUMICE_CALLBACK ? epsilon_of(matrix.type) / 2 : 0;
    } else {
        m.epsilon = m.gram_epsilon = epsilon_of(matrix.type);
        TRY(take_block(&memory, matrix.type, ctx->device, job->n, job->n, &dense));
        if (job->sum.weight_c)
            TRY(take_block(&memory, matrix.type, ctx->device, job->n, job->n, &vectors));
        TRY(form_matrix(&bench, &matrix, job->sum.gram, dense));
        TRY(lowest_eigenpairs(ctx, dense, pumice_none(), job->n, m.gauss.nodes, vectors));
    }
    find_extremes(&m);
    if (job->n > 0)
        TRY(check_domain(ctx, job, &m));
    weight_bound weights;
    TRY(bound_weights(&bench, job, &weights));
    for (int64_t k = 0; k < job->outputs; k++) {
        if (job->sum.weight_c)
            TRY(weighted_trace(&bench, job, &m, k, vectors, dense, weights, &sums[k]));
        else if (!integrate(job, &m, k, work, &sums[k]))
            return fail(ctx, PUMICE_CANCELLED, "the function failed");
    }
    return keep_nodes(ctx, job, m.gauss, 1);
}

pumice_status sum_exactly(pumice_context *ctx, const sum_job *job) {
    SCRATCH(memory, ctx);
    bounded *sums;
    TRY(TAKE_ON_HOST(&memory, sums, job->outputs));
    if (job->kept)
        job->kept->count = 0;
    if (is_known_from_entries(job) && !is_multiple_of_identity(job))
        for (int64_t k = 0; k < job->outputs; k++)
            sums[k] = sum_of_entries(job, k);
    else
        TRY(sum_over_spectrum(ctx, job, sums));
    return record_exact(ctx, job, sums);
}
