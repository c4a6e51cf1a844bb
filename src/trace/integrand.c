// The functions that spectral sums add up, and the errors of their quadrature.
#include <math.h>

#include "trace/job.h"

// An eigenvector's weight in a probe is about 1/n. It is below this part of that in one probe of a hundred.
#define HIDDEN_WEIGHT 1e-4
#define INVERSE_ROOT_OF_TWO_PI 0.3989422804014327
#define TWO_PI_SQUARED 19.739208802178716

bool is_power_sum(const pumice_sum *sum) {
    return sum->kind == PUMICE_TRACE || sum->kind == PUMICE_TRACEINV || (sum->kind == PUMICE_SCHATTEN && sum->p != 0);
}

double exponent_of_sum(const sum_job *job) { return job->sum.kind == PUMICE_TRACEINV ? -job->power : job->power; }

static double shift_of(const sum_job *job, int64_t output) { return job->shifts[output / job->points]; }

double reference_size(const sum_job *job, int64_t output) {
    return job->sum.kind == PUMICE_SCHATTEN ? fmax(job->unit, fabs(shift_of(job, output))) : 1;
}

double eigenvalue_at(const sum_job *job, double node, double shift) {
    double lambda = job->unit * (job->sum.gram ? sqrt(fmax(node, 0)) : node) + shift;
    return job->domain == NONNEGATIVE ? fmax(lambda, 0) : lambda;
}

static double raised(double x, double p) { return p == 1 ? x : p == -1 ? 1 / x : p == 2 ? x * x : pow(x, p); }

static double value_of(const sum_job *job, int64_t output, double lambda) {
    const double *c = job->sum.c;
    if (is_power_sum(&job->sum))
        return raised(lambda, exponent_of_sum(job));
    if (job->sum.kind == PUMICE_LOGDET || job->sum.kind == PUMICE_SCHATTEN)
        return job->power * log(lambda);
    double x = raised(lambda, job->power);
    switch (job->sum.kind) {
    case PUMICE_TREXP:
        return exp(c[0] * x);
    case PUMICE_TRLINFRAC:
        return (c[0] * x + c[1]) / (c[2] * x + c[3]);
    case PUMICE_EIGENCOUNT:
        return c[0] <= x && x <= c[1];
    case PUMICE_DENSITY:
        x = (x - job->sum.points[output % job->points]) / c[0];
        return INVERSE_ROOT_OF_TWO_PI / c[0] * exp(-x * x / 2);
    default:
        return x;
    }
}

bool evaluate(const sum_job *job, int64_t output, double *lambda, int64_t count) {
    double reference = reference_size(job, output);
    for (int64_t i = 0; i < count; i++)
        lambda[i] = value_of(job, output, reference == 1 ? lambda[i] : lambda[i] / reference);
    return job->sum.kind != PUMICE_TRACE_FUNCTION || job->sum.function(job->sum.user, lambda, count) == 0;
}

void find_extremes(measure *m) {
    m->least = INFINITY, m->greatest = -INFINITY;
    for (int i = 0; i < m->gauss.count; i++)
        m->least = fmin(m->least, m->gauss.nodes[i]), m->greatest = fmax(m->greatest, m->gauss.nodes[i]);
}

static double node_size(const measure *m) { return fmax(fmax(fabs(m->least), fabs(m->greatest)), 1); }

static double arithmetic_uncertainty(const sum_job *job, const measure *m, double lambda, double shift) {
    if (!job->sum.gram)
        return ROUNDING_FACTOR * m->epsilon * job->unit * node_size(m) + DBL_EPSILON * fabs(shift);
    double of_square = ROUNDING_FACTOR * m->gram_epsilon * node_size(m);
    return job->unit * (ROUNDING_FACTOR * m->epsilon * sqrt(node_size(m)) +
                        fmin(sqrt(of_square), of_square / (lambda / job->unit)));
}

