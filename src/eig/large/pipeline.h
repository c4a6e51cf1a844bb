// The chains in flight. They advance together, a window at each tick, and leave the bottom in the order they came.
#pragma once

#include "eig/large/chain.h"
#include "eig/large/strips.h"

typedef struct {
    int low, steps; // the top of their block, and the steps in a tick
    int tick, oldest, count;
    int seats;           // a chain's seat is the rank of the block that chases it
    __uint128_t started; // the chains' first ticks, 16 bits each: an array would leave the registers
} pipeline;

// Chain 0 is the oldest.
TEAM_INLINE int seat_of(const pipeline *line, int c) { return (line->oldest + c) & (line->seats - 1); }

TEAM_INLINE int front_of(const pipeline *line, int c) {
    return line->low - 1 + (uint16_t)(line->tick - (int)(line->started >> 16 * c)) * line->steps;
}

// Far enough apart that a chain's next window meets neither the strip above the chain ahead nor the deflation after it.
TEAM_INLINE int least_spacing(const pipeline *line, int window) {
    return CHAIN_ROWS + line->steps + MAX(window, line->steps);
}

// A chain passes about 0.6 window² rows during a deflation, and fewer when the strips of a large matrix hold it up.
// Closer chains would only wait for the deflation, with older shifts.
#define WIDEST_SPACING 1100

TEAM_INLINE bool has_room(const pipeline *line, int window, int rows) {
    if (line->count == 0 || line->count == line->seats)
        return line->count == 0;
    int per_deflation = MIN(window * window * 3 / 5, WIDEST_SPACING);
    int spacing = MAX(MAX(least_spacing(line, window), per_deflation), rows / line->seats);
    return front_of(line, line->count - 1) + 1 - line->low >= spacing;
}

TEAM_INLINE void start_chain(pipeline *line, const crew *blocks, const shift_pair *shifts, chain *bulges) {
    line->started |= (__uint128_t)(uint16_t)line->tick << 16 * line->count;
    int seat = seat_of(line, line->count++);
    if (blocks->rank == seat && threadIdx.x < CHAIN_BULGES)
        bulges->shifts[threadIdx.x] = shifts[threadIdx.x];
}

// A lone chain's last stretch stops when it has left.
TEAM_INLINE stretch stretch_of(const pipeline *line, int high, int c) {
    stretch s = {line->low, high, front_of(line, c), line->steps};
    s.steps = line->count > 1 ? s.steps : MIN(s.steps, high - rear_of(s));
    return s;
}

// A chain's two logs take turns.
TEAM_INLINE int log_number(const pipeline *line, int c) { return 2 * seat_of(line, c) + line->tick % 2; }

TEAM_INLINE strip_update update_after(const pipeline *line, int high, int c) {
    stretch s = stretch_of(line, high, c);
    int first = MAX(s.low, rear_of(s)), last = MIN(s.high, s.front + s.steps + 1);
    return {first, last, window_top_of(s), window_bottom_of(s), first - rear_of(s), s.steps, log_number(line, c)};
}

// The next windows need only the strips beside these, as far as the oldest chain will then reach. The rest can wait for
// a tick, and has no crossings.
TEAM_INLINE update_reach part_of(const pipeline *line, update_reach whole, int n, bool is_urgent) {
    int last_urgent = MIN(whole.to_column, front_of(line, 0) + 2 * line->steps + 2);
    return {is_urgent ? n : whole.from_row, is_urgent ? 0 : last_urgent + 1, is_urgent ? last_urgent : whole.to_column,
            whole.has_z && !is_urgent};
}

TEAM_INLINE void chase_own_chain(large_work work, const pipeline *line, int high, int rank, chain *bulges,
                                 arena shared) {
    int c = (rank - line->oldest) & (line->seats - 1);
    if (rank < line->seats && c < line->count)
        chase_chain(work.w.t, stretch_of(line, high, c), bulges, log_of_chain(work, log_number(line, c)), shared);
}

// Tells whether the oldest chain has left.
TEAM_INLINE bool end_tick(pipeline *line, int high) {
    line->tick++;
    if (front_of(line, 0) - (CHAIN_ROWS - 3) < high)
        return false;
    line->oldest++, line->count--;
    line->started >>= 16;
    return true;
}
