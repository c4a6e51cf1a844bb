// Teams within a larger group of threads, and reductions of integers.
#pragma once

#include "core/team.h"

// The calling thread by itself.
TEAM_INLINE team lone_thread(void) {
    team t = {0, 1, 0, ON_GPU ? WARP_WIDTH : 1};
    return t;
}

#if ON_GPU

// One of the `seats` teams of the calling warp, in a block of any size. It has reductions, but no team_sync().
TEAM_INLINE team team_of_warp(int seats) {
    int lane = (int)threadIdx.x % WARP_WIDTH;
    team t = {lane / seats, WARP_WIDTH / seats, lane % seats, seats};
    return t;
}

TEAM_INLINE real warp_sum(real x) { return team_sum(team_of_warp(1), x); }

// For sums below 2^24.
TEAM_INLINE integer team_sum_integer(team t, integer x) { return (integer)team_sum(t, (real)x); }

#else

INLINE integer team_sum_integer(team t, integer x) { return (void)t, x; }

#endif

TEAM_INLINE scalar team_sum_scalar(team t, scalar x) {
    cplx parts = to_complex(x);
    return from_complex(complex_of(team_sum(t, parts.re), IS_COMPLEX ? team_sum(t, parts.im) : parts.im));
}