double uncertainty(const sum_job *job, const measure *m, double lambda, double shift) {
    return arithmetic_uncertainty(job, m, lambda, shift) + job->unit * job->rounding;
}

pumice_status check_domain(pumice_context *ctx, const sum_job *job, const measure *m) {
    const char *stored = job->rounding > 0 ? ", as stored," : "";
    for (int64_t k = 0; job->domain != ANYWHERE && k < job->shift_count; k++) {
        double shift = job->shifts[k];
        double least = job->sum.gram ? eigenvalue_at(job, m->least, 0) : job->unit * m->least + shift;
        double noise = arithmetic_uncertainty(job, m, least, shift);
        if (least < (job->domain == POSITIVE ? -noise : -16 * noise - job->unit * job->rounding))
            return fail(ctx, PUMICE_NOT_POSITIVE_DEFINITE,
                        "the matrix%s is not positive %sdefinite: it has an eigenvalue of %.3g or less", stored,
                        job->domain == POSITIVE ? "" : "semi", least);
        if (job->domain == POSITIVE && least <= noise)
            return fail(ctx, PUMICE_SINGULAR, "the matrix%s is singular to working precision, so not positive definite",
                        stored);
    }
    return PUMICE_OK;
}

// For these the Gauss rule and the Radau rule at the lower end lie on either side of the integral.
static bool has_one_sided_error(const sum_job *job) {
    return job->domain == POSITIVE &&
           (is_power_sum(&job->sum) || job->sum.kind == PUMICE_LOGDET || job->sum.kind == PUMICE_SCHATTEN);
}

// The least node that keeps every output in its domain. A caller's function may be undefined below zero.
static double lowest_node(const sum_job *job, const measure *m) {
    double shift = INFINITY;
    for (int64_t k = 0; k < job->shift_count; k++)
        shift = fmin(shift, job->shifts[k]);
    double zero = -shift / job->unit,
           noise = ROUNDING_FACTOR * m->epsilon * (job->sum.gram ? sqrt(node_size(m)) : node_size(m));
    noise = job->sum.gram ? noise * noise : noise + DBL_EPSILON * fabs(zero);
    if (job->domain == POSITIVE || (job->sum.kind == PUMICE_TRACE_FUNCTION && m->least > zero))
        return fmin(zero + noise, (zero + m->least) / 2);
    return job->domain == NONNEGATIVE ? zero : -INFINITY;
}

bool bracket(const sum_job *job, measure *m, double *work) {
    m->low.count = m->high.count = 0;
    m->lower_bound = m->least, m->upper_bound = m->greatest;
    if (m->is_exact)
        return true;
    double step = 64 * DBL_EPSILON * node_size(m), weight = HIDDEN_WEIGHT / (double)job->n,
           lowest = lowest_node(job, m);
    m->lower_bound = spectrum_bound(m->t, m->least, -step, weight);
    m->upper_bound = spectrum_bound(m->t, m->greatest, step, weight);
    if (lowest < m->least - (job->domain == NONNEGATIVE ? step : 0))
        m->lower_bound = fmax(m->lower_bound, lowest);
    return radau_rule(m->t, m->lower_bound, &m->low, work) &&
           (has_one_sided_error(job) || radau_rule(m->t, m->upper_bound, &m->high, work));
}

// The most weight that the eigenvalues with λ^power = x can have.
static double weight_near(const sum_job *job, const measure *m, double x, double shift) {
    double size = pow(fabs(x), 1 / job->power), weight = 0;
    for (int sign = job->domain == ANYWHERE ? -1 : 1; sign <= 1 && isfinite(size); sign += 2) {
        double node = (sign * size - shift) / job->unit;
        bool is_root = x == 0 ? sign > 0 && job->domain == ANYWHERE : pow(sign, job->power) * x > 0;
        weight += is_root ? largest_weight_at(m->t, job->sum.gram ? node * node : node) : 0;
    }
    return weight;
}

