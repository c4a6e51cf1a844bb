// For code that is built once and serves every type: `scalar` is complex128, and entries are converted on the way in
// and out. With a constant `type` the conversion is one instruction.
#pragma once

#define REAL_BITS 64
#define IS_COMPLEX 1

#include "core/narrow.h"
#include "core/team.h"
#include "core/view.h"

TEAM_INLINE cplx load_wide(pumice_type type, const void *data, int64_t k) {
    switch (type) {
    case PUMICE_FLOAT32:
        return complex_of(((const float *)data)[k], 0);
    case PUMICE_FLOAT64:
        return complex_of(((const double *)data)[k], 0);
    case PUMICE_COMPLEX64:
        return complex_of(((const float *)data)[2 * k], ((const float *)data)[2 * k + 1]);
    case PUMICE_COMPLEX128:
        return ((const cplx *)data)[k];
    default:
        return complex_of(load_narrow(type, data, k), 0);
    }
}

TEAM_INLINE void store_wide(pumice_type type, void *data, int64_t k, cplx x) {
    if (type == PUMICE_FLOAT32) {
        ((float *)data)[k] = (float)x.re;
    } else if (type == PUMICE_FLOAT64) {
        ((double *)data)[k] = x.re;
    } else if (type == PUMICE_COMPLEX64) {
        ((float *)data)[2 * k] = (float)x.re;
        ((float *)data)[2 * k + 1] = (float)x.im;
    } else if (type == PUMICE_COMPLEX128) {
        ((cplx *)data)[k] = x;
    } else {
        store_narrow(type, data, k, x.re);
    }
}

TEAM_INLINE cplx wide_entry(const pumice_matrix *a, int64_t member, int64_t i, int64_t j) {
    return load_wide(a->type, a->data, entry_index(a, member, i, j));
}

TEAM_INLINE void set_wide_entry(const pumice_matrix *a, int64_t member, int64_t i, int64_t j, cplx x) {
    store_wide(a->type, a->data, entry_index(a, member, i, j), x);
}

// Entry i of an int32 view of one column.
TEAM_INLINE int32_t *index_at(const pumice_matrix *a, int64_t member, int64_t i) {
    return (int32_t *)a->data + entry_index(a, member, i, 0);
}

// x 2^exponent, for any exponent.
TEAM_INLINE cplx times_power(cplx x, int exponent) {
    return complex_scale_widely(x, wide_power_of_two(MAX(MIN(exponent, 2 * EXPONENT_BIAS), 2 - 2 * EXPONENT_BIAS)));
}

// |x|, free of overflow and underflow.
TEAM_INLINE double modulus(cplx x) {
    double larger = largest_part(x), ratio = MIN(fabs(x.re), fabs(x.im)) / larger;
    return x.im == 0 ? fabs(x.re) : larger * sqrt(1 + ratio * ratio);
}

// The exponent that brings x >= 0 into [1, 2); zero for zero, infinity and NaN.
TEAM_INLINE int unit_exponent(double x) {
    return !(x > 0 && x <= DBL_MAX) ? 0 : x < DBL_MIN ? 64 - exponent_of(x * 0x1p64) : -exponent_of(x);
}
