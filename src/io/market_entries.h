// The lines that follow the header of a Matrix Market file, read by all threads.
#pragma once

#include "io/matrix_market.h"

// Indices start at 0.
typedef struct {
    int64_t row, column;
    double complex value;
} market_entry;

// Takes `count` stored entries, of which the first is the file's entry number `first`.
typedef void entry_sink(void *target, const market_entry *entries, int64_t first, int64_t count);

// Hands every stored entry to the sink: from several threads at once, unless it needs the order of the file.
void read_stored_entries(const market_header *header, input *in, entry_sink *sink, void *target, bool needs_order);

// Entry (j, i) of a matrix that has `value` at (i, j).
static inline double complex mirror_image(market_symmetry symmetry, double complex value) {
    return symmetry == HERMITIAN ? conj(value) : symmetry == SKEW_SYMMETRIC ? -value : value;
}
