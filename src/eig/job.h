// One chunk of a call to eig, eigvals or schur, as the CPU and GPU solvers receive it.
#pragma once

#include <stdbool.h>

#include "backend/batch.h"

BEGIN_C

// Outputs that are not wanted have no data.
typedef struct {
    pumice_matrix a, b, values, right, left, schur_form, schur_vectors;
    status_sink statuses;
    int64_t call_batch; // solvers plan from this, so that results do not depend on the chunks
    int n, max_sweeps;
    pumice_balance balance;
    pumice_sort sort;
    bool right_is_scratch; // it serves only to check the eigenvalues of matrices that balancing scaled
} eig_job;

INLINE bool wants_vectors(const eig_job *job) {
    return (job->right.data && !job->right_is_scratch) || job->left.data || job->schur_vectors.data;
}

INLINE bool may_scale(const eig_job *job) { return job->balance == PUMICE_BALANCE_AUTO; }

// A view without data, for the eigenvectors of `a`.
static inline pumice_matrix vectors_like(pumice_matrix a) {
    pumice_matrix v = pumice_row_major(NULL, pumice_complex_type(a.type), a.rows, a.rows, a.batch);
    v.location = a.location;
    return v;
}

// A way to solve jobs of one type.
typedef struct {
    // Workspace for each member of a chunk, beyond a fixed amount for each CPU thread.
    size_t (*bytes_per_member)(const pumice_context *ctx, const eig_job *job);
    pumice_status (*solve)(pumice_context *ctx, const eig_job *job);
    bool acquires_scratch; // it counts and gets its own room for vectors that only the check needs
} eig_solver;

extern const eig_solver FOR_EACH_TYPE(eig_on_gpu), FOR_EACH_TYPE(eig_large_on_gpu), FOR_EACH_TYPE(eig_by_lapack),
    FOR_EACH_TYPE(eig_of_pencil), FOR_EACH_TYPE(eig_in_one_lane), FOR_EACH_TYPE(eig_in_avx2_core),
    FOR_EACH_TYPE(eig_in_avx2_lanes), FOR_EACH_TYPE(eig_in_avx512_lanes);

END_C
