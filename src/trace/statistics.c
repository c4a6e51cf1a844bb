// Control variates: the entries give tr M and tr M² exactly, and a probe's first Lanczos step gives its estimates of
// them. Regression on their errors leaves only the variance of what a quadratic does not capture of f.
#include "trace/statistics.h"

#include <float.h>
#include <math.h>
#include <string.h>

// Relative: of the sums over the entries, and of the elimination in the regression.
#define SUM_ROUNDING 1e-11
// A control that varies by less than this many times its rounding gets next to no weight.
#define LEAST_SIGNAL 32
// The regression is used only if it shrinks the interval to this part, which chance alone seldom does.
#define WORTHWHILE 0.5

pumice_status truncation_excess(const sum_job *job, const station *s, int64_t count, double *excess) {
    SCRATCH(memory, s->ctx);
    const probe_block *b = &s->block;
    double *sums, *own, n = (double)job->n;
    TRY(TAKE_ON_HOST(&memory, sums, job->outputs));
    TRY(TAKE_ON_HOST(&memory, own, job->outputs));
    for (int64_t k = 0; k < job->outputs; k++) {
        sums[k] = 0;
        for (int64_t probe = 0; probe < count; probe++)
            sums[k] += b->samples[k * b->count + probe].value * (n / (double)count);
    }
    find_tolerances(job, sums, own);
    *excess = 0;
    for (int64_t k = 0; k < job->outputs; k++) {
        double truncation = 0, rounding = 0, tolerance = b->tolerances ? b->tolerances[k] : own[k] / n;
        for (const bounded *x = b->samples + k * b->count; x < b->samples + k * b->count + count; x++)
            truncation += x->truncation / (double)count, rounding += x->rounding / (double)count;
        tolerance *= b->is_basis ? n / (double)s->basis.columns / 2 : 1;
        // Depth beyond what rounding leaves is wasted, unless rounding leaves next to nothing.
        double allowed = TRUNCATION_SHARE * fmax(tolerance, fmin(rounding, 1e-3 * fabs(sums[k]) / n));
        // The rules' own rounding, which grows with their depth, must not ask for more of it.
        allowed = fmax(allowed, (double)b->depth * DBL_EPSILON * fabs(sums[k]) / n);
        *excess = isfinite(sums[k]) && truncation > 0 ? fmax(*excess, truncation / allowed) : *excess;
    }
    return PUMICE_OK;
}

static controls plan_controls(const sum_job *job, pumice_sum_method method) {
    const term *a = &job->op->a;
    const pumice_sum_options *o = &job->options;
    if (method != PUMICE_METHOD_SLQ || o->samples || o->never_deflate || job->kept || job->sum.gram ||
        !is_shifted(job->op) || a->layout == PUMICE_CALLBACK || a->rounding > 0)
        return (controls){false};
    double scale = a->found_scale / job->unit, n = (double)job->n, epsilon = ROUNDING_FACTOR * epsilon_of(a->type);
    double mean = scale * a->found.trace / n, size = scale * sqrt(a->found.squares / n);
    double variance = fmax(size * size - mean * mean, 0);
    return (controls){true,
                      mean,
                      variance,
                      {(epsilon + SUM_ROUNDING) * size, (2 * epsilon * sqrt(variance) + SUM_ROUNDING * size) * size}};
}

pumice_status open_statistics(scratch *memory, const sum_job *job, pumice_sum_method method, statistics *s) {
    *s = (statistics){job, method};
    TRY(TAKE_ON_HOST(memory, s->tallies, job->outputs));
    double **by_output[] = {&s->sums, &s->tolerances, &s->sampling, &s->others};
    for (int k = 0; k < LENGTH(by_output); k++)
        TRY(TAKE_ON_HOST(memory, *by_output[k], job->outputs));
    start_afresh(s, 0);
    s->c = plan_controls(job, method);
    return PUMICE_OK;
}

void start_afresh(statistics *s, int64_t rank) {
    memset(s->tallies, 0, s->job->outputs * sizeof *s->tallies);
    s->samples = 0, s->rank = rank, s->mass = s->squared_mass = 0, s->c.is_used = false;
}

static void add_controls(controls *c, first_step step, double own[CONTROLS]) {
    own[0] = step.alpha - c->mean, own[1] = own[0] * own[0] + step.beta * step.beta - c->variance;
    for (int i = 0; i < CONTROLS; i++) {
        c->sums[i] += own[i];
        for (int j = 0; j < CONTROLS; j++)
            c->products[i][j] += own[i] * own[j];
    }
}

static void add_sample(statistics *s, const probe_block *b, int64_t probe) {
    double m = b->masses[probe], own[CONTROLS] = {0};
    if (s->c.is_used)
        add_controls(&s->c, b->first_steps[probe], own);
    for (int64_t k = 0; k < s->job->outputs; k++) {
        tally *t = &s->tallies[k];
        bounded x = b->samples[k * b->count + probe];
        if (b->is_basis) {
            t->deflated.value += m * x.value, t->deflated.truncation += m * x.truncation;
            t->deflated.rounding += m * x.rounding;
            continue;
        }
        if (s->samples == 0)
            t->centre = x.value;
        if (t->scale == 0)
            t->scale = fabs(x.value);
        double d = t->scale > 0 ? (x.value - t->centre) / t->scale : 0;
        t->md += m * d, t->m2d += m * m * d, t->m2d2 += m * m * d * d;
        t->dc[0] += d * own[0], t->dc[1] += d * own[1];
        t->truncation += m * x.truncation, t->rounding += m * x.rounding;
    }
    if (!b->is_basis)
        s->samples++, s->mass += m, s->squared_mass += m * m;
}

