// Sampling in blocks of probes. A block depends only on its number and on the first block, so neither the device that
// takes it nor the order matters.
#pragma once

#include <pthread.h>

#include "trace/job.h"

// Truncation may take this part of the tolerance.
#define TRUNCATION_SHARE 0.25
// A probe's rules cost this times depth², in the units of product_cost.
#define RULE_COST 100

// The mean and the deviation of the eigenvalues, as one probe weighs them.
typedef struct {
    double alpha, beta;
} first_step;

typedef struct {
    int64_t first, count; // of the probes, or of the columns of the deflated basis
    bool is_basis;
    const double *tolerances; // of each output, for one eigenvalue; in the first block NULL, as it finds its own
    int64_t depth;            // the least to try; then the one reached
    double residual;          // the same for Hutchinson's relative residual
    jacobi_matrix guide;      // SLQ: if it has an order; see guide.h
    double *masses;           // the squared norm of each probe
    first_step *first_steps;  // SLQ: of each probe
    bounded *samples;         // by output, then by probe: z^H f(M) z / z^H z
    measure *measures;        // SLQ: of each probe
    void *rules;              // their memory
} probe_block;

// One device's part of a run.
typedef struct {
    pumice_context *ctx;
    combination m;
    workbench bench;
    pumice_matrix basis; // orthonormal; the probes are projected off it
    weight_bound weights;
    pthread_mutex_t *function_lock;
    probe_block block;
    pumice_status status;
} station;

// The blocks of vectors have a multiple of this many columns, so that they are moved in whole packs.
#define PROBE_MULTIPLE 4

// Points the block's masses, first steps and samples into one array, and gives its length. Its first number is spare.
int64_t lay_out_block(probe_block *b, double *numbers, int64_t width, int64_t outputs);
// The station must be closed even if this fails.
pumice_status open_station(const sum_job *job, pumice_operator *op, int64_t width, scratch *memory, station *s);
void close_station(station *s);
// For the station's block.
pumice_status sample_block(const sum_job *job, pumice_sum_method method, station *s);

// The blocks that follow the first, which has found the depth and the residual to begin with.
typedef struct {
    int64_t width, first_probe, most_samples, depth;
    double residual;
    const double *tolerances;
    jacobi_matrix guide;
} block_series;

void aim_block(const block_series *series, int64_t number, probe_block *b);
// Has the job's delegate fill in these blocks, in `memory`.
pumice_status delegate_blocks(const sum_job *job, pumice_sum_method method, const station *first, block_series series,
                              int64_t number, int count, scratch *memory, probe_block *blocks);

pumice_status sample_by_lanczos(const sum_job *job, station *s);
// The mean of the Lanczos matrices of the station's block, in `memory`, if its probes could have followed that.
pumice_status find_guide(const sum_job *job, const station *s, scratch *memory, jacobi_matrix *guide);
pumice_status sample_by_cg(const sum_job *job, station *s);
// The most by which the first `count` probes' truncation exceeds its share of a tolerance, as a ratio.
pumice_status truncation_excess(const sum_job *job, const station *s, int64_t count, double *excess);

// The eigenvalues to remove from one end of the spectrum, as the first block shows it.
typedef struct {
    int64_t rank, depth;
    double extreme, cut, far_end; // those between the first two are wanted
} deflation;

// `wanted` is the number of probes that the output would still need without it. The rank is 0 unless it pays.
pumice_status plan_deflation(const sum_job *job, const station *s, int64_t output, double tolerance, double wanted,
                             deflation *plan);
// Leaves s->basis in `memory`.
pumice_status find_basis(const sum_job *job, station *s, deflation plan, scratch *memory);
