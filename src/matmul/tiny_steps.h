// What the kernels of tiny.h share, in each type.
#pragma once

#include "core/arena.h"
#include "core/scalar.h"
#include "matmul/tiny.h"

TEAM_INLINE scalar scalar_of(const double parts[2]) { return from_complex(complex_of((real)parts[0], (real)parts[1])); }

// c = alpha sum + beta c, where c is read only if beta is not zero.
TEAM_INLINE void store_sum(scalar alpha, scalar sum, scalar beta, scalar *c) {
    sum = multiply(alpha, sum);
    *c = abs1(beta) == 0 ? sum : add_product(sum, beta, *c);
}