void add_block(statistics *s, const probe_block *b) {
    s->depth = MAX(s->depth, b->depth);
    for (int64_t probe = 0; probe < b->count; probe++)
        add_sample(s, b, probe);
}

// The ratio of the probes' sums to their masses removes the variance of the masses themselves.
static void estimate_by_mean(statistics *s, int64_t k, double quantile) {
    const tally *t = &s->tallies[k];
    double rest = (double)(s->job->n - s->rank), per_mass = rest / s->mass, count = (double)s->samples;
    double mean = t->md / s->mass, squares = t->m2d2 - 2 * mean * t->m2d + mean * mean * s->squared_mass;
    s->sums[k] = t->deflated.value + rest * (t->centre + t->scale * mean);
    s->sampling[k] = quantile * per_mass * sqrt(fmax(squares, 0) * count / (count - 1)) * t->scale;
    s->others[k] = t->deflated.truncation + t->deflated.rounding + per_mass * (t->truncation + t->rounding);
}

// With the controls' centred products, and a ridge.
static void solve_normal_equations(const controls *c, double count, const double right[CONTROLS], double x[CONTROLS]) {
    double own[CONTROLS], shared = c->products[0][1] - c->sums[0] * c->sums[1] / count;
    for (int i = 0; i < CONTROLS; i++)
        own[i] = c->products[i][i] * (1 + SUM_ROUNDING) - c->sums[i] * c->sums[i] / count +
                 count * pow(LEAST_SIGNAL * c->noise[i], 2);
    x[1] = (right[1] - shared / own[0] * right[0]) / (own[1] - shared / own[0] * shared);
    x[0] = (right[0] - shared * x[1]) / own[0];
}

// The fitted value where the controls are zero. Every mass is n. The probes then have unequal weights, which magnify
// their other errors as they do the interval.
static void estimate_by_regression(statistics *s, int64_t k, double quantile) {
    const tally *t = &s->tallies[k];
    const controls *c = &s->c;
    double n = (double)s->job->n, count = (double)s->samples, mean = t->md / s->mass;
    double covariances[CONTROLS], slopes[CONTROLS], pull[CONTROLS];
    for (int i = 0; i < CONTROLS; i++)
        covariances[i] = t->dc[i] - mean * c->sums[i];
    solve_normal_equations(c, count, covariances, slopes);
    solve_normal_equations(c, count, c->sums, pull);
    double squares = t->m2d2 / (n * n) - count * mean * mean, leverage = 1, bias = 0;
    for (int i = 0; i < CONTROLS; i++) {
        squares -= slopes[i] * covariances[i], mean -= slopes[i] * c->sums[i] / count;
        leverage += pull[i] * c->sums[i] / count, bias += fabs(slopes[i]) * c->noise[i];
    }
    double sampling = quantile * n * t->scale * sqrt(fabs(squares) / (count - 1 - CONTROLS) * leverage / count);
    double others = s->others[k] * sqrt(leverage) + n * t->scale * bias;
    if (sampling < WORTHWHILE * s->sampling[k] && sampling + others < s->sampling[k] + s->others[k])
        s->sums[k] = n * (t->centre + t->scale * mean), s->sampling[k] = sampling, s->others[k] = others;
}

// Where the other errors leave no room, sampling need only fall below them.
void review_samples(statistics *s) {
    const sum_job *job = s->job;
    bool regresses = s->c.is_used && s->samples >= LEAST_SAMPLES;
    double quantile = interval_factor(job->options.confidence, s->samples), worst = -1;
    double regression_quantile = regresses ? interval_factor(job->options.confidence, s->samples - CONTROLS) : 0;
    for (int64_t k = 0; k < job->outputs; k++) {
        estimate_by_mean(s, k, quantile);
        if (regresses)
            estimate_by_regression(s, k, regression_quantile);
    }
    find_tolerances(job, s->sums, s->tolerances);
    s->wanted = s->samples < LEAST_SAMPLES, s->worst = -1;
    for (int64_t k = 0; k < job->outputs; k++) {
        double sampling = s->sampling[k], others = s->others[k];
        record(job, k, s->sums[k], sampling + others, s->tolerances[k],
               (pumice_estimate){.method = s->method, s->samples, s->depth, s->rank});
        double excess = sampling / (others < 0.9 * s->tolerances[k] ? s->tolerances[k] - others : others / 4);
        if (excess > 1 && !job->estimates[k].converged)
            s->wanted = fmax(s->wanted, (double)s->samples * (excess * excess - 1));
        if (excess > worst && sampling > others / 4)
            worst = excess, s->worst = k;
    }
}
