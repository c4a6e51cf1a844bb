// Elimination with partial pivoting by one warp, with a row in the registers of each lane. Shared memory then carries
// only the pivot rows, which is a third of the traffic. A step shifts each row left by one as it updates it.
#pragma once

#include "factor/eliminate.h"

#define MOST_HELD_COLUMNS (WARP_WIDTH + 1)
// The loop is compiled anew each time the rows have become this much shorter.
#define HELD_PHASE 8

// The high word of a modulus, or -1 for a row that has been a pivot.
TEAM_INLINE int held_magnitude(scalar x, bool is_free) {
    real size = abs1(x);
    word_bits bits;
    memcpy(&bits, &size, sizeof bits);
    return is_free ? ((int)(bits >> (REAL_BITS - 32)) & INT32_MAX) | (size != 0) : -1;
}

// The steps at which rows have at most LIVE entries left.
template <int LIVE> TEAM_INLINE void eliminate_held(augmented w, scalar row[MOST_HELD_COLUMNS], bool is_free) {
    constexpr int NEXT = LIVE - HELD_PHASE;
    NOT_UNROLLED
    for (int k = MAX(w.columns - LIVE, 0); k < MIN(w.columns - NEXT, w.order); k++) {
        int key = held_magnitude(row[0], is_free);
        unsigned leaders = __ballot_sync(WHOLE_WARP, key == __reduce_max_sync(WHOLE_WARP, key));
        scalar *u = at(w.a, k, k);
        if ((leaders & -leaders) == 1u << threadIdx.x) {
            is_free = false;
            UNROLLED
            for (int j = 0; j < LIVE; j++)
                if (j <= NEXT || k + j < w.columns)
                    u[j] = row[j];
        }
        __syncwarp();
        scalar multiple = divide(row[0], divisor_of(u[0]));
        UNROLLED
        for (int j = 1; j < LIVE; j++)
            row[j - 1] = subtract_product(row[j], multiple, j <= NEXT || k + j < w.columns ? u[j] : constant(0));
    }
    if constexpr (NEXT > 1)
        eliminate_held<NEXT>(w, row, is_free);
}

// With at least one right-hand side.
TEAM_INLINE void eliminate_in_registers(augmented w) {
    scalar row[MOST_HELD_COLUMNS];
    int lane = threadIdx.x;
    UNROLLED
    for (int j = 0; j < MOST_HELD_COLUMNS; j++)
        row[j] = lane < w.rows && j < w.columns ? *at(w.a, lane, j) : constant(0);
    __syncwarp();
    eliminate_held<MOST_HELD_COLUMNS>(w, row, lane < w.rows);
    __syncwarp();
}
