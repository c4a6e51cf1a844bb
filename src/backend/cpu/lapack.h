// The LAPACK routines in use, for the `scalar` of the including file. Matrices are column-major, indices start at 0.
#pragma once

#include "backend/cpu/blas.h"
#include "core/scalar.h"

// Workspace for the blocked paths: block sizes reach 64 with a 65 x 64 factor in gehrd, 128 pairs of columns in trevc3,
// and hseqr documents 11 n as its best. A routine that finds less than it likes uses smaller blocks.
INLINE int lapack_work_length(int n) { return 257 * n + 65 * 64; }

typedef struct {
    const blas_library *library;
    int n, leading;
    int first, last; // rows outside these are already triangular
    scalar *work;    // lapack_work_length(n)
    scalar *tau;     // n
    real *values;    // 2 n
} lapack_problem;

// GEHRD reduces `a` to Hessenberg form; ORGHR turns the reflectors that it leaves into their product.
static inline void lapack_reflectors(const lapack_problem *p, blas_routine routine, scalar *a) {
    FORTRAN(p->library, routine, SCALAR_TYPE, INT(p->n), INT(p->first + 1), INT(p->last + 1), a, INT(p->leading),
            p->tau, p->work, INT(lapack_work_length(p->n)), INT(0));
}

// A real routine takes the eigenvalues as two arrays, and a complex one takes a real work array.
#if IS_COMPLEX
#define IF_REAL(...)
#define IF_COMPLEX(...) __VA_ARGS__,
#else
#define IF_REAL(...) __VA_ARGS__,
#define IF_COMPLEX(...)
#endif

// Takes h to Schur form, updating z if there is one, and tells whether the iteration converged.
static inline bool lapack_schur(const lapack_problem *p, scalar *h, scalar *z) {
    fortran_int info = 0;
    FORTRAN(p->library, HSEQR, SCALAR_TYPE, "S", z ? "V" : "N", INT(p->n), INT(p->first + 1), INT(p->last + 1), h,
            INT(p->leading), p->values, IF_REAL(p->values + p->n) z ? z : h, INT(p->leading), p->work,
            INT(lapack_work_length(p->n)), &info);
    return info == 0;
}

// Overwrites the Schur vectors z with eigenvectors; a real matrix's pair gets a column for each part.
static inline void lapack_eigenvectors(const lapack_problem *p, bool left, scalar *t, scalar *z) {
    const fortran_int *n = INT(p->n), *leading = INT(p->leading);
    FORTRAN(p->library, TREVC3, SCALAR_TYPE, left ? "L" : "R", "B", INT(0), n, t, leading, z, leading, z, leading, n,
            INT(0), p->work, INT(lapack_work_length(p->n)), IF_COMPLEX(p->values, n) INT(0));
}

// c = a b, or a^H b; all are n x n.
static inline void lapack_multiply(const lapack_problem *p, bool adjoint, const scalar *a, const scalar *b, scalar *c) {
    scalar one = constant(1), zero = constant(0);
    const fortran_int *n = INT(p->n), *leading = INT(p->leading);
    FORTRAN(p->library, GEMM, SCALAR_TYPE, adjoint ? "C" : "N", "N", n, n, n, &one, a, leading, b, leading, &zero, c,
            leading);
}
