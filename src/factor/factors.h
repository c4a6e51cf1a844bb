// Scaled factors of a chunk of larger matrices, and solves with them.
//
// With R and C diagonal powers of two, P R A C = L U, or R A R = L L^H. The largest entry of each row and column is
// then near 1, so that any magnitude is safe, even for FP16.
#pragma once

#include "backend/batch.h"
#include "backend/entries.h"
#include "backend/scratch.h"

// The columns of pumice_factors.pivots.
enum { ROW_ORDER, ROW_EXPONENTS, COLUMN_EXPONENTS, PIVOT_COLUMNS };

typedef struct {
    pumice_matrix triangles, pivots;
    pumice_precision precision;
    bool is_definite, skips_pivoting;
    pumice_matrix column_order; // if set, the columns of A are taken in this order
    // These are optional, but the first is needed to notice growth.
    row_size *sizes_of_u;
    row_size *sizes_of_a; // of its rows: as the survey sees them, and then scaled
    int32_t *exchanges;   // of rows, in each member
} factors;

static inline pumice_matrix pivot_column(const factors *f, int which) {
    return block_of(f->pivots, 0, which, f->pivots.rows, 1);
}

// The type in which a matrix is factored.
pumice_type factor_type(pumice_type type, pumice_precision precision);
// Whether the factorisation takes the matrix as it is laid out: by rows on the GPU, by columns for LAPACK.
bool is_factor_layout(pumice_matrix a);

// All that `a` needs, but for the column order.
factors take_factors(arena *memory, const pumice_context *ctx, pumice_matrix a, pumice_precision precision,
                     bool is_definite);
size_t factor_bytes(const pumice_context *ctx, pumice_matrix a);

// Clears the statuses, and finds R and the sizes of A's rows. A definite matrix is given by one half.
pumice_status survey(pumice_context *ctx, pumice_matrix a, blas_half half, const factors *f, status_sink statuses);
// Follows the survey. A member may become singular, not positive definite, or in need of repair.
pumice_status compute_factors(pumice_context *ctx, pumice_matrix a, blas_half half, const factors *f,
                              status_sink statuses);

typedef struct {
    pumice_matrix a;
    status_sink statuses;
    bool is_definite;
    blas_half half;
    bool shuffles; // the columns, which breaks up the patterns on which elimination grows
} factor_request;

// Factors in full precision, in workspace that lasts while `use` runs. `exchanges` are those of the shuffle.
typedef pumice_status factor_use(pumice_context *ctx, const factors *f, int exchanges, const void *argument);
pumice_status with_factors(pumice_context *ctx, factor_request request, factor_use *use, const void *argument);

// x = A⁻¹ b, or A⁻ᵀ b, for a b without line maps.
typedef struct {
    entry_source b;
    pumice_matrix x;
    bool is_transposed, conjugates_x, adds;
} inverse_call;

// With statuses in b, a member whose x is not finite has overflowed.
pumice_status apply_inverse(pumice_context *ctx, const factors *f, inverse_call call);
