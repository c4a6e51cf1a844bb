// Restarted GMRES with right preconditioning, for many right-hand sides at once, on either back end.
//
// Each column of each member is a system of its own, with its own basis. They advance together, so that the operator is
// applied to whole blocks; one that has converged gets zero vectors from then on.
#pragma once

#include "backend/backend.h"

BEGIN_C

// y = the operator times x, for gapless column-major blocks of b's shape on its device. It only has to queue the work.
typedef pumice_status block_operator(pumice_context *ctx, void *user, pumice_matrix x, pumice_matrix y);

typedef struct {
    block_operator *apply, *precondition; // the second may be NULL
    void *user;
    double rtol, atol; // a system has converged when ‖b - A x‖ <= max(rtol ‖b‖, atol)
    int restart;
    int64_t max_iterations;
    int look_every;   // the host waits to see whether all have converged after this many iterations; 0 means 1
    bool has_guess;   // in x
    bool is_flexible; // the preconditioner need not be exactly linear; this doubles the workspace
    bool skips_check; // the iteration's own estimate of the residual may end it, without a last product
    // Where the rows are spread over processes: adds up their inner products. b must then be scaled near one already.
    pumice_status (*add_up)(void *user, pumice_matrix products);
} gmres_problem;

typedef struct {
    int64_t iterations;
    double residual; // over ‖b‖; NaN if anything was not finite
    bool has_converged;
} gmres_outcome;

// b and x may have any layout, and b any scale; the preconditioned operator's norm must have a square that is in range.
// The outcomes are in host memory, one for each column of each member. The context's progress callback can cancel.
pumice_status gmres(pumice_context *ctx, const gmres_problem *problem, pumice_matrix b, pumice_matrix x,
                    gmres_outcome *outcomes);

// ---- The scalar work of each system, which stays on the device ----

typedef struct {
    double b_norm, tolerance, estimate;
    int64_t iterations;
    int32_t length; // of this cycle's basis
    int32_t is_active;
} gmres_state;

typedef enum { MEASURE_RIGHT_SIDE, START_CYCLE, EXTEND_BASIS, SOLVE_PROJECTED } gmres_step;

typedef struct {
    gmres_step step;
    int column, restart;
    double rtol, atol;
    pumice_matrix first, second; // columns of inner products, which become coefficients; a member to a system
    pumice_matrix exponents;     // by which b was scaled
    gmres_state *states;
    void *projected; // complex128: the triangle, the rotations and the right side of each system
} gmres_job;

INLINE size_t projected_entries(int restart) { return (size_t)(restart + 1) * (restart + 3); }

pumice_status gmres_step_on_gpu(pumice_context *ctx, const gmres_job *job);

END_C