// Rules can agree and all be wrong where f has a jump, a peak between their nodes, or a pole.
static double unresolved_part(const sum_job *job, const measure *m, int64_t output) {
    const double *c = job->sum.c;
    double shift = shift_of(job, output), below = -INFINITY, above = INFINITY;
    if (job->sum.kind == PUMICE_EIGENCOUNT)
        return weight_near(job, m, c[0], shift) + weight_near(job, m, c[1], shift);
    if (job->sum.kind != PUMICE_DENSITY && job->sum.kind != PUMICE_TRLINFRAC)
        return 0;
    double feature = job->sum.kind == PUMICE_DENSITY ? job->sum.points[output % job->points] : -c[3] / c[2];
    for (int i = -2; i < m->gauss.count; i++) {
        double node = i >= 0 ? m->gauss.nodes[i] : i == -1 ? m->lower_bound : m->upper_bound;
        double x = raised(eigenvalue_at(job, node, shift), job->power);
        below = x <= feature ? fmax(below, x) : below, above = x >= feature ? fmin(above, x) : above;
    }
    if (job->sum.kind == PUMICE_TRLINFRAC)
        return isfinite(above - below) &&
                       weight_near(job, m, feature, shift) * (double)job->n > HIDDEN_WEIGHT * DBL_EPSILON
                   ? INFINITY
                   : 0;
    // The trapezoidal rule's error on a Gaussian, at the spacing of the nodes; far tails count as rounding of the peak.
    double steps = c[0] / (above - below);
    double aliasing = 2 * exp(-TWO_PI_SQUARED * steps * steps) * weight_near(job, m, feature, shift);
    return INVERSE_ROOT_OF_TWO_PI / c[0] * (aliasing + DBL_EPSILON);
}

static double weighted_sum(rule r, const double *values) {
    double sum = 0;
    for (int i = 0; i < r.count; i++)
        sum += r.weights[i] > 0 ? r.weights[i] * values[i] : 0;
    return sum;
}

static double distance(double x, double y) { return isnan(x - y) ? INFINITY : fabs(x - y); }

bool integrate(const sum_job *job, const measure *m, int64_t output, double *work, bounded *integral) {
    int count = m->gauss.count, sides = has_one_sided_error(job) ? 1 : 2;
    double shift = shift_of(job, output), *at_gauss = work, *moved = work + count, *at_low = moved + sides * count;
    double *at_high = at_low + m->low.count;
    bool is_callers = job->sum.kind == PUMICE_TRACE_FUNCTION;
    for (int i = 0; i < count; i++) {
        double lambda = at_gauss[i] = eigenvalue_at(job, m->gauss.nodes[i], shift);
        double noise = uncertainty(job, m, lambda, shift);
        if (is_callers && lambda < 0 && lambda > -noise)
            lambda = at_gauss[i] = 0;
        moved[i] = job->domain != ANYWHERE || (is_callers && lambda >= 0) ? fmax(lambda - noise, 0) : lambda - noise;
        if (sides == 2)
            moved[count + i] = lambda + noise;
    }
    for (int i = 0; i < m->low.count; i++)
        at_low[i] = eigenvalue_at(job, m->low.nodes[i], shift);
    for (int i = 0; i < m->high.count; i++)
        at_high[i] = eigenvalue_at(job, m->high.nodes[i], shift);
    if (!evaluate(job, output, work, at_high + m->high.count - work))
        return false;
    for (int i = 0; i < count; i++)
        moved[i] = fmax(distance(moved[i], at_gauss[i]), distance(moved[(sides - 1) * count + i], at_gauss[i])) +
                   ROUNDING_FACTOR * DBL_EPSILON * fabs(at_gauss[i]);
    *integral = (bounded){weighted_sum(m->gauss, at_gauss), 0, weighted_sum(m->gauss, moved)};
    if (!m->is_exact)
        integral->truncation = distance(weighted_sum(m->low, at_low), integral->value) +
                               (m->high.count ? distance(weighted_sum(m->high, at_high), integral->value) : 0) +
                               unresolved_part(job, m, output);
    return true;
}
