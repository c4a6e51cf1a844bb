// Rows or columns that slide past a chain of bulges, in registers.
//
// In step s the bulge that is m-th from the rear acts on places s + 3 m .. s + 3 m + 2 of a line. Four lanes of a warp
// share the line, with four bulges each, so an entry passes through shared memory once for every twelve reflections.
// A column is conjugated on the way, which makes it a row like the others.
#pragma once

#include "eig/large/window.h"

#define CHAIN_ROWS (3 * CHAIN_BULGES)
#define LINE_PARTS (CHAIN_BULGES / GROUP_BULGES)
#define PART_PLACES (3 * GROUP_BULGES)
#define STEP_BUNDLES (int)(sizeof(chain_step) / sizeof(wide_bundle))
#define WARP_BUNDLES (WARP_WIDTH / LINE_PARTS)

TEAM_INLINE int part_of_lane() { return lane_of_thread() / WARP_BUNDLES; }
TEAM_INLINE int bundle_of_lane() { return lane_of_thread() % WARP_BUNDLES; }

TEAM_INLINE bulge_reflector reflector_in(const reflector_group *group, int b) {
    return {group->second[b], group->third[b], group->tau[b]};
}

template <int LINES> TEAM_INLINE bundle<LINES> as_row(bundle<LINES> x, bool is_column) {
    UNROLLED
    for (int line = 0; line < LINES; line++)
        x.of[line] = conjugate_if(is_column, x.of[line]);
    return x;
}

// Neighbouring lines go together, and share the cost of reading the reflectors.
template <int LINES> struct slider {
    bundle<LINES> *place; // the first one held
    int stride;
    bool is_column;
    bundle<LINES> held[PART_PLACES];
};

// `rear` is the place of the chain's rear in the next step.
template <int LINES> TEAM_INLINE void take_up(slider<LINES> *s, bundle<LINES> *rear, int stride, bool is_column) {
    s->place = rear + part_of_lane() * PART_PLACES * stride;
    s->stride = stride;
    s->is_column = is_column;
    UNROLLED
    for (int i = 0; i < PART_PLACES - 1; i++)
        s->held[i] = as_row(s->place[i * stride], is_column);
}

template <int LINES> TEAM_INLINE void put_down(const slider<LINES> *s) {
    UNROLLED
    for (int i = 0; i < PART_PLACES - 1; i++)
        s->place[i * s->stride] = as_row(s->held[i], s->is_column);
}

// One step. It stores what the part behind loads in the next one, so a barrier must follow.
template <int LINES> TEAM_INLINE void slide(slider<LINES> *s, const chain_step *step) {
    s->held[PART_PLACES - 1] = as_row(s->place[(PART_PLACES - 1) * s->stride], s->is_column);
    reflector_group own = step->groups[part_of_lane()];
    UNROLLED
    for (int b = 0; b < GROUP_BULGES; b++) {
        bulge_reflector r = reflector_in(&own, b);
        bundle<LINES> *x = &s->held[3 * b];
        UNROLLED
        for (int line = 0; line < LINES; line++)
            reflect_three(r, true, &x[0].of[line], &x[1].of[line], &x[2].of[line]);
    }
    *s->place = as_row(s->held[0], s->is_column);
    s->place += s->stride;
    UNROLLED
    for (int i = 0; i < PART_PLACES - 1; i++)
        s->held[i] = s->held[i + 1];
}
