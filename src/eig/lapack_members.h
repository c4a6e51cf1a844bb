// What the solvers that call LAPACK share: its layout of eigenvectors, and the spreading of a batch over threads.
#pragma once

#include "backend/cpu/lapack.h"
#include "backend/cpu/products.h"
#include "eig/stages.h"

// A real matrix's conjugate pair has a column for each part.
static inline void read_column(square packed_vectors, int n, int j, bool has_conjugate, vector y) {
    for (int i = 0; i < n; i++) {
        *element(y, i) = to_complex(*at(packed_vectors, i, j));
        if (has_conjugate)
            element(y, i)->im = real_part(*at(packed_vectors, i, j + 1));
    }
}

static inline void write_column(vector y, int n, int j, bool has_conjugate, square packed_vectors) {
    for (int i = 0; i < n; i++) {
        *at(packed_vectors, i, j) = from_complex(*element(y, i));
        if (has_conjugate)
            *at(packed_vectors, i, j + 1) = from_real(element(y, i)->im);
    }
}

typedef struct {
    const eig_job *job;
    const blas_library *library;
    pumice_context *ctx; // set for a single matrix, which the caller's own thread solves
    pumice_status status;
} lapack_run;

// Between two LAPACK calls. False if the caller has had enough.
static inline bool goes_on(lapack_run *run, double fraction_done) {
    if (run->ctx && run->status == PUMICE_OK)
        run->status = report_progress(run->ctx, fraction_done);
    return run->status == PUMICE_OK;
}

static inline pumice_status solve_members(pumice_context *ctx, const eig_job *job, size_t bytes_per_thread,
                                          item_body *solve_member) {
    lapack_run run = {.job = job, .ctx = job->a.batch == 1 ? ctx : NULL};
    TRY(load_blas(ctx, &run.library));
    TRY(decompose_members(ctx, job->a, job->call_batch, bytes_per_thread, solve_member, &run));
    return run.status;
}

// The threads' workspace takes up to half of a chunk's memory. Claiming as much again as the operands keeps their
// staged copies within the other half.
static inline size_t bytes_per_member(const pumice_context *ctx, const eig_job *job) {
    return (void)ctx, 4 * (size_t)job->n * job->n * sizeof(cplx);
}
