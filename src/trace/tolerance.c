// From sums and their errors to the estimates that callers see.
#include <math.h>
#include <stdlib.h>

#include "trace/job.h"

// No relative tolerance can be met at zero. A sum counts as zero within this many roundings of each term, and a count
// within this much of an eigenvalue.
#define ZERO_ROUNDINGS 16
#define ZERO_COUNT 0.01
// Quadratic forms can be as skewed as χ²₁, at √8. This allowance keeps the coverage of that worst case above 90%.
#define SKEWNESS 2
#define MOST_DEGREES_OF_FREEDOM 256
#define HALF_PI 1.5707963267948966

double final_value(const sum_job *job, int64_t output, double sum) {
    if (job->sum.kind != PUMICE_SCHATTEN || job->n == 0)
        return sum;
    double mean = sum / (double)job->n, reference = reference_size(job, output);
    return (job->sum.p == 0 ? exp(mean) : pow(fabs(mean), 1 / job->sum.p)) * reference *
           (job->sum.gram ? reference : 1);
}

static double schatten_tolerance(const sum_job *job, int64_t output, double sum) {
    double p = job->sum.p, value = final_value(job, output, sum);
    double part = fmin(fmax(job->options.rtol, job->options.atol / value), 0.5);
    if (p == 0)
        return (double)job->n * log1p(part);
    return fabs(sum) * fmin(fabs(expm1(p * log1p(part))), fabs(expm1(p * log1p(-part))));
}

// The points of a density share the tolerance of its peak.
void find_tolerances(const sum_job *job, const double *sums, double *tolerances) {
    double zero = ZERO_ROUNDINGS * epsilon_of(job->op->a.type) * (double)job->n;
    zero = job->sum.kind == PUMICE_LOGDET                    ? zero * fabs(job->power)
           : job->sum.kind == PUMICE_DENSITY                 ? zero / job->sum.c[0]
           : job->sum.kind == PUMICE_EIGENCOUNT              ? ZERO_COUNT
           : job->sum.kind == PUMICE_TRACE && job->power > 0 ? zero * pow(job->unit, job->power)
                                                             : 0;
    for (int64_t first = 0; first < job->outputs; first += job->points) {
        double size = 0;
        for (int64_t k = first; k < first + job->points; k++)
            size = fmax(size, fabs(sums[k]));
        double tolerance = fmax(job->options.atol, size <= zero / 4 ? zero : job->options.rtol * size);
        for (int64_t k = first; k < first + job->points; k++)
            tolerances[k] = job->sum.kind == PUMICE_SCHATTEN ? schatten_tolerance(job, k, sums[k]) : tolerance;
    }
}

void record(const sum_job *job, int64_t output, double sum, double error, double tolerance, pumice_estimate how) {
    how.value = final_value(job, output, sum);
    how.error = error = isnan(error) ? INFINITY : error;
    how.converged = error <= tolerance;
    if (job->sum.kind == PUMICE_SCHATTEN) {
        double size = job->sum.p == 0 ? sum : fabs(sum), least = job->sum.p == 0 ? size - error : fmax(size - error, 0);
        how.error = fmax(fabs(final_value(job, output, size + error) - how.value),
                         fabs(final_value(job, output, least) - how.value));
    }
    job->estimates[output] = how;
}

pumice_status record_exact(pumice_context *ctx, const sum_job *job, const bounded *sums) {
    SCRATCH(memory, ctx);
    double *values;
    TRY(TAKE_ON_HOST(&memory, values, 2 * job->outputs));
    for (int64_t k = 0; k < job->outputs; k++)
        values[k] = sums[k].value;
    find_tolerances(job, values, values + job->outputs);
    for (int64_t k = 0; k < job->outputs; k++)
        record(job, k, values[k], sums[k].rounding, values[job->outputs + k],
               (pumice_estimate){.method = PUMICE_METHOD_EXACT});
    return PUMICE_OK;
}

// P(|T| < √ν tan(angle)) for Student's T with ν degrees of freedom: a finite series in the cosine.
static double student_probability(double angle, int64_t freedom) {
    double cosine = cos(angle), addend = freedom % 2 ? cosine : 1, sum = 0;
    for (int64_t k = freedom % 2; k <= freedom - 2; k += 2)
        sum += addend, addend *= cosine * cosine * (double)(k + 1) / (double)(k + 2);
    return freedom % 2 ? (angle + sin(angle) * sum) / HALF_PI : sin(angle) * sum;
}

// Student's quantile, widened by the Cornish-Fisher term for skewness.
double interval_factor(double confidence, int64_t samples) {
    if (samples < 2)
        return INFINITY;
    int64_t freedom = MIN(samples - 1, MOST_DEGREES_OF_FREEDOM);
    double low = 0, high = HALF_PI;
    while (high - low > 1e-9)
        *(student_probability((low + high) / 2, freedom) < confidence ? &low : &high) = (low + high) / 2;
    double quantile = sqrt((double)freedom) * tan(high);
    return quantile + SKEWNESS * (2 * quantile * quantile + 1) / (6 * sqrt((double)samples));
}

pumice_status keep_nodes(pumice_context *ctx, const sum_job *job, rule r, double weight) {
    spectrum *kept = job->kept;
    if (!kept || r.count == 0)
        return PUMICE_OK;
    double **arrays[] = {&kept->nodes, &kept->weights};
    for (int k = 0; k < LENGTH(arrays); k++) {
        double *grown = realloc(*arrays[k], (kept->count + r.count) * sizeof *grown);
        if (!grown)
            return fail(ctx, PUMICE_OUT_OF_MEMORY, "out of host memory");
        *arrays[k] = grown;
    }
    for (int i = 0; i < r.count; i++, kept->count++)
        kept->nodes[kept->count] = r.nodes[i], kept->weights[kept->count] = weight * r.weights[i];
    return PUMICE_OK;
}
