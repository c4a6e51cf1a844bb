// The BLAS and LAPACK of the host, loaded when first needed.
#pragma once

#include "core/context.h"

typedef enum { GEMM, GEHRD, ORGHR, HSEQR, TREVC3, BLAS_ROUTINES } blas_routine;

// Callers cast a routine to its Fortran signature, with 32-bit integers and trailing string lengths.
typedef void (*fortran_routine)(void);

typedef void fortran_gemm(const char *, const char *, const int *, const int *, const int *, const void *, const void *,
                          const int *, const void *, const int *, const void *, void *, const int *, size_t, size_t);

typedef struct {
    fortran_routine routines[BLAS_ROUTINES][FLOATING_TYPES];
    char description[512];
} blas_library;

pumice_status load_blas(pumice_context *ctx, const blas_library **library);

// Brackets calls that should use `threads` threads each. The setting belongs to the whole library, so callers that
// want another count wait their turn: results then never depend on what other threads are doing.
void begin_blas_calls(int threads);
void end_blas_calls(void);
