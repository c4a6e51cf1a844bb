// The phase convention of eigenvectors and singular vectors. A vector's anchor is its first entry that is nearly of the
// largest modulus, so that rounding does not choose between equal entries. The anchor is made real and positive.
#pragma once

#include "core/real.h"

#define ANCHOR_FRACTION (1 - MATH(sqrt)(EPSILON))

// The least squared modulus that an anchor may have, given the vector's largest.
TEAM_INLINE real anchor_threshold(real largest_squared) { return ANCHOR_FRACTION * ANCHOR_FRACTION * largest_squared; }
