// The primitives of real.h for a CPU thread that has one matrix in each lane of an AVX2 or AVX-512 register.
#pragma once

#include <immintrin.h>

#define LANES (LANE_BYTES * 8 / REAL_BITS)
#define LANE(x, lane) ((x)[lane])

typedef word real __attribute__((vector_size(LANE_BYTES)));
typedef word_bits integer __attribute__((vector_size(LANE_BYTES)));
typedef integer flag; // all ones or all zeros

#if LANE_BYTES == 64
#define VECTOR_SQRT(suffix) _mm512_sqrt_##suffix
INLINE bool any_lane(flag x) { return _mm512_test_epi32_mask((__m512i)x, (__m512i)x) != 0; }
#else
#define VECTOR_SQRT(suffix) _mm256_sqrt_##suffix
INLINE bool any_lane(flag x) { return !_mm256_testz_si256((__m256i)x, (__m256i)x); }
#endif

#if REAL_BITS == 32
INLINE real real_sqrt(real x) { return VECTOR_SQRT(ps)(x); }
#else
INLINE real real_sqrt(real x) { return VECTOR_SQRT(pd)(x); }
#endif

INLINE integer choose_integer(flag condition, integer x, integer y) { return (condition & x) | (~condition & y); }
INLINE real choose(flag condition, real x, real y) { return (real)choose_integer(condition, (integer)x, (integer)y); }
INLINE real real_abs(real x) { return (real)((integer)x & (word_bits)(UINT64_MAX >> (65 - REAL_BITS))); }
INLINE real to_real(integer x) { return __builtin_convertvector(x, real); }
INLINE integer exponent_of(real x) { return ((integer)x >> FRACTION_BITS) - EXPONENT_BIAS; }
INLINE real power_of_two(integer e) { return (real)((e + EXPONENT_BIAS) << FRACTION_BITS); }
INLINE real reciprocal(real x) { return 1 / x; }
INLINE real reciprocal_sqrt(real x) { return 1 / real_sqrt(x); }
