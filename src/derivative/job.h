// The derivative of an eigendecomposition is a short program over a few square matrices for each member. A team runs
// all of it for a small matrix. For a large one, the products and solves go to the library.
#pragma once

#include "backend/batch.h"

BEGIN_C

// The operands: the decomposition, then the pumice_variation.
typedef enum { VALUES, VECTORS, OF_A, OF_B, OF_VALUES, OF_VECTORS, DERIVATIVE_OPERANDS } derivative_operand;
// What a load may take in place of an operand.
enum { ZEROS = DERIVATIVE_OPERANDS, IDENTITY };

// V holds the eigenvectors, and W = V^-H.
typedef enum { V, X, Y, T, W } square_name;

typedef enum {
    LOAD,     // to = operand `left`, or its adjoint
    STORE,    // operand `to` = left
    PROJECT,  // takes from the columns of X what would change an eigenvector's length or phase, or the adjoint of that
    DIVIDE,   // Y by the gaps between the eigenvalues; its diagonal is their change. X is the part of B.
    MULTIPLY, // to = left right, each perhaps an adjoint
    SOLVE     // to = V⁻¹ to, or with V's adjoint; `left` comes just before `to`, and is spoilt
} step_kind;

typedef struct {
    uint8_t kind, to, left, right;
    bool is_left_adjoint, is_right_adjoint;
} rule_step;

#define MOST_STEPS 16

typedef struct {
    pumice_matrix operands[DERIVATIVE_OPERANDS];
    rule_step steps[MOST_STEPS];
    int step_count, squares, n;
    bool is_hermitian, is_reverse;
    pumice_pencil pencil;
    double cluster_width;
    // If set, the squares lie here, row-major and member after member, and no step is a product or a solve.
    void *memory;
} derivative_job;

INLINE bool is_result(const derivative_job *job, int which) {
    return which >= OF_A && (which <= OF_B) == job->is_reverse;
}

// Fills in the steps, for the operands that have data.
void write_rule(derivative_job *job);

typedef pumice_status step_runner(pumice_context *ctx, const derivative_job *job);
step_runner FOR_EACH_TYPE(derivative_on_gpu), FOR_EACH_TYPE(derivative_in_one_lane),
    FOR_EACH_TYPE(derivative_in_avx2_lanes), FOR_EACH_TYPE(derivative_in_avx512_lanes);

END_C
