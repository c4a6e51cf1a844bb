// Splitting the Hessenberg matrix where a subdiagonal entry no longer matters.
#pragma once

#include "eig/two_by_two.h"

// The test gives up relative accuracy in two steps, after this many sweeps without progress, so that it always ends.
#define SWEEPS_BEFORE_LOCAL_TEST 12
#define SWEEPS_BEFORE_NORMWISE_TEST 24

// Rows low .. high: the lowest block of three or more rows that has not split. When none is left, high is 0.
typedef struct {
    integer low, high;
} active_block;

TEAM_INLINE real deflation_floor(integer stalled, real largest) {
    return choose(stalled >= SWEEPS_BEFORE_NORMWISE_TEST, EPSILON * largest, real_of(NEGLIGIBLE));
}

// c must be small beside the diagonal, and must not move the eigenvalue d by more than rounding (Ahues and Tisseur).
TEAM_INLINE flag is_negligible(two_by_two m, integer stalled, real largest) {
    real c = abs1(m.c), d = abs1(m.d);
    flag is_small = c <= EPSILON * (abs1(m.a) + d);
    flag is_harmless = c * abs1(m.b) <= EPSILON * d * abs1(subtract(m.a, m.d));
    return (c <= deflation_floor(stalled, largest)) |
           (is_small & (is_harmless | (stalled >= SWEEPS_BEFORE_LOCAL_TEST)));
}

// Zeroes the negligible subdiagonal entries down to row `high`, and finds the block to work on. The cohort runs on to
// row `last`, but what a matrix has finished stays as it is: its result must not depend on its neighbours.
TEAM_FUNCTION active_block deflate(team t, packed h, int last, integer high, integer stalled, real largest) {
    UNROLLED_IF_FIXED
    for (int k = t.rank; k < last; k += t.size) {
        two_by_two m = block_at(h, k);
        *packed_at(h, k + 1, k) = zero_unless(unless((high > k) & is_negligible(m, stalled, largest)), m.c);
    }
    team_sync(t);

    active_block block = {integer_of(0), integer_of(0)};
    UNROLLED_IF_FIXED
    for (int k = 2 + t.rank; k <= last; k += t.size) {
        flag is_third = is_nonzero(*packed_at(h, k, k - 1)) & is_nonzero(*packed_at(h, k - 1, k - 2));
        block.high = choose_integer(is_third, integer_of(k), block.high);
    }
    block.high = team_max_integer(t, block.high);
    UNROLLED_IF_FIXED
    for (int k = 1 + t.rank; k < last - 1; k += t.size) {
        flag splits = (block.high > k) & unless(is_nonzero(*packed_at(h, k, k - 1)));
        block.low = choose_integer(splits, integer_of(k), block.low);
    }
    block.low = team_max_integer(t, block.low);
    return block;
}
