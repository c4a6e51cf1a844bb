// The inverse of a small square on the GPU, by Gauss-Jordan elimination with a row in the registers of each thread.
//
// Rows are never exchanged. A step shifts each row left by one as it updates it, and appends the column of the identity
// that the pivot's row brings in. So the loop is the same for every step, and shared memory carries only the pivot
// rows.
#pragma once

#include "factor/in_registers.h"

// The team's size is at least n, and both squares and `pivot_rows` have room for it. `to` may be where `a` lies.
TEAM_INLINE void invert_in_registers(team t, int n, square a, bool conjugates, square to, int *pivot_rows) {
    scalar row[WARP_WIDTH], own_pivot = constant(0);
    const int room = t.size;
    int own_step = -1;
    UNROLLED
    for (int j = 0; j < room; j++)
        row[j] = conjugate_if(conjugates, *at(a, t.rank, j));
    team_sync(t);
    NOT_UNROLLED
    for (int k = 0; k < n; k++) {
        int key = (held_magnitude(row[0], own_step < 0 && t.rank < n) & -WARP_WIDTH) | (WARP_WIDTH - 1 - t.rank);
        bool is_pivot = key == team_max_integer(t, key);
        if (is_pivot) {
            own_step = k, own_pivot = row[0], pivot_rows[slot(t, room - n + k)] = t.rank;
            UNROLLED
            for (int j = 0; j < room; j++)
                *at(to, k, j) = row[j];
        }
        team_sync(t);
        scalar multiple = zero_unless(!is_pivot, divide(row[0], divisor_of(*at(to, k, 0))));
        UNROLLED
        for (int j = 1; j < room; j++)
            row[j - 1] = subtract_product(row[j], multiple, *at(to, k, j));
        row[room - 1] = subtract(constant(is_pivot), multiple);
    }
    team_sync(t);
    divisor d = divisor_of(own_pivot);
    UNROLLED
    for (int j = 0; j < room; j++)
        if (j >= room - n && t.rank < n)
            *at(to, own_step, pivot_rows[slot(t, j)]) = divide_quickly(row[j], d);
    team_sync(t);
}
