// One run of a spectral sum: one matrix, and the outputs that its spectrum serves.
#pragma once

#include "operator/operator.h"
#include "trace/quadrature.h"

// Rounding moves an eigenvalue by at most about this many times ε ‖M‖.
#define ROUNDING_FACTOR 4

// Where the summed function is defined.
typedef enum { ANYWHERE, NONNEGATIVE, POSITIVE } domain;

// Nodes at t = 0 with weights that add up to n, kept for interpolation.
typedef struct {
    int64_t count;
    double *nodes, *weights;
} spectrum;

// The sum is over f(λ), with λ an eigenvalue of M, or for a Gram matrix a singular value.
typedef struct {
    pumice_sum sum;
    pumice_sum_options options; // with the defaults filled in
    pumice_operator *op;
    int64_t n;
    double power; // x = λ^power
    domain domain;
    double t;              // the run is on A + t B, over `unit`
    double unit, rounding; // the second is that of storage
    const double *shifts;  // each is then added to λ
    int64_t shift_count, points, outputs;
    pumice_estimate *estimates;
    spectrum *kept; // optional
    double budget;  // if positive, sampling gives up rather than cost more, in the units of product_cost
} sum_job;

// A value, and bounds on two of its errors.
typedef struct {
    double value, truncation, rounding;
} bounded;

// Eigenvalues of M, or of M^H M, in the job's unit.
typedef struct {
    jacobi_matrix t;
    rule gauss, low, high;  // the two Radau rules are empty where they are not needed
    double least, greatest; // of the Gauss nodes
    double lower_bound, upper_bound;
    double epsilon, gram_epsilon; // of the arithmetic on M, and on the squares in M^H M
    bool is_exact;
} measure;

// ---- integrand.c: the functions that are summed ----

bool is_power_sum(const pumice_sum *sum);
// The e of a sum over λ^e.
double exponent_of_sum(const sum_job *job);
// Schatten norms sum powers of λ over this, which keeps them in range; otherwise it is 1.
double reference_size(const sum_job *job, int64_t output);
double eigenvalue_at(const sum_job *job, double node, double shift);
// Replaces each λ by f(λ). False if the caller's function failed.
bool evaluate(const sum_job *job, int64_t output, double *lambda, int64_t count);
void find_extremes(measure *m);
// Refuses a spectrum that reaches outside the domain.
pumice_status check_domain(pumice_context *ctx, const sum_job *job, const measure *m);
// How far rounding may have moved an eigenvalue.
double uncertainty(const sum_job *job, const measure *m, double lambda, double shift);
// Bounds the spectrum, and makes the Radau rules. False if QL did not converge.
bool bracket(const sum_job *job, measure *m, double *work);
#define INTEGRAL_WORK(order) (5 * ((order) + 1))
bool integrate(const sum_job *job, const measure *m, int64_t output, double *work, bounded *integral);

// ---- tolerance.c: from sums to estimates ----

// The error allowed in output k, if the outputs' sums are about `sums`.
void find_tolerances(const sum_job *job, const double *sums, double *tolerances);
void record(const sum_job *job, int64_t output, double sum, double error, double tolerance, pumice_estimate how);
// Records sums that have no error of sampling.
pumice_status record_exact(pumice_context *ctx, const sum_job *job, const bounded *sums);
double final_value(const sum_job *job, int64_t output, double sum);
// The half-width of the interval, in standard errors.
double interval_factor(double confidence, int64_t samples);
pumice_status keep_nodes(pumice_context *ctx, const sum_job *job, rule r, double weight);

// ---- The methods ----

// Checks a sum and its options, and fills in all of the job but its matrix and outputs.
pumice_status plan_sum(pumice_context *ctx, pumice_operator *op, const pumice_sum *sum,
                       const pumice_sum_options *options, sum_job *job);
pumice_status run_sum(pumice_context *ctx, sum_job job, const double *t, int64_t count, pumice_estimate *estimates);

// Whether the sum follows from the entries alone.
bool is_known_from_entries(const sum_job *job);
pumice_status sum_exactly(pumice_context *ctx, const sum_job *job);
pumice_status sum_by_sampling(pumice_context *ctx, const sum_job *job, pumice_sum_method method);

// ‖C‖ ‖D‖, and how much storage may have changed that product.
typedef struct {
    double norm, rounding;
} weight_bound;

pumice_status bound_weights(workbench *bench, const sum_job *job, weight_bound *bound);
// y = W x for the weight C or D.
pumice_status apply_weight(workbench *bench, pumice_operator *weight, pumice_matrix x, pumice_matrix y);
