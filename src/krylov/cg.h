// Conjugate gradients on a block of right-hand sides, each column with its own recurrence.
#pragma once

#include "operator/operator.h"

// z = an approximation of M^-1 r.
typedef struct {
    pumice_status (*apply)(workbench *bench, const void *state, pumice_matrix r, pumice_matrix z);
    const void *state;
} preconditioner;

// The arrays are on the host, one entry for each column.
typedef struct {
    const combination *m;
    bool gram;
    preconditioner precondition; // optional
    int64_t max_iterations;
    const double *targets; // for the norms of the residuals
    double *residuals;     // gets those of the recurrence
    int64_t iterations;    // gets the number that the slowest column needed
    // If set, these get the Lanczos matrix of column 0, and `recorded` its order.
    double *diagonal, *beside;
    int recorded;
} cg_problem;

// Adds to x the solution for the right-hand sides r, and leaves the residuals in r.
pumice_status conjugate_gradients(workbench *bench, cg_problem *p, pumice_matrix x, pumice_matrix r);
