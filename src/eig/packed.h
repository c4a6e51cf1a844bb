// A Hessenberg matrix in half the space, so that twice as many fit in shared memory.
//
// Row i runs from column i - 3, which leaves room for a bulge. A spare row and column of zeros let the last reflector
// of a sweep be like the others.
#pragma once

#include "core/square.h"

#define PACKED_SUBDIAGONALS 3

typedef struct {
    scalar *data;
    int n;
    offset stride;
} packed;

INLINE size_t packed_size(int n) { return (size_t)(n + 1) * (n + 2 + 2 * PACKED_SUBDIAGONALS) / 2; }

// The distance from (i, j) down to (i + 1, j).
TEAM_INLINE offset packed_row_gap(packed h, int i) { return (h.n + PACKED_SUBDIAGONALS - i) * h.stride; }

TEAM_INLINE scalar *packed_at(packed h, int i, int j) {
    return h.data + (((i * (2 * (h.n + PACKED_SUBDIAGONALS) + 1 - i)) >> 1) + j + PACKED_SUBDIAGONALS) * h.stride;
}

// Entry (i, j), where each matrix has its own indices.
TEAM_INLINE scalar packed_gather(packed h, integer i, integer j) {
    return gather(h.data, ((i * (2 * (h.n + PACKED_SUBDIAGONALS) + 1 - i)) >> 1) + j + PACKED_SUBDIAGONALS, h.stride);
}

TEAM_FUNCTION void pack(team t, square from, packed h) {
    UNROLLED_BY_4
    for (int i = 0; i <= h.n; i++) {
        NOT_UNROLLED
        for (int j = i - PACKED_SUBDIAGONALS + t.rank; j <= h.n; j += t.size)
            *packed_at(h, i, j) = j >= MAX(i - 1, 0) && MAX(i, j) < h.n ? *at(from, i, j) : constant(0);
    }
    team_sync(t);
}

// Writes from the subdiagonal up to `band` diagonals above the main one.
TEAM_FUNCTION void unpack(team t, packed h, int band, square to) {
    for (int i = 0; i < h.n; i++) {
        NOT_UNROLLED
        for (int j = MAX(i - 1, 0) + t.rank; j < MIN(h.n, i + band + 1); j += t.size)
            *at(to, i, j) = *packed_at(h, i, j);
    }
    team_sync(t);
}
