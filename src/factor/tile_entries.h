// A tile's own entries, on their way between global memory and the registers of its warps.
#pragma once

#include "factor/tile_slabs.h"

// A lane's first entry of the tile. From there, each of its two rows is in the wanted half for some range of columns.
typedef struct {
    scalar *first[2];
    int begin[2], end[2];
} lane_entries;

TEAM_INLINE lane_entries entries_of(const tile_job &p, const pumice_matrix &a, tile_place t) {
    lane_entries mine;
    UNROLLED
    for (int h = 0; h < 2; h++) {
        int i = t.row * TILE_ORDER + t.top + 8 * h + row_of_lane(), j = t.column * TILE_ORDER + column_of_lane();
        mine.first[h] = (scalar *)a.data + entry_index(&a, t.member, i, j);
        mine.begin[h] = p.inverts ? i - j : 0;
        mine.end[h] = i >= p.x.rows ? 0 : MIN((int)p.x.columns, p.inverts ? INT32_MAX : i + 1) - j;
    }
    return mine;
}

template <bool STORES> TEAM_INLINE void move_strip(const tile_job &p, const lane_entries &mine, int number, strip &x) {
    UNROLLED
    for (int k = 0; k < 4; k++) {
        int h = k / 2, e = k % 2, column = number * STRIP + e;
        scalar *entry = mine.first[h] + column * (STORES ? p.x : p.c).column_stride;
        bool is_wanted = (column >= mine.begin[h]) & (column < mine.end[h]);
        if (!STORES)
            x.of[h][e] = is_wanted ? *entry : constant(0);
        else if (is_wanted)
            *entry = conjugate_if(p.inverts, x.of[h][e]);
    }
}

TEAM_INLINE int exponent_of_line(const tile_job &p, int member, int line) {
    return line < p.x.rows ? ((const int32_t *)p.exponents.data)[entry_index(&p.exponents, member, line, 0)] : 0;
}

// Nearly always, no exponent asks for anything.
TEAM_INLINE void scale_lines(const tile_job &p, tile_place t, strip x[STRIPS]) {
    int lane = threadIdx.x % WARP_WIDTH, left = t.column * TILE_ORDER;
    int of_rows = exponent_of_line(p, t.member, t.row * TILE_ORDER + t.top + lane % TILE_HEIGHT);
    int of_columns[2] = {exponent_of_line(p, t.member, left + 2 * lane),
                         exponent_of_line(p, t.member, left + 2 * lane + 1)};
    if (!cohort_any(of_rows | of_columns[0] | of_columns[1]))
        return;
    UNROLLED
    for (int entry = 0; entry < 4 * STRIPS; entry++) {
        int k = entry / 4, h = entry / 2 % 2, e = entry % 2;
        wide_power power = {power_of_two(__shfl_sync(WHOLE_WARP, of_rows, 8 * h + row_of_lane())),
                            power_of_two(__shfl_sync(WHOLE_WARP, of_columns[e], (k * STRIP + column_of_lane()) / 2))};
        x[k].of[h][e] = scale_widely(x[k].of[h][e], power);
    }
}

// The tile's image across the diagonal. A warp takes a contiguous line at a time.
TEAM_INLINE void clear_image(const tile_job &p, tile_place t) {
    int n = (int)p.x.rows, first_line = (is_by_rows(p.x) ? t.column : t.row) * TILE_ORDER;
    int place = (is_by_rows(p.x) ? t.row : t.column) * TILE_ORDER + (int)threadIdx.x % WARP_WIDTH;
    scalar *mine = (scalar *)p.x.data + t.member * p.x.batch_stride + place;
    NOT_UNROLLED
    for (int line = first_line + t.top / TILE_HEIGHT; line < MIN(first_line + TILE_ORDER, n);
         line += blockDim.x / WARP_WIDTH) {
        UNROLLED
        for (int k = 0; k < TILE_ORDER; k += WARP_WIDTH)
            if (place + k < n && (is_by_rows(p.x) == p.inverts ? place + k < line : place + k > line))
                mine[line * (is_by_rows(p.x) ? p.x.row_stride : p.x.column_stride) + k] = constant(0);
    }
}

TEAM_INLINE void load_rows(const tile_job &p, tile_place t, warp_rows &c) {
    lane_entries mine = entries_of(p, p.c, t);
    strip x[STRIPS] = {};
    if (p.inverts) {
        UNROLLED
        for (int e = 0; e < 2; e++)
            x[0].of[0][e] = x[1].of[1][e] = constant(t.row == t.column && row_of_lane() == column_of_lane() + e);
    } else {
        UNROLLED
        for (int k = 0; k < STRIPS; k++)
            move_strip<false>(p, mine, k, x[k]);
        if (p.exponents.data)
            scale_lines(p, t, x);
    }
    UNROLLED
    for (int k = 0; k < STRIPS; k++)
        c.strips[k] = tile_of(x[k]);
}
