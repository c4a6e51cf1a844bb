// `real`, `integer` and `flag`: one value for each matrix that a thread works on.
//
// A thread usually has one matrix and these are plain numbers. Built with LANE_BYTES they are SIMD vectors with one
// matrix to a lane. Code serves both if it branches on them only through any_lane(), selects with choose(), and
// combines flags with &, | and unless(). A `word` is a single number in either case.
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "core/compiler.h"

#if REAL_BITS == 32
typedef float word;
typedef int32_t word_bits;
#define MATH(function) function##f
#define EPSILON FLT_EPSILON
#define LARGEST_WORD FLT_MAX
#define FRACTION_BITS 23
#define EXPONENT_BIAS 127
#else
typedef double word;
typedef int64_t word_bits;
#define MATH(function) function
#define EPSILON DBL_EPSILON
#define LARGEST_WORD DBL_MAX
#define FRACTION_BITS 52
#define EXPONENT_BIAS 1023
#endif

#ifdef LANE_BYTES
#include "core/real_lanes.h"
#else
#include "core/real_single.h"
#endif

TEAM_INLINE real real_of(word x) {
    real zero = {0};
    return x - zero;
}

TEAM_INLINE integer integer_of(int x) {
    integer zero = {0};
    return x + zero;
}

TEAM_INLINE flag flag_of(bool x) { return integer_of(x) != 0; }
TEAM_INLINE flag unless(flag x) { return x == 0; }
TEAM_INLINE flag is_finite(real x) { return real_abs(x) <= LARGEST_WORD; }
TEAM_INLINE real real_max(real x, real y) { return choose(x > y, x, y); }
TEAM_INLINE integer integer_max(integer x, integer y) { return choose_integer(x > y, x, y); }
TEAM_INLINE integer integer_min(integer x, integer y) { return choose_integer(x < y, x, y); }

// x with the sign of `like`; both zeros count as positive.
TEAM_INLINE real with_sign(real x, real like) { return choose(like < 0, -x, x); }

// The power of two that brings x >= 0 into [1, 2), for x below half the largest word.
TEAM_INLINE real unit_scale(real x) { return power_of_two(-exponent_of(x)); }

// 2^e as two factors, which reach twice as far as one.
typedef struct {
    real first, second;
} wide_power;

TEAM_INLINE wide_power wide_power_of_two(integer e) {
    wide_power power = {power_of_two(e >> 1), power_of_two(e - (e >> 1))};
    return power;
}
