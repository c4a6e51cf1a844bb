// The BLAS and LAPACK of the host, loaded when first needed. A routine is one line of routines.h, and a call is
//
//     fortran_int info = 0;
//     FORTRAN(library, POTRF, type, "L", INT(n), a, INT(leading), &info);
#pragma once

#include "core/context.h"

typedef enum {
#define ROUTINE(enumerator, real_name, complex_name) enumerator,
#include "backend/cpu/routines.h"
#undef ROUTINE
    BLAS_ROUTINES
} blas_routine;

// Every integer is passed in 64 bits, of which a library with 32-bit integers uses the low half. So one that the
// routine writes must start at zero, an integer work array is simply of this type, and only arrays whose entries
// matter need fortran_entry().
typedef int64_t fortran_int;
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low half of an integer must come first");
#define INT(x) (&(fortran_int){x})

typedef struct {
    pumice_function routines[BLAS_ROUTINES][FLOATING_TYPES];
    int integer_bits;
    char description[512];
} blas_library;

// Fails unless the library has every routine, or that one.
pumice_status load_blas(pumice_context *ctx, const blas_library **library);
pumice_status load_routine(pumice_context *ctx, blas_routine routine, pumice_type type, const blas_library **library);

static inline int64_t fortran_entry(const blas_library *library, const fortran_int *array, int64_t k) {
    return library->integer_bits == 64 ? array[k] : (int32_t)(array[k / 2] >> (k % 2 * 32));
}

// The arguments are pointers. The lengths of the option letters are appended.
#define FORTRAN(library, routine, type, ...)                                                                           \
    call_fortran((library)->routines[routine][type], (const void *[]){__VA_ARGS__},                                    \
                 LENGTH(((const void *[]){__VA_ARGS__})))
void call_fortran(pumice_function routine, const void *const *arguments, int count);

// Brackets calls that should use `threads` threads each. The setting belongs to the whole library, so callers that
// want another count wait their turn: results then never depend on what other threads are doing. A bracket within
// another on the same thread changes nothing.
void begin_blas_calls(int threads);
void end_blas_calls(void);

void describe_blas(pumice_context *ctx, pumice_description *description);
pumice_status use_blas_table(const pumice_routine_table *table);
bool has_blas_routine(const char *name);
