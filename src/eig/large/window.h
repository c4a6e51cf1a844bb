// Moving windows of the matrix in and out of the shared memory of the iteration's block.
#pragma once

#include "eig/large/work.h"

#define CHAIN_THREADS (CHAIN_BULGES * WARP_WIDTH)
#define MAX_WINDOW_COLUMNS 128

TEAM_INLINE int lane_of_thread() { return threadIdx.x % WARP_WIDTH; }
TEAM_INLINE int warp_of_thread() { return threadIdx.x / WARP_WIDTH; }

TEAM_INLINE square from_entry(square a, int i, int j) { return square_of(at(a, i, j), a.row_stride, a.column_stride); }

// Lanes run along the rows. A thread issues eight loads before it stores any.
TEAM_INLINE void copy_window(square from, square to, int rows, int columns, bool conjugated) {
    constexpr int ACROSS = MAX_WINDOW_COLUMNS / WARP_WIDTH, DOWN = 2;
    NOT_UNROLLED
    for (int first = warp_of_thread(); first < rows; first += DOWN * CHAIN_BULGES) {
        scalar entries[DOWN * ACROSS];
        UNROLLED
        for (int k = 0; k < DOWN * ACROSS; k++) {
            int i = first + k / ACROSS * CHAIN_BULGES, j = lane_of_thread() + k % ACROSS * WARP_WIDTH;
            entries[k] = i < rows && j < columns ? *at(from, i, j) : constant(0);
        }
        UNROLLED
        for (int k = 0; k < DOWN * ACROSS; k++) {
            int i = first + k / ACROSS * CHAIN_BULGES, j = lane_of_thread() + k % ACROSS * WARP_WIDTH;
            if (i < rows && j < columns)
                *at(to, i, j) = conjugate_if(conjugated, entries[k]);
        }
    }
}
