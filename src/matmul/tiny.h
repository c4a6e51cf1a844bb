// Products too small for a library call to pay.
#pragma once

#include "backend/gemm.h"

BEGIN_C

// Operands of one floating type, in any layout.
typedef struct {
    pumice_matrix a, b, c;
    product_options options;
} tiny_products;

typedef pumice_status tiny_kernel(pumice_context *ctx, const tiny_products *job);
tiny_kernel FOR_EACH_TYPE(multiply_tiny), FOR_EACH_TYPE(multiply_tiny_on_cpu);

// The CPU takes from one to so many columns of a.
#define CPU_TINY_DEPTH 7

END_C
