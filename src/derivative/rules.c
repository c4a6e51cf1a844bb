// The rules. With dV = V C and E_ij = w_j - w_i, each finds C from a change seen in the basis of the eigenvectors:
//
//   eig    C = (V⁻¹ dA V) / E
//   eigh   C = (P^H dA P + c Q^H dB Q) / E, where P and Q are V or W, and c is -w_j or w_i, by the type of pencil
//
// A reverse rule is the adjoint of the forward one, step by step from its end.
#include "derivative/job.h"

static void append(derivative_job *job, rule_step step) {
    job->steps[job->step_count++] = step;
    if (step.kind != STORE)
        job->squares = MAX(job->squares, step.to + 1);
}

static bool has(const derivative_job *job, derivative_operand which) { return job->operands[which].data; }

static void load(derivative_job *job, square_name to, derivative_operand from) {
    append(job, (rule_step){LOAD, to, has(job, from) ? (int)from : ZEROS});
}

static void solve_with_vectors(derivative_job *job, square_name to, bool is_adjoint) {
    append(job, (rule_step){SOLVE, to, to - 1, .is_left_adjoint = is_adjoint});
}

// The basis in which a matrix of the pencil is diagonal.
static square_name basis_of(const derivative_job *job, derivative_operand matrix) {
    return job->pencil == (matrix == OF_A ? PUMICE_ABX_LAMBDA_X : PUMICE_BAX_LAMBDA_X) ? W : V;
}

static void change_basis(derivative_job *job, derivative_operand matrix, square_name place) {
    square_name basis = basis_of(job, matrix);
    if (!job->is_reverse)
        load(job, place, matrix);
    if (!has(job, matrix))
        return;
    append(job, (rule_step){MULTIPLY, T, basis, place, !job->is_reverse});
    append(job, (rule_step){MULTIPLY, place, T, basis, false, job->is_reverse});
    if (job->is_reverse)
        append(job, (rule_step){STORE, matrix, place});
}

// Between the matrices and Y and X, in the direction of the rule.
static void pass_matrices(derivative_job *job) {
    if (job->is_hermitian) {
        change_basis(job, OF_A, Y);
        change_basis(job, OF_B, X);
    } else if (!job->is_reverse) {
        load(job, X, OF_A);
        append(job, (rule_step){MULTIPLY, Y, X, V});
        solve_with_vectors(job, Y, false);
    } else if (has(job, OF_A)) {
        append(job, (rule_step){MULTIPLY, X, Y, V, false, true});
        solve_with_vectors(job, X, true);
        append(job, (rule_step){STORE, OF_A, X});
    }
}

// Between the eigenvectors and Y.
static void pass_vectors(derivative_job *job) {
    if (job->is_reverse && has(job, OF_VECTORS)) {
        load(job, X, OF_VECTORS);
        append(job, (rule_step){PROJECT, X});
        append(job, (rule_step){MULTIPLY, Y, V, X, true});
    } else if (job->is_reverse) {
        load(job, Y, OF_VECTORS);
    } else if (has(job, OF_VECTORS)) {
        append(job, (rule_step){MULTIPLY, X, V, Y});
        append(job, (rule_step){PROJECT, X});
        append(job, (rule_step){STORE, OF_VECTORS, X});
    }
}

void write_rule(derivative_job *job) {
    load(job, V, VECTORS);
    if (job->pencil != PUMICE_AX_LAMBDA_BX) {
        append(job, (rule_step){LOAD, W, IDENTITY});
        solve_with_vectors(job, W, true);
    }
    (job->is_reverse ? pass_vectors : pass_matrices)(job);
    append(job, (rule_step){DIVIDE, Y});
    (job->is_reverse ? pass_matrices : pass_vectors)(job);
}
