// `scalar`: the entry type of a file that is built once for each of the four types (REAL_BITS, IS_COMPLEX).
#pragma once

#include "core/complex.h"

#define SCALAR_TYPE ((pumice_type)(2 * IS_COMPLEX + (REAL_BITS == 64)))

#if IS_COMPLEX

typedef cplx scalar;

TEAM_INLINE scalar from_real(real x) { return complex_of(x, real_of(0)); }
TEAM_INLINE scalar from_complex(cplx x) { return x; }
TEAM_INLINE cplx to_complex(scalar x) { return x; }
TEAM_INLINE scalar add(scalar x, scalar y) { return complex_add(x, y); }
TEAM_INLINE scalar subtract(scalar x, scalar y) { return complex_subtract(x, y); }
TEAM_INLINE scalar negate(scalar x) { return complex_negate(x); }
TEAM_INLINE scalar conjugate(scalar x) { return complex_conjugate(x); }
TEAM_INLINE scalar multiply(scalar x, scalar y) { return complex_multiply(x, y); }
TEAM_INLINE scalar add_product(scalar sum, scalar x, scalar y) { return complex_add_product(sum, x, y); }
TEAM_INLINE cplx add_mixed_product(cplx sum, scalar x, cplx y) { return complex_add_product(sum, x, y); }
TEAM_INLINE scalar scale(scalar x, real s) { return complex_scale(x, s); }
TEAM_INLINE scalar inverse(scalar x) { return complex_reciprocal(x); }
TEAM_INLINE scalar square_root(scalar x) { return complex_sqrt(x); }
TEAM_INLINE scalar choose_scalar(flag condition, scalar x, scalar y) { return complex_choose(condition, x, y); }
TEAM_INLINE real abs1(scalar x) { return complex_abs1(x); }
TEAM_INLINE real abs_squared(scalar x) { return complex_abs_squared(x); }
TEAM_INLINE real largest_part(scalar x) { return real_max(real_abs(x.re), real_abs(x.im)); }
TEAM_INLINE flag is_finite_scalar(scalar x) { return is_finite(x.re) & is_finite(x.im); }

#else

typedef real scalar;

TEAM_INLINE scalar from_real(real x) { return x; }
TEAM_INLINE scalar from_complex(cplx x) { return x.re; }
TEAM_INLINE cplx to_complex(scalar x) { return complex_of(x, real_of(0)); }
TEAM_INLINE scalar add(scalar x, scalar y) { return x + y; }
TEAM_INLINE scalar subtract(scalar x, scalar y) { return x - y; }
TEAM_INLINE scalar negate(scalar x) { return -x; }
TEAM_INLINE scalar conjugate(scalar x) { return x; }
TEAM_INLINE scalar multiply(scalar x, scalar y) { return x * y; }
TEAM_INLINE scalar add_product(scalar sum, scalar x, scalar y) { return sum + x * y; }
TEAM_INLINE cplx add_mixed_product(cplx sum, scalar x, cplx y) {
    return complex_of(sum.re + x * y.re, sum.im + x * y.im);
}
TEAM_INLINE scalar scale(scalar x, real s) { return x * s; }
TEAM_INLINE scalar inverse(scalar x) { return reciprocal(x); }
TEAM_INLINE scalar square_root(scalar x) { return real_sqrt(real_abs(x)); } // of |x|: callers look at the sign
TEAM_INLINE scalar choose_scalar(flag condition, scalar x, scalar y) { return choose(condition, x, y); }
TEAM_INLINE real abs1(scalar x) { return real_abs(x); }
TEAM_INLINE real abs_squared(scalar x) { return x * x; }
TEAM_INLINE real largest_part(scalar x) { return real_abs(x); }
TEAM_INLINE flag is_finite_scalar(scalar x) { return is_finite(x); }

#endif

TEAM_INLINE scalar constant(word x) { return from_real(real_of(x)); }
TEAM_INLINE real real_part(scalar x) { return to_complex(x).re; }
TEAM_INLINE flag is_nonzero(scalar x) { return abs1(x) > 0; }
TEAM_INLINE scalar zero_unless(flag condition, scalar x) { return choose_scalar(condition, x, constant(0)); }
TEAM_INLINE scalar subtract_product(scalar sum, scalar x, scalar y) { return add_product(sum, negate(x), y); }
TEAM_INLINE scalar conjugate_if(bool condition, scalar x) { return condition ? conjugate(x) : x; }
TEAM_INLINE scalar scale_widely(scalar x, wide_power power) { return scale(scale(x, power.first), power.second); }
