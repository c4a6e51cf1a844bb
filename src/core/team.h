// Teams and cohorts, over which the small-matrix routines are written.
//
// A team is the threads that share one matrix: a CPU core, one GPU thread, part of a warp, or a block. A cohort is the
// matrices that advance in lockstep: the teams of one warp, or the SIMD lanes of one core. Barriers and reductions
// belong to the whole cohort, so a branch or loop round them takes its condition from cohort_any() or cohort_max(),
// and a matrix with nothing to do is given an identity transformation.
//
// The teams of a warp interleave their arrays (see slot()), so that in lockstep they touch neighbouring addresses.
#pragma once

#include <stddef.h>

#include "core/scalar.h"

#define WARP_WIDTH 32

typedef struct {
    int rank, size;  // this thread within its team
    int seat, seats; // this team within its warp
} team;

#if ON_GPU
typedef int offset;
#else
typedef ptrdiff_t offset;
#endif

// Where element i of a team's array lies.
TEAM_INLINE offset slot(team t, offset i) { return i * t.seats; }

#if ON_GPU

#define WHOLE_WARP 0xffffffffu

// One block is one cohort: a warp of `seats` teams, or a single team of any number of warps.
TEAM_INLINE team team_of_block(int seats) {
    team t = {(int)threadIdx.x / seats, seats > 1 ? WARP_WIDTH / seats : (int)blockDim.x, (int)threadIdx.x % seats,
              seats};
    return t;
}

TEAM_INLINE void team_sync(team t) {
    if (t.seats > 1)
        __syncwarp();
    else
        __syncthreads();
}

TEAM_INLINE bool cohort_any(flag x) { return __any_sync(WHOLE_WARP, x); }
TEAM_INLINE int cohort_max(integer x) { return __reduce_max_sync(WHOLE_WARP, x); }

// Every thread gets the same bits: the butterfly is symmetric, and the warps are combined in order.
TEAM_INLINE real team_reduce(team t, real x, bool maximum) {
    UNROLLED
    for (int distance = t.seats; distance < WARP_WIDTH; distance *= 2) {
        real other = __shfl_xor_sync(WHOLE_WARP, x, distance);
        x = maximum ? real_max(x, other) : x + other;
    }
    if (t.size <= WARP_WIDTH)
        return x;
    __shared__ real of_warp[WARP_WIDTH];
    __syncthreads();
    if (t.rank % WARP_WIDTH == 0)
        of_warp[t.rank / WARP_WIDTH] = x;
    __syncthreads();
    x = of_warp[0];
    NOT_UNROLLED
    for (int warp = 1; warp < t.size / WARP_WIDTH; warp++)
        x = maximum ? real_max(x, of_warp[warp]) : x + of_warp[warp];
    return x;
}

TEAM_INLINE integer team_max_integer(team t, integer x) {
    if (t.seats == 1 && t.size == WARP_WIDTH)
        return cohort_max(x);
    if (t.seats == 1)
        return (integer)team_reduce(t, (real)x, true);
    UNROLLED
    for (int distance = t.seats; distance < WARP_WIDTH; distance *= 2)
        x = integer_max(x, __shfl_xor_sync(WHOLE_WARP, x, distance));
    return x;
}

#else

INLINE team team_of_one(void) {
    team t = {0, 1, 0, 1};
    return t;
}

INLINE void team_sync(team t) { (void)t; }
INLINE bool cohort_any(flag x) { return any_lane(x); }

INLINE int cohort_max(integer x) {
    int largest = (int)LANE(x, 0);
    for (int lane = 1; lane < LANES; lane++)
        largest = MAX(largest, (int)LANE(x, lane));
    return largest;
}

INLINE real team_reduce(team t, real x, bool maximum) { return (void)t, (void)maximum, x; }
INLINE integer team_max_integer(team t, integer x) { return (void)t, x; }

#endif

TEAM_INLINE real team_sum(team t, real x) { return team_reduce(t, x, false); }
TEAM_INLINE real team_max(team t, real x) { return team_reduce(t, x, true); }
TEAM_INLINE flag team_any(team t, flag x) {
    return team_max_integer(t, choose_integer(x, integer_of(1), integer_of(0))) > 0;
}
TEAM_INLINE int cohort_min(integer x) { return -cohort_max(-x); }
