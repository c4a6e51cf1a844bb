// A = Q B P^H for a batch of square matrices on the GPU, with B upper bidiagonal.
#pragma once

#include "eigh/divide.h"

BEGIN_C

// B goes to `t` as the tridiagonal matrix of order 2 n that has B's entries beside a zero diagonal, for the vector
// (v_0, u_0, v_1, ...). A complex B is made real by the phases, which belong to the rows of its singular vectors.
typedef struct {
    pumice_matrix a;         // gets the reflectors of Q, with no shift
    pumice_matrix right;     // gets those of P, with a shift of 1
    pumice_matrix phases[2]; // of the right vectors and of the left
    tridiagonal_batch t;
    int *firsts;            // n for each member: where the singular values begin among the eigenvalues
    const int32_t *earlier; // a member that has failed gives zeros
} bidiagonal_job;

// A column must fit in a warp's registers, twice.
INLINE int most_bidiagonal_rows(pumice_type type) { return type == PUMICE_COMPLEX128 ? 256 : 512; }

typedef pumice_status bidiagonaliser(pumice_context *ctx, const bidiagonal_job *job);
extern bidiagonaliser FOR_EACH_TYPE(bidiagonalise);

END_C
