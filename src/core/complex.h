// Complex arithmetic on a two-field struct: nvcc drops `_Complex` arithmetic from kernels, and lanes need split parts.
#pragma once

#include "core/real.h"

// The GPU moves an aligned pair in one instruction; the host's complex numbers are only aligned like their parts.
#if ON_GPU
#define PAIR_ALIGNED __attribute__((aligned(2 * sizeof(word))))
#else
#define PAIR_ALIGNED
#endif

typedef struct PAIR_ALIGNED {
    real re, im;
} cplx;

// A complex number in a caller's array.
typedef struct PAIR_ALIGNED {
    word re, im;
} word_pair;

TEAM_INLINE cplx complex_of(real re, real im) {
    cplx z = {re, im};
    return z;
}

TEAM_INLINE cplx complex_constant(word x) { return complex_of(real_of(x), real_of(0)); }
TEAM_INLINE cplx complex_add(cplx x, cplx y) { return complex_of(x.re + y.re, x.im + y.im); }
TEAM_INLINE cplx complex_subtract(cplx x, cplx y) { return complex_of(x.re - y.re, x.im - y.im); }
TEAM_INLINE cplx complex_negate(cplx x) { return complex_of(-x.re, -x.im); }
TEAM_INLINE cplx complex_conjugate(cplx x) { return complex_of(x.re, -x.im); }
TEAM_INLINE cplx complex_scale(cplx x, real s) { return complex_of(x.re * s, x.im * s); }
TEAM_INLINE real complex_abs1(cplx x) { return real_abs(x.re) + real_abs(x.im); }
TEAM_INLINE real complex_abs_squared(cplx x) { return x.re * x.re + x.im * x.im; }

TEAM_INLINE cplx complex_choose(flag condition, cplx x, cplx y) {
    return complex_of(choose(condition, x.re, y.re), choose(condition, x.im, y.im));
}

TEAM_INLINE cplx complex_multiply(cplx x, cplx y) {
    return complex_of(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re);
}

// sum + x y, in four fused operations.
TEAM_INLINE cplx complex_add_product(cplx sum, cplx x, cplx y) {
    return complex_of(sum.re + x.re * y.re - x.im * y.im, sum.im + x.re * y.im + x.im * y.re);
}

TEAM_INLINE cplx complex_scale_widely(cplx x, wide_power power) {
    return complex_scale(complex_scale(x, power.first), power.second);
}

// 1/x, where |x|² is a normal number.
TEAM_INLINE cplx complex_reciprocal(cplx x) {
    return complex_scale(complex_conjugate(x), reciprocal(complex_abs_squared(x)));
}

// Without overflow or underflow in the squares.
TEAM_INLINE real complex_modulus(cplx x) {
    real scale = unit_scale(complex_abs1(x));
    return real_sqrt(complex_abs_squared(complex_scale(x, scale))) / scale;
}

// One of the two square roots.
TEAM_INLINE cplx complex_sqrt(cplx x) {
    real larger = real_sqrt((complex_modulus(x) + real_abs(x.re)) / 2);
    real smaller = x.im / choose(larger > 0, 2 * larger, real_of(1));
    return complex_choose(x.re < 0, complex_of(smaller, larger), complex_of(larger, smaller));
}
