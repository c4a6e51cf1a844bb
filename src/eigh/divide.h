// Divide and conquer on the GPU, for a batch of real matrices: the eigenpairs of symmetric tridiagonal ones, or the
// singular triplets of upper bidiagonal ones.
#pragma once

#include "eigh/job.h"

BEGIN_C

// Each member's entries follow those of the one before. They are scaled so that the norm is from 1 to 3 n, or zero.
typedef struct {
    double *diagonal, *beside; // n for each member; the last `beside` is not read
    int n;
    int64_t batch, call_batch;
    member_state *states; // gets PUMICE_NO_CONVERGENCE
    bool is_bidiagonal;
} tridiagonal_batch;

// Each matrix is padded to leaf x 2^levels rows, so that one batched product serves a whole level of the tree.
typedef struct {
    tridiagonal_batch t;
    pumice_type type; // of the vectors: float32 or float64
    int leaf, levels, padded;
    int columns; // vectors wanted of each member, a multiple of 4
    int max_sweeps;
    void *memory;
} division;

division plan_division(const pumice_context *ctx, tridiagonal_batch t, pumice_type type, int columns, int max_sweeps);
// What the caller provides as `memory`, and what the next two acquire for a while.
size_t division_bytes(const division *d);
size_t division_scratch_bytes(const division *d);
// The end of `memory`, which is free once the eigenvectors or the right vectors have been written.
size_t last_level_bytes(const division *d);

// Gives `padded` numbers for each member, of which the first n are its eigenvalues or squared singular values,
// ascending.
pumice_status conquer_values(pumice_context *ctx, const division *d, const double **values);

// Eigenvectors from firsts[member] on, or singular vectors from the largest value down and then zeros.
typedef struct {
    const int *firsts;
    bool is_left;
} wanted_vectors;

// Then writes vectors as the rows of x, which is columns x padded, by columns.
pumice_status conquer_vectors(pumice_context *ctx, const division *d, wanted_vectors wanted, pumice_matrix x);

END_C
