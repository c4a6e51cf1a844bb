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
    int64_t vectors;     // made so far
    jacobi_matrix guide; // if it has an order, the device has the scalars of its recurrence
} recurrence;

static inline double *scalars(const recurrence *r, double *base, int64_t vector, int which) {
    return base + (vector * SCALARS + which) * r->current.columns;
}

// Whether the station's blocks could follow a guide, if there were one.
bool suits_guide(const sum_job *job, const station *s);
// Whether a narrow block would also take little time beside a wide one.
bool suits_scouts(const sum_job *job, const station *s);
// For the station's block.
pumice_status start_recurrence(scratch *memory, const sum_job *job, station *s, int64_t most_depth, recurrence *r);
// Leaves the scalars on the host.
pumice_status deepen(recurrence *r, int64_t depth);
