// The block that runs the iteration, and how it moves entries in and out of its shared memory.
#pragma once

#include "backend/cuda/async_copy.h"
#include "eig/large/work.h"

#define ITERATION_WARPS 12
#define ITERATION_THREADS (ITERATION_WARPS * WARP_WIDTH)
// Warps this far apart share a scheduler.
#define SCHEDULERS 4

TEAM_INLINE int lane_of_thread() { return threadIdx.x % WARP_WIDTH; }
TEAM_INLINE int warp_of_thread() { return threadIdx.x / WARP_WIDTH; }

TEAM_INLINE square from_entry(square a, int i, int j) { return square_of(at(a, i, j), a.row_stride, a.column_stride); }

// Visits a window from `subdiagonals` below its diagonal on. Lanes run along the rows.
template <typename Visit> TEAM_INLINE void for_window(int rows, int columns, int subdiagonals, Visit visit) {
    NOT_UNROLLED
    for (int i = warp_of_thread(); i < rows; i += ITERATION_WARPS) {
        NOT_UNROLLED
        for (int j = MAX(i - subdiagonals, 0) + lane_of_thread(); j < columns; j += WARP_WIDTH)
            visit(i, j);
    }
}

TEAM_INLINE void copy_window(square from, square to, int rows, int columns, int subdiagonals) {
    for_window(rows, columns, subdiagonals, [&](int i, int j) { *at(to, i, j) = *at(from, i, j); });
}
