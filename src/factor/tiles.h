// The tiles of the blocked kernels, and substitution with one of them.
#pragma once

#include "backend/cuda/launch.h"
#include "core/team.h"
#include "factor/divide.h"
#include "factor/kernels.h"

constexpr int TILE = TILE_OF(SCALAR_TYPE);

// What one instruction moves.
constexpr int PER_PACKET = 16 / sizeof(scalar);
typedef struct alignas(16) {
    scalar of[PER_PACKET];
} packet;

// A column of a tile in shared memory, padded so that rows spread over the banks.
typedef struct {
    packet packets[TILE / PER_PACKET + 1];
} tile_column;

TEAM_INLINE scalar *in_column(tile_column *column, int i) {
    return &column->packets[i / PER_PACKET].of[i % PER_PACKET];
}

// x = L⁻¹ x for a thread's own column x, where every thread reads the same entry of L at once. Without divisors the
// diagonal is 1.
template <bool DIVIDES> TEAM_INLINE void solve_tile(scalar x[TILE], const tile_column *l, const divisor *divisors) {
    UNROLLED
    for (int k = 0; k < TILE; k++) {
        if (DIVIDES)
            x[k] = divide_quickly(x[k], divisors[k]);
        UNROLLED
        for (int p = (k + 1) / PER_PACKET; p < TILE / PER_PACKET; p++) {
            packet below = l[k].packets[p];
            UNROLLED
            for (int e = 0; e < PER_PACKET; e++)
                if (p * PER_PACKET + e > k)
                    x[p * PER_PACKET + e] = subtract_product(x[p * PER_PACKET + e], below.of[e], x[k]);
        }
    }
}
