// The Lanczos recurrence of each probe of a block; Golub-Kahan's for a Gram matrix.
#pragma once

#include "trace/sampling.h"

// For each vector x of each probe: ‖x‖, ‖x‖², and α ‖x‖.
enum { NORM, SQUARE, DOT, SCALARS };

typedef struct {
    const sum_job *job;
    station *s;
    workbench *bench;
    pumice_matrix current, previous;
    pumice_matrix kept; // every vector of the current's length, if they are reorthogonalised
    double *kept_norms, *on_device, *on_host;
    int64_t vectors; // made so far
    // While the recurrence lags, only the host has the scalars.
    bool may_lag, is_lagging;
    pumice_matrix older, spare;
    double *lag_on_device, *lag_on_host;
} recurrence;

static inline double *scalars(const recurrence *r, double *base, int64_t vector, int which) {
    return base + (vector * SCALARS + which) * r->current.columns;
}

// For the station's block.
pumice_status start_recurrence(scratch *memory, const sum_job *job, station *s, int64_t most_depth, recurrence *r);
// Leaves the scalars on the host.
pumice_status deepen(recurrence *r, int64_t depth);
