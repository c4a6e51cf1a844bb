// Passes over the entries of a batch, on either back end: a copy that converts, scales, permutes and masks as it goes,
// and the size of each row. Operands are on one device, of any floating or narrow type and in any layout.
#pragma once

#include "backend/backend.h"

BEGIN_C

// The real numbers in an entry.
INLINE int parts_of(pumice_type type) { return is_complex_type(type) ? 2 : 1; }

typedef enum {
    WHOLE_MATRIX,
    ONE_HALF,      // and zeros in the other
    UNIT_HALF,     // likewise, with ones on the diagonal
    REAL_HALF,     // likewise, with the real part of the diagonal
    MIRRORED_HALF, // the Hermitian matrix that one half stands for
    IDENTITY_MATRIX
} matrix_part;

// Views of int32, one column each, or none.
typedef struct {
    pumice_matrix order;     // line i is line order[i] of the matrix
    pumice_matrix exponents; // line i of the matrix is multiplied by 2^exponents[i]
    bool divides;            // or divided
} line_map;

// A matrix as a pass sees it. What is not part of it may hold anything.
typedef struct {
    pumice_matrix a;
    matrix_part part;
    blas_half half;
    bool conjugates;
    line_map rows, columns;
    // If set, a member whose status is PUMICE_OK gets `if_not_finite` when it has such an entry.
    int32_t *statuses, if_not_finite;
    bool skips_sums; // a measure of the rows may leave out all but their largest entries
} entry_source;

entry_source transposed_source(entry_source from);

// to = from, or to += from. `to` may be the very entries of the source, if that is neither permuted nor mirrored.
pumice_status map_entries(pumice_context *ctx, const entry_source *from, pumice_matrix to, bool adds);

// A row times 2^exponent has its largest real or imaginary part in [1, 2), as far as a power of two can bring it there.
typedef struct {
    double largest; // before scaling; infinity if an entry is not finite
    float sum;      // of the moduli, after scaling
    float others;   // the sum of the squared moduli over the largest one, less 1; NaN at extreme scales
} row_size;

// Of a floating type and at most 2^30 rows and columns. Both outputs are optional: the exponents are an int32 view of
// one column, and the sizes are gapless.
pumice_status measure_rows(pumice_context *ctx, const entry_source *from, pumice_matrix exponents, row_size *sizes);

typedef struct {
    entry_source from;
    pumice_matrix to; // or the exponents
    row_size *sizes;
    bool adds;
} entry_pass;

pumice_status map_entries_on_gpu(pumice_context *ctx, const entry_pass *pass);
pumice_status measure_rows_on_gpu(pumice_context *ctx, const entry_pass *pass);

END_C
