// The copies that LAPACK works on: by columns, and scaled near 1.
#pragma once

#include "backend/cpu/copy.h"
#include "backend/for_each.h"
#include "svd/small.h"

// An odd multiple of half a cache line keeps a row out of a single cache set.
static pumice_matrix take_matrix(arena *memory, int64_t rows, int64_t columns) {
    pumice_matrix a = pumice_column_major(NULL, SCALAR_TYPE, (int64_t)round_up(rows, 16) + 8, columns, 1);
    a.data = arena_take(memory, total_bytes(a), 1, 0);
    a.rows = rows;
    return a;
}

// float32 rounds the answer to a query for workspace.
static int64_t answered_length(real answer) { return (int64_t)(1.001 * answer) + 1; }

INLINE word_bits bits_of_modulus(word x) {
    union {
        word value;
        word_bits bits;
    } modulus = {real_abs(x)};
    return modulus.bits;
}

// Brings the largest entry near 1. Moduli are ordered like their bits, with NaN last.
FOR_EACH_VECTOR_UNIT static outcome scale_to_unit(pumice_matrix a) {
    word_bits largest = 0;
    int64_t words = a.rows * (1 + IS_COMPLEX);
    for (int64_t j = 0; j < a.columns; j++) {
        const word *column = (const word *)((scalar *)a.data + j * a.column_stride);
#pragma omp simd reduction(max : largest)
        for (int64_t i = 0; i < words; i++)
            largest = MAX(largest, bits_of_modulus(column[i]));
    }
    int exponent = (int)(largest >> FRACTION_BITS) - EXPONENT_BIAS;
    wide_power factor = wide_power_of_two(-exponent);
    for (int64_t j = 0; j < a.columns; j++) {
        word *column = (word *)((scalar *)a.data + j * a.column_stride);
#pragma omp simd
        for (int64_t i = 0; i < words; i++)
            column[i] = column[i] * factor.first * factor.second;
    }
    return (outcome){exponent > EXPONENT_BIAS ? PUMICE_NOT_FINITE : PUMICE_OK, -exponent};
}
