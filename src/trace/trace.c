// The entry to spectral sums: checks, defaults, and the choice of method.
#include <math.h>

#include "trace/job.h"

#define DEFAULT_RTOL 1e-2
#define DEFAULT_CONFIDENCE 0.95
#define DEFAULT_MAX_SAMPLES 16384
#define DEFAULT_MAX_DEPTH 4096
#define GREATEST_DEPTH (1 << 24)
// In the units of product_cost, the eigenvalues cost this times n³ on the CPU and on the GPU.
#define CPU_EXACT_COST 0.25
#define GPU_EXACT_COST 2.0

static pumice_status check_coefficients(pumice_context *ctx, const pumice_sum *sum) {
    const double *c = sum->c;
    if ((unsigned)sum->kind > PUMICE_TRACE_FUNCTION || !isfinite(sum->p))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the sum must be of a known kind, and p must be finite");
    if (sum->kind == PUMICE_EIGENCOUNT ? !(c[0] <= c[1]) : !isfinite(c[0] + c[1] + c[2] + c[3]))
        return fail(ctx, PUMICE_BAD_ARGUMENT,
                    sum->kind == PUMICE_EIGENCOUNT ? "the interval must not end before it starts"
                                                   : "the coefficients must be finite");
    if (sum->kind == PUMICE_TRLINFRAC && c[2] == 0 && c[3] == 0)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the denominator of the fraction is zero");
    if (sum->kind == PUMICE_TRACE_FUNCTION && !sum->function)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the function is missing");
    if (sum->kind != PUMICE_DENSITY)
        return PUMICE_OK;
    bool is_sound = c[0] > 0 && sum->point_count >= 0 && (sum->points || sum->point_count == 0);
    for (int64_t k = 0; is_sound && k < sum->point_count; k++)
        is_sound = isfinite(sum->points[k]);
    return is_sound ? PUMICE_OK : fail(ctx, PUMICE_BAD_ARGUMENT, "a density needs a positive sigma and finite points");
}

static pumice_status fill_options(pumice_context *ctx, const pumice_operator *op, pumice_sum_options *o) {
    if (!(o->rtol >= 0 && o->atol >= 0 && o->confidence >= 0 && o->confidence < 1))
        return fail(ctx, PUMICE_BAD_ARGUMENT,
                    "rtol and atol cannot be negative, and confidence must be between 0 and 1");
    if ((unsigned)o->method > PUMICE_METHOD_EXACT ||
        MIN(MIN(o->samples, o->max_samples), MIN(o->depth, o->max_depth)) < 0 ||
        MAX(o->depth, o->max_depth) > GREATEST_DEPTH || o->replica_count < 0)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the method is unknown, or a number of samples or steps is out of range");
    if ((o->replica_count > 0) + (o->delegate.run != NULL) + (op->a.spread.reduce != NULL) > 1)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "replicas, a delegate and spread rows exclude one another");
    o->delegate.most_blocks = MAX(o->delegate.most_blocks, 1);
    for (int k = 0; k < o->replica_count; k++) {
        const pumice_replica *r = &o->replicas[k];
        bool is_copy = r->ctx && r->op && r->ctx != ctx && r->op->a.device == r->ctx->device &&
                       r->op->a.type == op->a.type && r->op->a.rows == op->a.rows &&
                       r->op->a.columns == op->a.columns &&
                       combine_terms(r->op, 1, 1, true).unit == combine_terms((pumice_operator *)op, 1, 1, true).unit;
        for (int other = 0; other < k; other++)
            is_copy = is_copy && o->replicas[other].ctx != r->ctx;
        if (!is_copy)
            return fail(ctx, PUMICE_BAD_ARGUMENT,
                        "a replica must be the same operator, with a context of its own on its device");
    }
    o->rtol = o->rtol == 0 && o->atol == 0 ? DEFAULT_RTOL : o->rtol;
    o->confidence = o->confidence ? o->confidence : DEFAULT_CONFIDENCE;
    o->max_samples = o->max_samples ? o->max_samples : DEFAULT_MAX_SAMPLES;
    o->max_depth = o->max_depth ? o->max_depth : DEFAULT_MAX_DEPTH;
    return PUMICE_OK;
}

// M^-p for a whole p.
static bool suits_cg(const sum_job *job) {
    return is_power_sum(&job->sum) && exponent_of_sum(job) < 0 && job->sum.p == floor(job->sum.p) &&
           fabs(job->sum.p) < INT16_MAX;
}

static pumice_status check_weights(pumice_context *ctx, sum_job *job) {
    pumice_sum *sum = &job->sum;
    if (!sum->weight_c)
        sum->weight_c = sum->weight_d, sum->weight_d = NULL;
    const pumice_operator *weights[] = {sum->weight_c, sum->weight_d};
    for (int k = 0; k < LENGTH(weights) && weights[k]; k++) {
        if (sum->kind != PUMICE_TRACEINV || job->options.method == PUMICE_METHOD_SLQ)
            return fail(ctx, PUMICE_BAD_ARGUMENT, "only traceinv takes weights, by the Hutchinson or the exact method");
        TRY(check_companion(ctx, "a weight", weights[k], &job->op->a, false));
    }
    return PUMICE_OK;
}

