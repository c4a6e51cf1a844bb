// The GPU kernels at the base of the blocked factorisations. All take a batch.
#pragma once

#include "backend/gemm.h"

BEGIN_C

// What fits in registers: the columns of a leaf of LU, and the order of a block for each of the other kernels.
#define LEAF_WIDTH(type) ((type) == PUMICE_COMPLEX128 ? 16 : 32)
#define SUBSTITUTION_ORDER(type) ((type) == PUMICE_COMPLEX128 ? 64 : 128)
#define DIAGONAL_ORDER 128

// `a` becomes L U without pivoting.
typedef pumice_status diagonal_kernel(pumice_context *ctx, pumice_matrix a);
// Cholesky's factor of `a`, with its rows and columns times 2^exponents if there are any. From a pivot that is not
// positive on, the diagonal is not finite. If `l` is `a` itself, it may be only the leading columns; its upper half is
// left alone. Otherwise that is cleared, as an inverse's is.
typedef pumice_status cholesky_kernel(pumice_context *ctx, pumice_matrix a, pumice_matrix exponents, pumice_matrix l);
typedef pumice_status inverse_kernel(pumice_context *ctx, pumice_matrix l, bool is_unit, pumice_matrix inverse);
// b = t⁻¹ b, in any layouts. Above SUBSTITUTION_ORDER rows, each column of b reads the triangle anew.
typedef pumice_status substitution_kernel(pumice_context *ctx, triangle t, pumice_matrix b, bool is_rough);

// Within a leaf, row i comes from row source[i], and what was there goes to target[i] unless that is negative.
typedef struct {
    int source[32], target[32];
} row_moves;

// The 32-bit words of a candidate pivot row.
#define MAIL_WORDS(type) ((type) == PUMICE_FLOAT32 ? 40 : (type) == PUMICE_COMPLEX128 ? 80 : 72)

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
diagonal_kernel factor_diagonal_block_float32, factor_diagonal_block_complex64;
cholesky_kernel FOR_EACH_TYPE(factor_in_tiles);
inverse_kernel FOR_EACH_TYPE(invert_in_tiles);
substitution_kernel FOR_EACH_TYPE(substitute_in_one_launch);

// Whether one launch of the tiles is the faster for the whole triangle. Above that, cuBLAS's products gain more than
// its launches lose.
bool suits_tiles(const pumice_context *ctx, pumice_matrix a);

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
