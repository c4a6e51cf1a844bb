// One chunk of a call to eigh or eigvalsh, as the CPU and GPU solvers receive it.
#pragma once

#include <stdbool.h>

#include "backend/batch.h"

BEGIN_C

// What became of a matrix when it was loaded: it was multiplied by 2^exponent, or it failed and became zero.
typedef struct {
    int32_t status, exponent;
} member_state;

// Outputs that are not wanted have no data.
typedef struct {
    pumice_matrix a;    // only its lower triangle is read
    bool is_conjugated; // `a` is the transposed view of an upper triangle
    pumice_matrix values, vectors, counts;
    status_sink statuses;
    const member_state *earlier; // if `a` was derived from the caller's matrices, how they were loaded
    pumice_matrix spare;         // if set, the aligned columns that hold `a`, which the solver may overwrite
    int64_t call_batch;          // solvers plan from this, so that results do not depend on the chunks
    int n, max_sweeps;
    // values.rows eigenvalues are wanted: from index `first` on, or those in (low, high].
    int first;
    bool is_by_value;
    double low, high;
} eigh_job;

int sweeps_for_order(const pumice_context *ctx, pumice_type type, int n);

// A way to solve jobs of one type.
typedef struct {
    bool (*accepts)(const pumice_context *ctx, int n); // on the GPU, whether the device has room for this order
    // Workspace for each member of a chunk, beyond a fixed amount for each CPU thread; NULL if there is none.
    size_t (*bytes_per_member)(const pumice_context *ctx, const eigh_job *job);
    pumice_status (*solve)(pumice_context *ctx, const eigh_job *job);
} eigh_solver;

extern const eigh_solver FOR_EACH_TYPE(eigh_small_on_gpu), FOR_EACH_TYPE(eigh_large_on_gpu),
    FOR_EACH_TYPE(eigh_by_lapack), FOR_EACH_TYPE(eigh_in_one_lane), FOR_EACH_TYPE(eigh_in_avx2_core),
    FOR_EACH_TYPE(eigh_in_avx2_lanes), FOR_EACH_TYPE(eigh_in_avx512_lanes);

END_C
