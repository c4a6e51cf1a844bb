// From the probes' samples to estimates with intervals, and to the number of samples that is still wanted.
#pragma once

#include "trace/sampling.h"

// An interval from fewer probes is too uncertain to stop on.
#define LEAST_SAMPLES 16
#define CONTROLS 2

// Sums over the probes of one output, each weighted by its mass m; d is its deviation from `centre`, over `scale`.
typedef struct {
    double centre, scale;
    double md, m2d, m2d2, truncation, rounding;
    double dc[CONTROLS]; // unweighted, with the controls
    bounded deflated;
} tally;

// The first two moments of a probe's measure about the mean eigenvalue, less their true values.
typedef struct {
    bool is_used;
    double mean, variance; // of the eigenvalues
    double noise[CONTROLS], sums[CONTROLS], products[CONTROLS][CONTROLS];
} controls;

typedef struct {
    const sum_job *job;
    pumice_sum_method method;
    int64_t samples, depth, rank;
    double mass, squared_mass;
    tally *tallies;
    controls c;
    double *sums, *tolerances;
    double *sampling, *others; // the errors of each output
    int64_t worst;             // the output that needs the most samples,
    double wanted;             // and how many more
} statistics;

pumice_status open_statistics(scratch *memory, const sum_job *job, pumice_sum_method method, statistics *s);
// Forgets the samples, for probes that are kept off a basis of that rank.
void start_afresh(statistics *s, int64_t rank);
void add_block(statistics *s, const probe_block *b);
// Records the estimates so far, and finds how many more samples they need.
void review_samples(statistics *s);
