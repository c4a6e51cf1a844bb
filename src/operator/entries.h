// Reading stored entries and coefficients, on either device.
#pragma once

#include "core/narrow.h"
#include "core/scalar.h"
#include "operator/kernels.h"

#define PARTS (1 + IS_COMPLEX)
#define WORD_TYPE (REAL_BITS == 32 ? PUMICE_FLOAT32 : PUMICE_FLOAT64)

TEAM_INLINE word load_part(pumice_type format, const void *parts, int64_t index) {
    return format == PUMICE_FLOAT32 ? ((const float *)parts)[index] : load_narrow(format, parts, index);
}

// For any format but the scalar's own.
TEAM_INLINE scalar widened_value(const sparse_rows *a, int64_t entry) {
    word re = load_part(a->format, a->values, PARTS * entry);
    return from_complex(complex_of(re, IS_COMPLEX ? load_part(a->format, a->values, PARTS * entry + 1) : 0));
}

TEAM_INLINE scalar value_at(const sparse_rows *a, int64_t entry) {
    return a->format == WORD_TYPE ? ((const scalar *)a->values)[entry] : widened_value(a, entry);
}

// The first place in [first, end) whose index is at least `index`.
TEAM_INLINE int64_t lower_bound(const int32_t *indices, int64_t first, int64_t end, int64_t index) {
    while (first < end) {
        int64_t middle = first + (end - first) / 2;
        if (indices[middle] < index)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

TEAM_INLINE double real_dot(scalar x, scalar y) {
    cplx u = to_complex(x), v = to_complex(y);
    return IS_COMPLEX ? (double)u.re * v.re + (double)u.im * v.im : (double)u.re * v.re;
}

TEAM_INLINE double entry_or_one(const double *array, int64_t column) { return array ? array[column] : 1; }

TEAM_INLINE real quotient(factor f, double over, double under) {
    real value = (real)(f.under ? f.times * over / under : f.times * over);
    return is_finite(value) ? value : 0;
}

TEAM_INLINE real factor_at(factor f, int64_t column) {
    return quotient(f, entry_or_one(f.over, column), entry_or_one(f.under, column));
}

typedef struct {
    real gain, of_other, keep;
} coefficients;

// The loads all come first, so that a GPU waits for memory only once.
TEAM_INLINE coefficients coefficients_at(const sweep_job *job, int64_t column) {
    const factor f[] = {job->s.gain, job->s.of_other, job->s.keep};
    double over[LENGTH(f)], under[LENGTH(f)];
    real values[LENGTH(f)];
    UNROLLED
    for (int k = 0; k < LENGTH(f); k++)
        over[k] = entry_or_one(f[k].over, column), under[k] = entry_or_one(f[k].under, column);
    UNROLLED
    for (int k = 0; k < LENGTH(f); k++)
        values[k] = quotient(f[k], over[k], under[k]);
    coefficients c = {values[0], values[1] + values[0] * (real)job->shift, values[2]};
    return c;
}

INLINE bool reads_other(const sweep_job *job) {
    return job->s.of_other.times != 0 || job->shift != 0 || job->s.dot == DOT_WITH_OTHER || job->s.dot == BOTH_DOTS;
}

TEAM_INLINE scalar combine(coefficients c, scalar product, scalar other, scalar old) {
    return add(add(scale(product, c.gain), scale(old, c.keep)), scale(other, c.of_other));
}
