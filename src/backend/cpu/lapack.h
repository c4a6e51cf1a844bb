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

typedef void reflector_routine(const int *, const int *, const int *, scalar *, const int *, scalar *, scalar *,
                               const int *, int *);

// GEHRD reduces `a` to Hessenberg form; ORGHR turns the reflectors that it leaves into their product.
static inline void lapack_reflectors(const lapack_problem *p, blas_routine routine, scalar *a) {
    int low = p->first + 1, high = p->last + 1, length = lapack_work_length(p->n), info;
    ((reflector_routine *)p->library->routines[routine][SCALAR_TYPE])(&p->n, &low, &high, a, &p->leading, p->tau,
                                                                      p->work, &length, &info);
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
    typedef void routine(const char *, const char *, const int *, const int *, const int *, scalar *, const int *,
                         real *, IF_REAL(real *) scalar *, const int *, scalar *, const int *, int *, size_t, size_t);
    int low = p->first + 1, high = p->last + 1, length = lapack_work_length(p->n), info;
    ((routine *)p->library->routines[HSEQR][SCALAR_TYPE])("S", z ? "V" : "N", &p->n, &low, &high, h, &p->leading,
                                                          p->values, IF_REAL(p->values + p->n) z ? z : h, &p->leading,
                                                          p->work, &length, &info, 1, 1);
    return info == 0;
}

// Overwrites the Schur vectors z with eigenvectors; a real matrix's pair gets a column for each part.
static inline void lapack_eigenvectors(const lapack_problem *p, bool left, scalar *t, scalar *z) {
    typedef void routine(const char *, const char *, const int *, const int *, scalar *, const int *, scalar *,
                         const int *, scalar *, const int *, const int *, int *, scalar *, const int *,
                         IF_COMPLEX(real *, const int *) int *, size_t, size_t);
    int length = lapack_work_length(p->n), unused = 0, found, info;
    ((routine *)p->library->routines[TREVC3][SCALAR_TYPE])(left ? "L" : "R", "B", &unused, &p->n, t, &p->leading, z,
                                                           &p->leading, z, &p->leading, &p->n, &found, p->work, &length,
                                                           IF_COMPLEX(p->values, &p->n) & info, 1, 1);
}

// c = a b, or a^H b; all are n x n.
static inline void lapack_multiply(const lapack_problem *p, bool adjoint, const scalar *a, const scalar *b, scalar *c) {
    scalar one = constant(1), zero = constant(0);
    ((fortran_gemm *)p->library->routines[GEMM][SCALAR_TYPE])(adjoint ? "C" : "N", "N", &p->n, &p->n, &p->n, &one, a,
                                                              &p->leading, b, &p->leading, &zero, c, &p->leading, 1, 1);
}
