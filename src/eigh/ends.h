// The two ends of a solver that works on whole arrays: loading a triangle, and storing the eigenvectors.
#pragma once

#include "eigh/job.h"

BEGIN_C

// The lower triangle of `from` goes to `to`, stored by columns, with its largest entry brought near 2^target.
typedef struct {
    pumice_matrix from, to;
    bool is_conjugated;
    bool is_factor; // zeros go above the diagonal; else the matrix is Hermitian
    bool has_even_exponent;
    bool skips_upper; // what lies above the diagonal will not be read
    int target;
    member_state *states;
} triangle_load;

// The columns of x go to `to` under the conventions of store_eigenvector(). Those of a pencil keep their norms, times
// 2^exponents[member]. If there are counts, columns from counts[member] on are NaN.
typedef struct {
    pumice_matrix x, to;
    bool is_conjugated;
    const int *counts, *exponents;
} vector_store;

// Combining makes `of_a` the state of a pencil's standard problem, and sets the vectors' exponents.
typedef struct {
    member_state *of_a, *of_b;
    int32_t *of_factor;
    int *vector_exponents;
    int64_t batch;
    pumice_pencil kind;
    bool b_is_cholesky;
} pencil_states;

typedef struct {
    pumice_status (*load)(pumice_context *ctx, const triangle_load *load);
    pumice_status (*store)(pumice_context *ctx, const vector_store *store);
    pumice_status (*combine)(pumice_context *ctx, const pencil_states *states);
} eigh_ends;

extern const eigh_ends FOR_EACH_TYPE(eigh_ends_on_cpu), FOR_EACH_TYPE(eigh_ends_on_gpu);

END_C
