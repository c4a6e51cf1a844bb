// Interpolation in t of logdet and the sums of powers.
//
// Each is a function of the power mean τ(t) of the eigenvalues, which grows like τ₀ + s at s = t - t₀ once it is
// divided by the mean of B. The fits, after Ameli and Shadden, model the small difference from that line.
#include <math.h>
#include <stdlib.h>

#include "trace/job.h"

#define MOST_ANCHORS 32
#define POLE_SEARCH_POINTS 1000

struct pumice_interpolant {
    sum_job job;
    pumice_interpolation kind;
    spectrum kept;
    double least_shift;
    int count; // of the anchors, the origin included
    double t[MOST_ANCHORS + 2], tau[MOST_ANCHORS + 2], weights[MOST_ANCHORS + 2];
    double mean_of_b;
    double span;   // a typical s
    double offset; // log(s + offset) spaces a geometric row of anchors evenly
    pumice_replica replicas[];
};

static double mean_from(const pumice_interpolant *g, double value) {
    const sum_job *job = &g->job;
    double n = (double)job->n;
    return job->sum.kind == PUMICE_SCHATTEN ? (job->sum.gram ? sqrt(value) : value)
           : job->sum.kind == PUMICE_LOGDET ? exp(value / n / job->power)
                                            : pow(value / n, 1 / exponent_of_sum(job));
}

static double value_from(const pumice_interpolant *g, double mean) {
    const sum_job *job = &g->job;
    double n = (double)job->n;
    return job->sum.kind == PUMICE_SCHATTEN ? (job->sum.gram ? mean * mean : mean)
           : job->sum.kind == PUMICE_LOGDET ? n * job->power * log(mean)
                                            : n * pow(mean, exponent_of_sum(job));
}

static double log_place(const pumice_interpolant *g, double s) { return log(s + g->offset); }
static double anchor(const pumice_interpolant *g, int k) { return g->t[k] - g->t[0]; }

static double chord(const pumice_interpolant *g, double s) {
    return g->tau[0] + (g->tau[g->count - 1] - g->tau[0]) * (s / anchor(g, g->count - 1));
}

// The spline has a weight for each anchor; the others are exact at the origin without one.
static int unknowns(const pumice_interpolant *g) { return g->count - (g->kind != PUMICE_INTERPOLATE_SPLINE); }

// The quantity that is linear in the weights.
static double modelled(const pumice_interpolant *g, double s, double tau) {
    double line = g->tau[0] + s, scale = g->tau[0] + g->span;
    switch (g->kind) {
    case PUMICE_INTERPOLATE_SPLINE:
        return log(tau / chord(g, s));
    case PUMICE_INTERPOLATE_MONOMIALS:
        return pow(tau / scale, g->count) - pow(g->tau[0] / scale, g->count) - pow(s / scale, g->count);
    case PUMICE_INTERPOLATE_ROOTS:
        return (tau - line) / scale;
    case PUMICE_INTERPOLATE_RATIONAL: // τ - line = x N(x) / D(x), with D monic
        return (tau - line) / scale * pow(s / g->span, (g->count - 1) / 2.0);
    default:
        return tau / line - 1;
    }
}

static double basis(const pumice_interpolant *g, int j, double s, double tau) {
    double x = s / g->span, place = log_place(g, s), folded = (x - 1) / (x + 1);
    int half = (g->count - 1) / 2;
    switch (g->kind) {
    case PUMICE_INTERPOLATE_SPLINE: // a cubic, with knots at all but the two outer anchors at each end
        return j < 4 ? pow(place - log_place(g, g->span), j) : pow(fabs(place - log_place(g, anchor(g, j - 2))), 3);
    case PUMICE_INTERPOLATE_MONOMIALS:
        return pow(x, j + 1);
    case PUMICE_INTERPOLATE_ROOTS:
        return pow(x, 1.0 / (j + 2));
    case PUMICE_INTERPOLATE_RATIONAL:
        return j < half ? pow(x, j + 1) : -(tau - g->tau[0] - s) / (g->tau[0] + g->span) * pow(x, j - half);
    case PUMICE_INTERPOLATE_CHEBYSHEV:
        return (1 - folded * folded) * cos(j * acos(folded));
    default: {
        double width = 1.5 * (log_place(g, anchor(g, g->count - 1)) - log_place(g, 0)) / (g->count - 1);
        double distance = (place - log_place(g, anchor(g, j + 1))) / width;
        return s / (s + anchor(g, 1)) * exp(-distance * distance / 2);
    }
    }
}

