// The primitives of real.h for a thread that has one matrix.
#pragma once

#define LANES 1
#define LANE(x, lane) (x)

typedef word real;
typedef int integer;
typedef bool flag;

TEAM_INLINE bool any_lane(flag x) { return x; }
TEAM_INLINE real choose(flag condition, real x, real y) { return condition ? x : y; }
TEAM_INLINE integer choose_integer(flag condition, integer x, integer y) { return condition ? x : y; }
TEAM_INLINE real real_abs(real x) { return MATH(fabs)(x); }
TEAM_INLINE real real_sqrt(real x) { return MATH(sqrt)(x); }
TEAM_INLINE real to_real(integer x) { return (real)x; }

// floor(log2 x) for a normal x > 0, and -EXPONENT_BIAS for anything smaller.
TEAM_INLINE integer exponent_of(real x) {
    word_bits bits;
    memcpy(&bits, &x, sizeof bits);
    return (integer)(bits >> FRACTION_BITS) - EXPONENT_BIAS;
}

TEAM_INLINE real power_of_two(integer e) {
    word_bits bits = (word_bits)((uint64_t)(e + EXPONENT_BIAS) << FRACTION_BITS);
    real x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

// 1/x and 1/sqrt(x) where argument and result are normal numbers. The GPU refines its hardware estimate by one
// third-order step, without the branches that its library spends on the other cases.
#ifdef __CUDA_ARCH__
TEAM_INLINE real reciprocal(real x) {
    real r;
#if REAL_BITS == 32
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x));
#else
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(r) : "d"(x));
#endif
    real error = 1 - x * r;
    return r + r * (error + error * error);
}

TEAM_INLINE real reciprocal_sqrt(real x) {
    real r;
#if REAL_BITS == 32
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(r) : "f"(x));
#else
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(r) : "d"(x));
#endif
    real error = 1 - (x * r) * r;
    return r + (r * error) * ((word)0.5 + (word)0.375 * error);
}
#elif !ON_GPU || defined(__CUDACC__)
TEAM_INLINE real reciprocal(real x) { return 1 / x; }
TEAM_INLINE real reciprocal_sqrt(real x) { return 1 / real_sqrt(x); }
#else
// The emulated GPU takes a subnormal argument for zero, as the hardware does.
TEAM_INLINE real flushed(real x) { return exponent_of(real_abs(x)) == -EXPONENT_BIAS ? 0 * x : x; }
TEAM_INLINE real reciprocal(real x) { return 1 / flushed(x); }
TEAM_INLINE real reciprocal_sqrt(real x) { return 1 / real_sqrt(flushed(x)); }
#endif
