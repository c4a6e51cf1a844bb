// Products too small for a library call to pay.
#pragma once

#include <stdlib.h>

#include "backend/gemm.h"

BEGIN_C

// Operands of one floating type, in any layout.
typedef struct {
    pumice_matrix a, b, c;
    product_options options;
} tiny_products;

typedef pumice_status tiny_kernel(pumice_context *ctx, const tiny_products *job);
tiny_kernel FOR_EACH_TYPE(multiply_tiny), FOR_EACH_TYPE(multiply_tiny_on_cpu), FOR_EACH_TYPE(multiply_small_on_cpu);

// The CPU's tiny kernel takes from one to so many columns of a.
#define CPU_TINY_DEPTH 7

// On the GPU, threads share an entry until each has this many terms, as far as a warp still reads whole sectors.
#define TERMS_PER_THREAD 8

INLINE int sharers_of_entry(const tiny_products *p) {
    bool reads_along_terms = p->c.columns == 1 && llabs(p->a.column_stride) <= llabs(p->a.row_stride);
    int sharers = 1;
    while (sharers < (reads_along_terms ? 32 : 4) && sharers * TERMS_PER_THREAD < p->a.columns)
        sharers *= 2;
    return sharers;
}

// The small kernel needs AVX2, and may have to copy a member of b to its stack.
#define PACKED_BYTES 32768

INLINE bool must_pack(const tiny_products *p) {
    return p->options.conjugates_a != p->options.conjugates_b ||
           (p->b.columns > 1 ? p->b.column_stride : p->b.row_stride) != 1;
}

END_C
