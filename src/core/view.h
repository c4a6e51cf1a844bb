// Questions about a pumice_matrix, and the checks that every routine makes of its operands.
#pragma once

#include <float.h>
#include <stdbool.h>

#include "core/compiler.h"
#include "pumice.h"

BEGIN_C

#define FLOATING_TYPES 4

INLINE bool is_complex_type(pumice_type type) { return type == PUMICE_COMPLEX64 || type == PUMICE_COMPLEX128; }
INLINE bool is_single(pumice_type type) { return type == PUMICE_FLOAT32 || type == PUMICE_COMPLEX64; }
INLINE double epsilon_of(pumice_type type) { return is_single(type) ? FLT_EPSILON : DBL_EPSILON; }
INLINE bool is_none(pumice_matrix a) { return !a.data && a.rows == 0 && a.columns == 0 && a.batch == 0; }
INLINE bool is_empty(pumice_matrix a) { return a.rows == 0 || a.columns == 0 || a.batch == 0; }

INLINE int64_t entry_index(const pumice_matrix *a, int64_t member, int64_t i, int64_t j) {
    return member * a->batch_stride + i * a->row_stride + j * a->column_stride;
}

pumice_matrix transpose(pumice_matrix a);
// The rows x columns entries of each member from (row, column) on.
pumice_matrix block_of(pumice_matrix a, int64_t row, int64_t column, int64_t rows, int64_t columns);
// SIZE_MAX if the product overflows.
size_t member_bytes(pumice_matrix a);
size_t total_bytes(pumice_matrix a);

bool same_layout(pumice_matrix a, pumice_matrix b);
// A gapless view of a's shape without data: column-major if a's columns are the shorter step, else row-major.
pumice_matrix gapless_like(pumice_matrix a, pumice_device location);
// Whether the address ranges meet.
bool may_overlap(pumice_matrix a, pumice_matrix b);

pumice_status check_view(pumice_context *ctx, const char *name, pumice_matrix a, bool is_written);
pumice_status check_floating(pumice_context *ctx, const char *name, pumice_matrix a);
pumice_status check_shape(pumice_context *ctx, const char *name, pumice_matrix a, pumice_type type, int64_t rows,
                          int64_t columns, int64_t batch);

END_C
