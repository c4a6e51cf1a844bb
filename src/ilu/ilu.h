// Incomplete factors: how a device makes them, and how it solves with them.
#pragma once

#include "operator/kernels.h"

BEGIN_C

typedef struct {
    sparse_rows a;
    double scale;   // the matrix is this times a
    int64_t budget; // for L and U together, with the diagonal once; for Cholesky, that of L
    int steps;
    bool is_cholesky;
    double shift;
    const int32_t *order;         // if set, row i of `a` is the caller's row order[i], and L's rows go back there
    pumice_factor *lower, *upper; // they get memory from pumice_allocate, unless a row failed
} ilu_job;

// One Jacobi sweep towards x = T^-1 b, from `from` or from zero. If `from` is x, it is substitution, and exact.
// T is scale times the rows.
typedef struct {
    sparse_rows t;
    double scale;
    bool is_upper;
    int32_t *order; // if set, row i of the triangle, and of b, is stored as row order[i]
    pumice_matrix b, from, x;
} triangular_job;

// `failed_row` gets the first row with a fault, or -1.
typedef struct {
    pumice_status (*find_empty_row)(pumice_context *ctx, sparse_rows a, int32_t *failed_row);
    pumice_status (*factor)(pumice_context *ctx, const ilu_job *job, int32_t *failed_row);
    // It fills in the order, if there is room for one.
    pumice_status (*check_triangle)(pumice_context *ctx, const triangular_job *job, int32_t *failed_row);
    pumice_status (*solve_triangle)(pumice_context *ctx, const triangular_job *job);
} ilu_kernels;

extern const ilu_kernels FOR_EACH_TYPE(ilu_on_cpu), FOR_EACH_TYPE(ilu_on_gpu);

const ilu_kernels *ilu_kernels_for(const pumice_context *ctx, pumice_type type);

// Replaces the job's matrix by one in `memory` whose rows are ordered for the largest product on the diagonal. The
// order stays unset if it is the given one, or if every order leaves a zero there.
pumice_status permute_rows(scratch *memory, pumice_type type, ilu_job *job);

END_C
