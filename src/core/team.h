// Teams and cohorts, over which the small-matrix routines are written.
//
// A team is the threads that share one matrix: a CPU core, one GPU thread, part of a warp, some warps, or some blocks.
// A cohort is the matrices that advance in lockstep: the teams of one warp, or the SIMD lanes of one core. Barriers and
// reductions belong to the whole cohort, so a branch or loop round them takes its condition from cohort_any() or
// cohort_max(), and a matrix with nothing to do is given an identity transformation.
//
// The teams of a warp interleave their arrays (see slot()), so that in lockstep they touch neighbouring addresses.
#pragma once

#include <stddef.h>

#include "core/scalar.h"

#if ON_GPU
#include "backend/cuda/primitives.h"
#endif

#define WARP_WIDTH 32

typedef enum { WITHIN_BLOCK, FIRST_WARPS, MANY_BLOCKS } team_extent;

typedef struct {
    int rank, size;  // this thread within its team
    int seat, seats; // this team within its warp
    team_extent extent;
    struct block_group *group; // of a team of many blocks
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

// The first warps of a block. All its warps then call dismiss_first_warps().
TEAM_INLINE team team_of_first_warps(int threads) {
    team t = {(int)threadIdx.x, threads, 0, 1, FIRST_WARPS};
    return t;
}

// The idle warps pass every barrier of the team, which costs it next to nothing. With a named barrier instead, the
// warps' counts of barriers would differ, and compute-sanitizer could no longer check the block for races.
TEAM_INLINE void dismiss_first_warps(team t) {
    while (!any_at_barrier(t.rank < t.size)) {
    }
}

// The resident blocks along x, which share a barrier and room for one number from each.
typedef struct block_group {
    grid_barrier barrier;
    real *partials;
} block_group;

TEAM_INLINE team team_of_blocks(block_group *group) {
    team t = {(int)(blockIdx.x * blockDim.x + threadIdx.x), (int)(gridDim.x * blockDim.x), 0, 1, MANY_BLOCKS, group};
    return t;
}

// The part of a team that shares this thread's block.
TEAM_INLINE team local_part(team t) { return t.extent == MANY_BLOCKS ? team_of_block(1) : t; }

TEAM_INLINE void team_sync(team t) {
    if (FIXED_ORDER)
        return;
    if (t.seats > 1)
        __syncwarp();
    else if (t.extent == FIRST_WARPS)
        any_at_barrier(false);
    else if (t.extent == MANY_BLOCKS)
        grid_sync(&t.group->barrier);
    else
        __syncthreads();
}

TEAM_INLINE bool cohort_any(flag x) { return __any_sync(WHOLE_WARP, x); }
TEAM_INLINE int cohort_max(integer x) { return __reduce_max_sync(WHOLE_WARP, x); }

TEAM_INLINE scalar from_lane(scalar x, int lane) {
    cplx parts = to_complex(x);
    return from_complex(complex_of(__shfl_sync(WHOLE_WARP, parts.re, lane),
                                   IS_COMPLEX ? __shfl_sync(WHOLE_WARP, parts.im, lane) : parts.im));
}

TEAM_INLINE real combine(real x, real y, bool maximum) { return maximum ? real_max(x, y) : x + y; }

// Combines, in order, the values that the `count` parts of a team each hold alike.
TEAM_INLINE real combine_parts(team t, real x, real *parts, int part_size, int count, bool maximum) {
    team_sync(t);
    if (t.rank % part_size == 0)
        parts[t.rank / part_size] = x;
    team_sync(t);
    x = parts[0];
    NOT_UNROLLED
    for (int part = 1; part < count; part++)
        x = combine(x, parts[part], maximum);
    return x;
}

TEAM_INLINE real combine_warps(team t, real x, bool maximum) {
    __shared__ real of_warp[WARP_WIDTH];
    team local = local_part(t);
    if (local.size > WARP_WIDTH)
        x = combine_parts(local, x, of_warp, WARP_WIDTH, local.size / WARP_WIDTH, maximum);
    if (t.extent == MANY_BLOCKS && gridDim.x > 1)
        x = combine_parts(t, x, t.group->partials, local.size, (int)gridDim.x, maximum);
    return x;
}

// Every thread gets the same bits: the butterfly is symmetric, and the warps are combined in order.
TEAM_INLINE real team_reduce(team t, real x, bool maximum) {
    t.seats = FIXED_ORDER ? WARP_WIDTH : t.seats;
    UNROLLED
    for (int distance = t.seats; distance < WARP_WIDTH; distance *= 2)
        x = combine(x, __shfl_xor_sync(WHOLE_WARP, x, distance), maximum);
    return t.seats > 1 ? x : combine_warps(t, x, maximum);
}

TEAM_INLINE integer team_max_integer(team t, integer x) {
    t.seats = FIXED_ORDER ? WARP_WIDTH : t.seats;
    if (t.seats == 1)
        return t.size == WARP_WIDTH ? cohort_max(x) : (integer)combine_warps(t, (real)cohort_max(x), true);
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

INLINE team local_part(team t) { return t; }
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
TEAM_INLINE integer count_if(flag x) { return choose_integer(x, integer_of(1), integer_of(0)); }
TEAM_INLINE flag team_any(team t, flag x) { return team_max_integer(t, count_if(x)) > 0; }
TEAM_INLINE int cohort_min(integer x) { return -cohort_max(-x); }