static double denominator(const pumice_interpolant *g, double s) {
    int half = (g->count - 1) / 2;
    double sum = 1;
    for (int j = half - 1; j >= 0; j--)
        sum = sum * (s / g->span) + g->weights[half + j];
    return sum;
}

static double fitted_mean(const pumice_interpolant *g, double s) {
    double sum = 0, line = g->tau[0] + s, scale = g->tau[0] + g->span;
    for (int j = 0; j < unknowns(g); j++) // at τ = line, the rational's basis leaves its numerator
        sum += g->weights[j] * basis(g, j, s, line);
    switch (g->kind) {
    case PUMICE_INTERPOLATE_SPLINE:
        return chord(g, s) * exp(sum);
    case PUMICE_INTERPOLATE_MONOMIALS:
        return scale * pow(sum + pow(g->tau[0] / scale, g->count) + pow(s / scale, g->count), 1.0 / g->count);
    case PUMICE_INTERPOLATE_ROOTS:
        return line + scale * sum;
    case PUMICE_INTERPOLATE_RATIONAL:
        return line + (sum == 0 ? 0 : scale * sum / denominator(g, s));
    default:
        return line * (1 + sum);
    }
}

static pumice_status fit(pumice_context *ctx, pumice_interpolant *g) {
    int size = unknowns(g);
    double a[MOST_ANCHORS + 2][MOST_ANCHORS + 2] = {0}, b[MOST_ANCHORS + 2] = {0}, largest = 0;
    for (int k = g->count - size, row = 0; k < g->count; k++, row++) {
        b[row] = modelled(g, anchor(g, k), g->tau[k]), largest = fmax(largest, fabs(b[row]));
        for (int j = 0; j < size; j++)
            a[row][j] = basis(g, j, anchor(g, k), g->tau[k]);
    }
    if (largest == 0)
        return PUMICE_OK;
    pumice_context host = {PUMICE_CPU};
    pumice_matrix system = block_of(pumice_row_major(a, PUMICE_FLOAT64, size, LENGTH(a), 1), 0, 0, size, size);
    pumice_status status = pumice_solve(&host, system, pumice_row_major(b, PUMICE_FLOAT64, size, 1, 1),
                                        pumice_row_major(g->weights, PUMICE_FLOAT64, size, 1, 1), NULL, NULL);
    if (status < 0)
        return fail(ctx, status, "%s", host.error);
    // The search covers every s >= 0, evenly in the logarithm round the span.
    for (int k = 0; status == PUMICE_OK && g->kind == PUMICE_INTERPOLATE_RATIONAL && k <= POLE_SEARCH_POINTS; k++)
        if (denominator(g, k == 0 ? 0 : g->span * exp2(80.0 * k / POLE_SEARCH_POINTS - 40)) <= 0)
            status = PUMICE_SINGULAR;
    return status == PUMICE_OK
               ? status
               : fail(ctx, PUMICE_SINGULAR, "the fit is singular or has a pole: try other anchors or another kind");
}

static int ascending(const void *x, const void *y) {
    return (*(const double *)x > *(const double *)y) - (*(const double *)x < *(const double *)y);
}

