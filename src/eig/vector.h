// Complex vectors. Each belongs to one thread, or its entries are dealt among `owners`.
#pragma once

#include "core/anchor.h"
#include "core/square.h"
#include "core/subteams.h"

typedef struct {
    cplx *data;
    offset stride;
} vector;

TEAM_INLINE cplx *element(vector x, int i) { return x.data + i * x.stride; }

TEAM_FUNCTION void scale_vector(vector x, int length, real factor) {
    for (int i = 0; i < length; i++)
        *element(x, i) = complex_scale(*element(x, i), factor);
}

TEAM_FUNCTION void conjugate_vector(vector x, int length) {
    for (int i = 0; i < length; i++)
        *element(x, i) = complex_conjugate(*element(x, i));
}

// The power of two that brings the largest entry near 1.
TEAM_FUNCTION real vector_unit_scale(team owners, vector x, int length) {
    real largest = real_of(0);
    for (int i = owners.rank; i < length; i += owners.size)
        largest = real_max(largest, complex_abs1(*element(x, i)));
    return unit_scale(team_max(owners, largest));
}

// Rows multiplied at once, which share each load of x.
#define PRODUCT_ROWS 4

// y = A x for the first `columns` columns of the n x n matrix A.
TEAM_FUNCTION void multiply_vector(square a, int n, int columns, vector x, vector y) {
    UNROLLED_IF_FIXED
    for (int i = 0; i < n; i += PRODUCT_ROWS) {
        const scalar *rows[PRODUCT_ROWS];
        cplx sums[PRODUCT_ROWS];
        UNROLLED
        for (int r = 0; r < PRODUCT_ROWS; r++) {
            rows[r] = at(a, MIN(i + r, n - 1), 0);
            sums[r] = complex_constant(0);
        }
        for (int k = 0; k < columns; k++) {
            cplx factor = *element(x, k);
            UNROLLED
            for (int r = 0; r < PRODUCT_ROWS; r++)
                sums[r] = add_mixed_product(sums[r], rows[r][k * a.column_stride], factor);
        }
        UNROLLED
        for (int r = 0; r < PRODUCT_ROWS; r++)
            if (i + r < n)
                *element(y, i + r) = sums[r];
    }
}

// Unit 2-norm, with the anchor real and positive.
TEAM_FUNCTION void normalise_eigenvector(team owners, vector x, int n) {
    real unit = vector_unit_scale(owners, x, n), sum = real_of(0), largest = real_of(0);
    for (int i = owners.rank; i < n; i += owners.size) {
        real squared = complex_abs_squared(complex_scale(*element(x, i), unit));
        sum += squared;
        largest = real_max(largest, squared);
    }
    real threshold = anchor_threshold(team_max(owners, largest));
    integer own = integer_of(n);
    cplx value = complex_constant(0);
    for (int i = owners.rank; i < n; i += owners.size) {
        cplx entry = complex_scale(*element(x, i), unit);
        flag is_first = (complex_abs_squared(entry) >= threshold) & (own == n);
        own = choose_integer(is_first, integer_of(i), own);
        value = complex_choose(is_first, entry, value);
    }
    integer anchor = -team_max_integer(owners, -own);
    value = complex_choose(own == anchor, value, complex_constant(0));
    value = complex_of(team_sum(owners, value.re), team_sum(owners, value.im));
    real length = real_sqrt(complex_abs_squared(value) * team_sum(owners, sum));
    cplx factor = complex_scale(complex_of(value.re / length, -value.im / length), unit);
    for (int i = owners.rank; i < n; i += owners.size) {
        cplx entry = complex_multiply(*element(x, i), factor);
        *element(x, i) = complex_of(entry.re, choose(anchor == i, real_of(0), entry.im));
    }
}
