// Division by a pivot of any size, subnormal included, at the price of a few products.
#pragma once

#include "core/arena.h"
#include "core/scalar.h"

// The pivot times `power` is near 1. A zero pivot gives zero quotients.
typedef struct {
    scalar pivot, inverse;
    real power;
} divisor;

// The power of two nearest to 1/x that is a normal number.
TEAM_INLINE real balancing_power(real x) {
    return power_of_two(integer_max(-exponent_of(real_abs(x)), integer_of(1 - EXPONENT_BIAS)));
}

TEAM_INLINE divisor divisor_of(scalar pivot) {
    real power = balancing_power(largest_part(pivot));
    scalar scaled = scale(pivot, power);
    divisor d = {scaled, zero_unless(unless(abs1(pivot) == 0), inverse(scaled)), power};
    return d;
}

TEAM_INLINE scalar divide_quickly(scalar x, divisor d) { return multiply(scale(x, d.power), d.inverse); }

// With a correction, so that equal numbers give exactly 1 and equal rows cancel.
TEAM_INLINE scalar divide(scalar x, divisor d) {
    scalar scaled = scale(x, d.power), quotient = multiply(scaled, d.inverse);
    return add_product(quotient, subtract_product(scaled, quotient, d.pivot), d.inverse);
}

// A pivot of Cholesky's below this many units of roundoff of its diagonal entry is rounding error.
#define LEAST_DEFINITE_PIVOT 4
// With rows scaled to about 1, entries of U up to this many times n do no harm.
#define HARMLESS_GROWTH 4