// The least anchor is the origin, but a lone one has 0 added. The rational fit needs an even number beyond the origin.
static pumice_status place_anchors(pumice_context *ctx, pumice_interpolant *g, const double *anchors, int64_t count) {
    if (count < 1 || count > MOST_ANCHORS)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "interpolation takes from 1 to %d anchors", MOST_ANCHORS);
    for (int k = 0; k < count; k++)
        g->t[g->count++] = anchors[k];
    if (count == 1 && g->kind != PUMICE_INTERPOLATE_SPECTRUM)
        g->t[g->count++] = 0;
    qsort(g->t, g->count, sizeof *g->t, ascending);
    for (int k = 1; k < g->count; k++)
        if (g->t[k] == g->t[k - 1])
            return fail(ctx, PUMICE_BAD_ARGUMENT, "the anchors must differ, and a lone one cannot be 0");
    if (g->count == 1)
        return PUMICE_OK;
    g->offset = g->count > 2  ? anchor(g, 1) * anchor(g, 1) / fmax(anchor(g, 2) - 2 * anchor(g, 1), anchor(g, 1) / 4)
                : g->t[0] > 0 ? g->t[0]
                              : anchor(g, 1);
    g->span = sqrt(anchor(g, 1)) * sqrt(anchor(g, g->count - 1));
    if (g->kind == PUMICE_INTERPOLATE_RATIONAL && g->count % 2 == 0) {
        int middle = g->count / 2;
        g->t[g->count++] =
            g->t[0] + exp((log_place(g, anchor(g, middle - 1)) + log_place(g, anchor(g, middle))) / 2) - g->offset;
        qsort(g->t, g->count, sizeof *g->t, ascending);
    }
    return PUMICE_OK;
}

static pumice_status find_mean_of_b(pumice_context *ctx, pumice_interpolant *g, int *converged) {
    pumice_operator *op = g->job.op;
    g->mean_of_b = g->kind == PUMICE_INTERPOLATE_SPLINE ? 1 : op->b.multiple[0];
    if (g->kind != PUMICE_INTERPOLATE_SPLINE && !is_shifted(op)) {
        if (op->b.layout == PUMICE_CSR) { // the copy below must make nothing that the operator would not free
            TRY(need_rows(ctx, &op->b, false));
            TRY(need_rows(ctx, &op->b, !op->b.is_hermitian));
        }
        pumice_operator b_alone = {op->b, {.is_hermitian = true, .is_scalar = true}};
        sum_job job = g->job;
        pumice_estimate estimate;
        job.op = &b_alone, job.options.replica_count = 0, job.options.delegate.run = NULL;
        TRY(run_sum(ctx, job, &(double){0}, 1, &estimate));
        g->mean_of_b = mean_from(g, estimate.value), *converged &= estimate.converged;
    }
    return g->mean_of_b > 0 ? PUMICE_OK
                            : fail(ctx, PUMICE_NOT_POSITIVE_DEFINITE, "this kind of fit needs a positive definite B");
}

static pumice_status build(pumice_context *ctx, pumice_interpolant *g, const double *anchors, int64_t count,
                           int *converged) {
    const sum_job *job = &g->job;
    bool has_one_spectrum = is_shifted(job->op) && !job->sum.gram && job->options.method != PUMICE_METHOD_HUTCHINSON;
    if (g->kind == PUMICE_INTERPOLATE_AUTO)
        g->kind = has_one_spectrum ? PUMICE_INTERPOLATE_SPECTRUM : PUMICE_INTERPOLATE_SPLINE;
    if (job->sum.kind > PUMICE_SCHATTEN || job->sum.weight_c)
        return fail(ctx, PUMICE_BAD_ARGUMENT,
                    "only logdet, trace, traceinv and schatten are interpolated, without weights");
    if (g->kind == PUMICE_INTERPOLATE_SPECTRUM && !has_one_spectrum)
        return fail(
            ctx, PUMICE_BAD_ARGUMENT,
            "one spectrum serves every t only if B is a multiple of the identity, without gram or Hutchinson's method");
    if (g->kind == PUMICE_INTERPOLATE_NOTHING || job->n == 0 || job->power == 0)
        return g->kind = PUMICE_INTERPOLATE_NOTHING, PUMICE_OK;
    TRY(place_anchors(ctx, g, anchors, count));
    pumice_estimate estimates[LENGTH(g->t)];
    sum_job at_anchors = *job;
    at_anchors.kept = g->kind == PUMICE_INTERPOLATE_SPECTRUM ? &g->kept : NULL;
    TRY(run_sum(ctx, at_anchors, g->t, g->count, estimates));
    for (int k = 0; k < g->count; k++)
        *converged &= estimates[k].converged;
    if (g->kind == PUMICE_INTERPOLATE_SPECTRUM) {
        g->job.unit = combine_terms(job->op, 1, 0, true).unit;
        g->least_shift = fmin(g->t[0] * job->op->b.multiple[0], g->t[g->count - 1] * job->op->b.multiple[0]);
        return PUMICE_OK;
    }
    TRY(find_mean_of_b(ctx, g, converged));
    for (int k = 0; k < g->count; k++)
        if (!((g->tau[k] = mean_from(g, estimates[k].value) / g->mean_of_b) > 0))
            return fail(ctx, PUMICE_NOT_POSITIVE_DEFINITE, "the matrix is not positive definite at t = %g", g->t[k]);
    return fit(ctx, g);
}

