// The range in which the decompositions work.
//
// A matrix is first scaled, exactly, so that its largest entry is near 2^WORKING_EXPONENT. Sums of squares and
// products of two entries then cannot overflow, and they underflow only for entries below NEGLIGIBLE, which is far
// below rounding error. No inner loop needs to rescale, and results do not depend on the scale of the input.
#pragma once

#include "core/real.h"

#if REAL_BITS == 32
#define WORKING_EXPONENT 38
#define NEGLIGIBLE 0x1p-52f
#else
#define WORKING_EXPONENT 458
#define NEGLIGIBLE 0x1p-480
#endif

#define NEGLIGIBLE_SQUARED (NEGLIGIBLE * NEGLIGIBLE)

// The exponent of the factor that takes `largest` to the working range.
TEAM_INLINE integer working_exponent(real largest) { return WORKING_EXPONENT - exponent_of(largest); }
