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
