// pumice_lu_factor factors a scaled matrix, P R A C = L U. With D = P R P^T, the factors of A itself are D⁻¹ L D and
// D⁻¹ U C⁻¹. R and C hold powers of two, so nothing is rounded.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The power of two that does so to entry (i, j) of L or U, from the exponents of D and C.
static inline int64_t unscaling_exponent(bool is_in_l, int64_t d_i, int64_t d_j, int64_t c_j) {
    return (is_in_l ? d_j : -c_j) - d_i;
}
