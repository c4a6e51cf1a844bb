// A Hessenberg matrix in half the space, so that twice as many fit in shared memory.
//
// Row i runs from column i - 3, which leaves room for a bulge. A spare row and column of zeros let the last reflector
// of a sweep be like the others.
#pragma once

#include "core/square.h"

#define PACKED_SUBDIAGONALS 3
// Up to this order it fits in the registers of a GPU thread.
#define MAX_REGISTER_ORDER (IS_COMPLEX ? 4 : 8)

typedef struct {
    scalar *data;
    int n;
    offset stride;
} packed;

#define PACKED_SIZE(n) ((size_t)((n) + 1) * ((n) + 2 + 2 * PACKED_SUBDIAGONALS) / 2)

// The distance from (i, j) down to (i + 1, j).
TEAM_INLINE offset packed_row_gap(packed h, int i) { return (h.n + PACKED_SUBDIAGONALS - i) * h.stride; }

TEAM_INLINE scalar *packed_at(packed h, int i, int j) {
    return h.data + (((i * (2 * (h.n + PACKED_SUBDIAGONALS) + 1 - i)) >> 1) + j + PACKED_SUBDIAGONALS) * h.stride;
}

// Entry (i, i + diagonal), where each matrix has its own i. Registers have no index, so they are all looked at.
TEAM_INLINE scalar packed_gather(packed h, integer i, int diagonal) {
#if FIXED_ORDER
    scalar entry = constant(0);
    UNROLLED
    for (int row = MAX(-diagonal, 0); row < h.n - MAX(diagonal, 0); row++)
        entry = choose_scalar(i == row, *packed_at(h, row, row + diagonal), entry);
    return entry;
#else
    integer row_start = (i * (2 * (h.n + PACKED_SUBDIAGONALS) + 1 - i)) >> 1;
    return gather(h.data, row_start + i + diagonal + PACKED_SUBDIAGONALS, h.stride);
#endif
}

TEAM_INLINE bool is_hessenberg_entry(packed h, int i, int j) { return j >= MAX(i - 1, 0) && MAX(i, j) < h.n; }

// Between sweeps the padding is zero. Saying so frees its registers.
TEAM_INLINE void forget_padding(packed h) {
    UNROLLED_IF_FIXED
    for (int i = 0; FIXED_ORDER && i <= h.n; i++) {
        UNROLLED_IF_FIXED
        for (int j = i - PACKED_SUBDIAGONALS; j <= h.n; j++)
            if (!is_hessenberg_entry(h, i, j))
                *packed_at(h, i, j) = constant(0);
    }
}

TEAM_FUNCTION void pack(team t, square from, packed h) {
    UNROLLED_BY_4
    for (int i = 0; i <= h.n; i++) {
        UNROLLED_IF_FIXED
        for (int j = i - PACKED_SUBDIAGONALS + t.rank; j <= h.n; j += t.size)
            *packed_at(h, i, j) = is_hessenberg_entry(h, i, j) ? *at(from, i, j) : constant(0);
    }
    team_sync(t);
}

// Writes from the subdiagonal up to `band` diagonals above the main one.
TEAM_FUNCTION void unpack(team t, packed h, int band, square to) {
    UNROLLED_IF_FIXED
    for (int i = 0; i < h.n; i++) {
        UNROLLED_IF_FIXED
        for (int j = MAX(i - 1, 0) + t.rank; j < MIN(h.n, i + band + 1); j += t.size)
            *at(to, i, j) = *packed_at(h, i, j);
    }
    team_sync(t);
}
