// Deflation: tr f(M) = tr Q^H f(M) Q + tr P f(M) P for any orthonormal Q and P = I - Q Q^H. Only the second is sampled,
// and it varies little if Q holds the eigenvectors at the end of the spectrum where f stands out.
#include <math.h>
#include <stdlib.h>

#include "trace/sampling.h"

#define LEAST_RANK 8
#define GREATEST_RANK 128
// Finding a vector of the basis and integrating over it costs about as much as this many probes.
#define PROBES_PER_VECTOR 3
// Below this part of the variance, the rest of the spectrum is one eigenvalue, and deflation makes the sum exact.
#define NO_VARIANCE 1e-12
#define LEAST_ROUNDS 3
#define MOST_ROUNDS 6

typedef struct {
    double node, weight, value;
} weighted_node;

static int by_node(const void *x, const void *y) {
    double a = ((const weighted_node *)x)->node, b = ((const weighted_node *)y)->node;
    return (a > b) - (a < b);
}

// The variance of f over the spectrum without `removed` of its weight at one end, and the node where that ends.
static double remaining_variance(const weighted_node *nodes, int64_t count, bool from_top, double removed,
                                 double *cut) {
    double weight = 0, mean = 0, squares = 0;
    for (int64_t k = 0; k < count; k++) {
        weighted_node x = nodes[from_top ? count - 1 - k : k];
        double left = x.weight - removed;
        removed = fmax(-left, 0);
        if (left <= 0)
            continue;
        *cut = weight == 0 ? x.node : *cut;
        double deviation = x.value - mean;
        weight += left, mean += deviation * (left / weight), squares += left * deviation * (x.value - mean);
    }
    return squares;
}

// The Gauss rules of the block together, with f in units of the tolerance.
static pumice_status pool_rules(const sum_job *job, const station *s, int64_t output, double tolerance,
                                weighted_node *nodes, double *values, int64_t *count) {
    const probe_block *b = &s->block;
    *count = 0;
    for (const measure *m = b->measures; m < b->measures + b->count; m++) {
        for (int i = 0; i < m->gauss.count; i++, ++*count) {
            nodes[*count] = (weighted_node){m->gauss.nodes[i], m->gauss.weights[i] / (double)b->count};
            values[*count] = eigenvalue_at(job, m->gauss.nodes[i], job->shifts[output / job->points]);
        }
    }
    if (!evaluate(job, output, values, *count))
        return fail(s->ctx, PUMICE_CANCELLED, "the function failed");
    for (int64_t k = 0; k < *count; k++)
        nodes[k].value = values[k] / tolerance;
    qsort(nodes, *count, sizeof *nodes, by_node);
    return PUMICE_OK;
}

pumice_status plan_deflation(const sum_job *job, const station *s, int64_t output, double tolerance, double wanted,
                             deflation *plan) {
    SCRATCH(memory, s->ctx);
    const probe_block *b = &s->block;
    weighted_node *nodes;
    double *values, n = (double)job->n, cut = 0, ends[2] = {INFINITY, -INFINITY};
    int64_t count;
    TRY(TAKE_ON_HOST(&memory, nodes, b->count * b->depth));
    TRY(TAKE_ON_HOST(&memory, values, b->count * b->depth));
    TRY(pool_rules(job, s, output, tolerance, nodes, values, &count));
    for (const measure *m = b->measures; m < b->measures + b->count; m++)
        ends[0] = fmin(ends[0], m->lower_bound), ends[1] = fmax(ends[1], m->upper_bound);

    double whole = remaining_variance(nodes, count, true, 0, &cut), cheapest = 0.75 * wanted;
    double quantile = interval_factor(job->options.confidence, 4 * b->count) / (1 - TRUNCATION_SHARE);
    int64_t fits = tuned(s->ctx, CHUNK_BYTES, s->m.type) / (2 * job->n * (int64_t)pumice_type_size(s->m.type));
    *plan = (deflation){0};
    for (int64_t rank = LEAST_RANK; rank <= MIN(MIN(GREATEST_RANK, job->n / 2), MAX(fits, b->count)); rank *= 2) {
        for (int from_top = 0; from_top < 2; from_top++) {
            // The last vectors of a basis are the least accurate, so only most of it is counted on.
            double variance = remaining_variance(nodes, count, from_top, 0.75 * (double)rank / n, &cut);
            double cost =
                PROBES_PER_VECTOR * (double)rank + fmax(2 * n * variance * quantile * quantile, (double)b->count);
            cost = variance < NO_VARIANCE * whole ? -1 / (double)rank : cost;
            if (cost < cheapest)
                cheapest = cost,
                *plan = (deflation){rank, b->depth, nodes[from_top ? count - 1 : 0].node, cut, ends[!from_top]};
        }
    }
    return PUMICE_OK;
}

// Subspace iteration, of as many products in all as the first block took, in rounds that keep the block well
// conditioned.
pumice_status find_basis(const sum_job *job, station *s, deflation plan, scratch *memory) {
    pumice_context *ctx = s->ctx;
    pumice_matrix spare;
    TRY(take_block(memory, s->m.type, ctx->device, s->m.columns, plan.rank, &s->basis));
    TRY(take_block(memory, s->m.type, ctx->device, s->m.columns, plan.rank, &spare));
    TRY(kernels_for(ctx, s->m.type)->randomize(&s->bench, s->basis, UNIFORM, job->options.seed, 0));
    double centre = (plan.cut + plan.far_end) / 2, reach = fabs(plan.extreme - centre);
    double radius = fmax(fabs(plan.cut - centre), 1e-6 * reach);
    double degree = floor(chebyshev_degree(s->m.type, reach / radius));
    degree = fmax(1, fmin(degree, ceil((double)plan.depth / LEAST_ROUNDS)));
    for (int round = 0; round < LEAST_ROUNDS || (round < MOST_ROUNDS && round * degree < (double)plan.depth); round++) {
        TRY(chebyshev_filter(&s->bench, &s->m, job->sum.gram, (int64_t)degree, centre, radius, &s->basis, &spare));
        TRY(orthonormalize(&s->bench, NULL, &s->basis, &spare));
        TRY(poll_progress(ctx, 0));
    }
    return PUMICE_OK;
}
