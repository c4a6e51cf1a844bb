// One call of a LAPACK driver: its arguments by name, in any of the four types.
#pragma once

#include <stdbool.h>

#include "core/compiler.h"
#include "pumice.h"

// LAPACK's names, but for FOUND, LOW and HIGH, which it calls M, VL and VU. A leading dimension or a length follows its
// array.
// clang-format off
typedef enum {
    END_OF_ARGUMENTS,
    ITYPE, JOBZ, JOBU, JOBVT, JOBVL, JOBVR, RANGE, UPLO,
    M, N, NRHS, LOW, HIGH, IL, IU, ABSTOL,
    A, LDA, B, LDB, U, LDU, VT, LDVT, VL, LDVL, VR, LDVR, Z, LDZ,
    W, WI, S, IPIV, FOUND, IFAIL, INFO,
    WORK, LWORK, RWORK, LRWORK, IWORK, LIWORK,
    ARGUMENT_NAMES
} argument;
// clang-format on

// Of zhegvx.
#define MAX_ARGUMENTS 24

typedef struct {
    pumice_type type;
    const argument *order;    // of a routine that had both the real form's arguments and the complex form's
    void *at[ARGUMENT_NAMES]; // NULL where the routine has no such argument
    bool has_wide_integers;
} lapack_call;

static inline bool is_complex(pumice_type type) { return type != pumice_real_type(type); }
static inline bool is_single(pumice_type type) { return type == PUMICE_FLOAT32 || type == PUMICE_COMPLEX64; }

static inline bool is_passed(pumice_type type, argument name) {
    return is_complex(type) ? name != WI : name != RWORK && name != LRWORK;
}

// In upper case.
static inline char letter(const lapack_call *call, argument name) {
    return call->at[name] ? (char)(*(const char *)call->at[name] & ~('a' - 'A')) : 0;
}

static inline int64_t integer_at(const lapack_call *call, argument name, int64_t k) {
    return call->has_wide_integers ? ((const int64_t *)call->at[name])[k] : ((const int32_t *)call->at[name])[k];
}

static inline int64_t integer(const lapack_call *call, argument name) { return integer_at(call, name, 0); }

static inline void set_integer(const lapack_call *call, argument name, int64_t k, int64_t value) {
    if (call->has_wide_integers)
        ((int64_t *)call->at[name])[k] = value;
    else
        ((int32_t *)call->at[name])[k] = (int32_t)value;
}

// Real number k of an array; a complex entry counts as two.
INLINE double number(const void *array, bool single, int64_t k) {
    return single ? ((const float *)array)[k] : ((const double *)array)[k];
}

INLINE void set_number(void *array, bool single, int64_t k, double value) {
    if (single)
        ((float *)array)[k] = (float)value;
    else
        ((double *)array)[k] = value;
}

static inline pumice_matrix matrix(const lapack_call *call, argument name, int64_t rows, int64_t columns) {
    pumice_matrix view = pumice_column_major(call->at[name], call->type, rows, columns, 1);
    view.column_stride = integer(call, name + 1);
    return view;
}

static inline pumice_matrix real_vector(const lapack_call *call, argument name, int64_t length) {
    return pumice_column_major(call->at[name], pumice_real_type(call->type), length, 1, 1);
}

static inline void *entry(pumice_matrix a, int64_t row, int64_t column) {
    return (char *)a.data + (row * a.row_stride + column * a.column_stride) * (int64_t)pumice_type_size(a.type);
}

static inline pumice_matrix block(pumice_matrix a, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    a.data = entry(a, row, column);
    a.rows = rows;
    a.columns = columns;
    return a;
}

// Whether a work array has the length that LAPACK documents, or the one that a query has left in its first entry.
static inline bool has_room(const lapack_call *call, argument name, int64_t documented) {
    if (!call->at[name + 1])
        return true;
    double asked = name == IWORK ? (double)integer(call, name) : number(call->at[name], is_single(call->type), 0);
    return (double)integer(call, name + 1) >= MIN((double)documented, asked);
}