pumice_status pumice_interpolate(pumice_context *ctx, pumice_operator *op, const pumice_sum *sum, const double *anchors,
                                 int64_t count, pumice_interpolation kind, const pumice_sum_options *options,
                                 pumice_interpolant **interpolant, int *converged) {
    VISIT(v, ctx);
    sum_job job;
    *interpolant = NULL, *converged = 1;
    TRY(visit_operator(&v, op, anchors, count));
    TRY(plan_sum(ctx, op, sum, options, &job));
    if ((unsigned)kind > PUMICE_INTERPOLATE_RATIONAL)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the kind of interpolation is unknown");
    pumice_interpolant *g = calloc(1, sizeof *g + job.options.replica_count * sizeof *g->replicas);
    if (!g)
        return fail(ctx, PUMICE_OUT_OF_MEMORY, "out of host memory");
    for (int k = 0; k < job.options.replica_count; k++)
        g->replicas[k] = job.options.replicas[k];
    g->job = job, g->job.options.replicas = g->replicas, g->kind = kind;
    pumice_status status = build(ctx, g, anchors, count, converged);
    if (status == PUMICE_OK)
        *interpolant = g;
    else
        pumice_interpolant_destroy(g);
    return status;
}

static pumice_status sum_over_nodes(pumice_context *ctx, const pumice_interpolant *g, double shift, double *value) {
    SCRATCH(memory, ctx);
    sum_job job = g->job;
    double *f, sum = 0;
    job.shifts = &shift;
    TRY(TAKE_ON_HOST(&memory, f, g->kept.count));
    for (int64_t i = 0; i < g->kept.count; i++)
        f[i] = eigenvalue_at(&job, g->kept.nodes[i], shift);
    evaluate(&job, 0, f, g->kept.count);
    for (int64_t i = 0; i < g->kept.count; i++)
        sum += g->kept.weights[i] * f[i];
    *value = final_value(&job, 0, sum);
    return PUMICE_OK;
}

pumice_status pumice_interpolant_at(pumice_context *ctx, const pumice_interpolant *g, const double *t, int64_t count,
                                    double *values, int *converged) {
    VISIT(v, ctx);
    TRY(visit_operator(&v, g->job.op, t, count));
    *converged = 1;
    for (int64_t k = 0; k < count; k++) {
        double shift = t[k] * g->job.op->b.multiple[0];
        values[k] = NAN;
        if (g->kind == PUMICE_INTERPOLATE_SPECTRUM && shift >= g->least_shift)
            TRY(sum_over_nodes(ctx, g, shift, &values[k]));
        else if (g->kind > PUMICE_INTERPOLATE_SPECTRUM && t[k] >= g->t[0] &&
                 (g->kind != PUMICE_INTERPOLATE_SPLINE || t[k] <= g->t[g->count - 1]))
            values[k] = value_from(g, g->mean_of_b * fitted_mean(g, t[k] - g->t[0]));
        if (isfinite(values[k]))
            continue;
        pumice_estimate estimate;
        TRY(run_sum(ctx, g->job, &t[k], 1, &estimate));
        values[k] = estimate.value, *converged &= estimate.converged;
    }
    return PUMICE_OK;
}

void pumice_interpolant_destroy(pumice_interpolant *g) {
    if (g) {
        free(g->kept.nodes);
        free(g->kept.weights);
    }
    free(g);
}