pumice_status plan_sum(pumice_context *ctx, pumice_operator *op, const pumice_sum *sum,
                       const pumice_sum_options *options, sum_job *job) {
    *job = (sum_job){*sum, options ? *options : (pumice_sum_options){0}, op, whole_order(&op->a)};
    TRY(check_coefficients(ctx, sum));
    TRY(fill_options(ctx, op, &job->options));
    TRY(check_weights(ctx, job));
    if (!sum->gram && op->a.rows != op->a.columns)
        return fail(ctx, PUMICE_BAD_ARGUMENT,
                    "the matrix is not square: ask for the sum over its Gram matrix, with gram");
    job->points = sum->kind == PUMICE_DENSITY ? sum->point_count : 1;
    bool is_logarithm = sum->kind == PUMICE_LOGDET || (sum->kind == PUMICE_SCHATTEN && sum->p == 0);
    job->power = (sum->gram ? 2 : 1) * (sum->kind == PUMICE_SCHATTEN && sum->p == 0 ? 1 : sum->p);
    double exponent = exponent_of_sum(job);
    job->domain = is_logarithm || exponent < 0               ? POSITIVE
                  : sum->gram || exponent != floor(exponent) ? NONNEGATIVE
                                                             : ANYWHERE;
    if (job->options.method == PUMICE_METHOD_HUTCHINSON && !suits_cg(job) &&
        !(is_power_sum(sum) && job->domain != POSITIVE && sum->p == floor(sum->p) && !job->sum.weight_c))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "Hutchinson's method is for traceinv, trace and schatten with a whole p");
    return PUMICE_OK;
}

static pumice_status check_finite(pumice_context *ctx, const sum_job *job) {
    for (int64_t k = 0; k < job->outputs; k++)
        if (!isfinite(job->estimates[k].value))
            return job->sum.kind == PUMICE_TRACE_FUNCTION
                       ? fail(ctx, PUMICE_NOT_FINITE, "the function is not finite on the spectrum")
                       : fail(ctx, PUMICE_OVERFLOW, "the sum overflows");
    return PUMICE_OK;
}

// A positive whole power needs no solves, and Lanczos gives Hutchinson's samples of it in half the products.
static pumice_sum_method sampling_method(const sum_job *job) {
    bool is_asked = job->options.method == PUMICE_METHOD_HUTCHINSON && suits_cg(job);
    return is_asked || job->sum.weight_c ? PUMICE_METHOD_HUTCHINSON : PUMICE_METHOD_SLQ;
}

// Sampling gets as much work as the exact method would take, if that is within reach.
static bool may_be_exact(const pumice_context *ctx, const sum_job *job, tuning_key limit) {
    const pumice_sum_options *o = &job->options;
    return o->method == PUMICE_METHOD_EXACT || (o->method == PUMICE_METHOD_AUTO && !o->samples && !o->depth &&
                                                job->n <= tuned(ctx, limit, job->op->a.type));
}

static pumice_status run_matrix(pumice_context *ctx, sum_job *job, bool is_exact) {
    combination m = combine_terms(job->op, 1, job->t, true);
    job->unit = m.unit, job->rounding = m.rounding, job->outputs = job->shift_count * job->points;
    bool is_real_trace =
        is_known_from_entries(job) && exponent_of_sum(job) == 1 && is_power_sum(&job->sum) && !is_complex_type(m.type);
    if (!job->sum.gram && !is_hermitian(&m) && !is_real_trace)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "the matrix is not %s: ask for the sum over its Gram matrix, with gram",
                    is_complex_type(m.type) ? "Hermitian" : "symmetric");
    bool may_fall_back = may_be_exact(ctx, job, TRACE_EXACT_MAX_N);
    if (!is_exact && job->sum.weight_c && !suits_cg(job) && !(is_exact = may_fall_back))
        return fail(ctx, PUMICE_BAD_ARGUMENT, "a weighted trace needs a positive whole p, or the exact method");
    if (!is_exact) {
        job->budget =
            may_fall_back ? (ctx->device == PUMICE_CPU ? CPU_EXACT_COST : GPU_EXACT_COST) * pow((double)job->n, 3) : 0;
        TRY(sum_by_sampling(ctx, job, sampling_method(job)));
        for (int64_t k = 0; k < job->outputs; k++)
            is_exact |= may_fall_back && !job->estimates[k].converged;
    }
    if (is_exact)
        TRY(sum_exactly(ctx, job));
    return check_finite(ctx, job);
}

// Where B is a multiple of the identity, the spectrum of A serves every t.
pumice_status run_sum(pumice_context *ctx, sum_job job, const double *t, int64_t count, pumice_estimate *estimates) {
    SCRATCH(memory, ctx);
    bool is_exact = is_known_from_entries(&job) || may_be_exact(ctx, &job, TRACE_EXACT_N);
    bool shares_run = is_shifted(job.op) && !job.sum.gram && (is_exact || sampling_method(&job) == PUMICE_METHOD_SLQ);
    double *shifts;
    TRY(TAKE_ON_HOST(&memory, shifts, count));
    job.shifts = shifts, job.shift_count = shares_run ? count : 1;
    for (int64_t k = 0; k < count; k++)
        shifts[k] = shares_run ? t[k] * job.op->b.multiple[0] : 0;
    for (int64_t k = 0; k < count && job.points > 0; k += job.shift_count) {
        job.t = shares_run ? 0 : t[k], job.estimates = estimates + k * job.points;
        TRY(run_matrix(ctx, &job, is_exact));
    }
    return PUMICE_OK;
}

pumice_status pumice_spectral_sum(pumice_context *ctx, pumice_operator *op, const pumice_sum *sum, const double *t,
                                  int64_t count, const pumice_sum_options *options, pumice_estimate *estimates) {
    VISIT(v, ctx);
    TRY(visit_operator(&v, op, t, count));
    sum_job job;
    TRY(plan_sum(ctx, op, sum, options, &job));
    pumice_status status = run_sum(ctx, job, t, count, estimates);
    for (int64_t k = 0; status != PUMICE_OK && k < count * job.points; k++)
        estimates[k] = (pumice_estimate){NAN, NAN};
    return status;
}
