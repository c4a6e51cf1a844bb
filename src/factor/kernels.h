// The GPU kernels at the base of the blocked factorisations. All take a batch.
#pragma once

#include "backend/gemm.h"

BEGIN_C

// As many entries as a thread can keep in registers, twice over.
#define TILE_OF(type) ((type) == PUMICE_COMPLEX128 ? 16 : 32)
#define SUBSTITUTION_TILES 4
#define CHOLESKY_ORDER 128

// The lower half of `a`, of at most CHOLESKY_ORDER rows, becomes its factor. A pivot that is not positive gives NaN.
typedef pumice_status cholesky_kernel(pumice_context *ctx, pumice_matrix a);
// b = t⁻¹ b, for at most SUBSTITUTION_TILES tiles of rows, in any layouts.
typedef pumice_status substitution_kernel(pumice_context *ctx, triangle t, pumice_matrix b);

// Within a leaf, row i comes from row source[i], and what was there goes to target[i] unless that is negative.
typedef struct {
    int source[32], target[32];
} row_moves;

// The 32-bit words of a candidate pivot row.
#define MAIL_WORDS(type) ((type) == PUMICE_FLOAT32 ? 36 : 68)

// Eliminates some columns from `first` on, exchanges the rows in all of `a` and in `order`, and finds the rows of U up
// to the end of the panel. `width` is set to the number of columns taken.
typedef struct {
    pumice_matrix a, order; // a is row-major
    int first, width, panel_end;
    int32_t *exchanges; // optional: a count for each member
    row_moves *moves;   // one for each member
    uint64_t *mailbox;  // two letters for each multiprocessor, at first zero
    uint32_t stamp;     // above any in the mailbox
} lu_leaf;

typedef pumice_status leaf_kernels(pumice_context *ctx, lu_leaf *leaf);

leaf_kernels FOR_EACH_TYPE(factor_leaf);
cholesky_kernel FOR_EACH_TYPE(factor_diagonal_block);
substitution_kernel FOR_EACH_TYPE(substitute_in_block);

// Operands of a product in FP16 or BF16. Each entry becomes one number, or the three that make the leading terms of
// (a_high + a_low)(b_high + b_low); a complex product becomes a real one of twice the width and depth.
typedef struct {
    pumice_matrix a, b;               // float32 or complex64
    pumice_matrix packed_a, packed_b; // their product is `scale` times a b
    float scale;
    int terms;
    bool conjugates_b;
} packing;

pumice_status pack_operands(pumice_context *ctx, const packing *job);

END_C
