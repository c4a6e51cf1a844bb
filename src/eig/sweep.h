// One sweep of the double-shift QR iteration: by a team in memory, or by one GPU thread in its registers.
#pragma once

#include "eig/deflate.h"

// The reflector of step k, from the bulge b in column k - 1, and what it leaves there. Outside the block it is the
// identity.
TEAM_INLINE bulge_reflector reflect_bulge(active_block block, triple start, int k, triple b, triple *cleared) {
    flag starts = block.low == k, inside = (block.low <= k) & (block.high > k);
    b.x = choose_scalar(starts, start.x, b.x);
    b.y = choose_scalar(starts, start.y, b.y);
    b.z = choose_scalar(starts, start.z, b.z);
    householder p = householder_of(b.x, abs_squared(b.y) + abs_squared(b.z), inside);
    *cleared = (triple){zero_unless(unless(starts), p.beta), constant(0), constant(0)};
    return bulge_reflector_of(p, b.y, b.z);
}

#if FIXED_ORDER

// Applies r to columns k .. k + 2 of Z, the first two of which are held in registers, and moves on by one column.
TEAM_INLINE void advance_in_z(const qr_iteration *qr, bulge_reflector r, int k, triple held[]) {
    UNROLLED
    for (int i = 0; i < qr->h.n; i++) {
        held[i].z = *at(qr->z, i, k + 2);
        reflect_three(r, true, &held[i].x, &held[i].y, &held[i].z);
        *at(qr->z, i, k) = held[i].x;
        held[i].x = held[i].y, held[i].y = held[i].z;
    }
}

// Chases the bulge down from the top of a matrix in registers. Z runs a step behind, and so fills the wait for the
// next reflector.
TEAM_FUNCTION void sweep(team t, const qr_iteration *qr, active_block block, triple start, int, int last) {
    packed h = qr->h;
    triple held[MAX_REGISTER_ORDER] = {};
    bulge_reflector r = {};
    UNROLLED
    for (int i = 0; i < h.n; i++)
        held[i].x = *at(qr->z, i, 0), held[i].y = *at(qr->z, i, 1);
    UNROLLED
    for (int k = 0; k < h.n - 1; k++) {
        if (k == last)
            break;
        if (k > 0)
            advance_in_z(qr, r, k - 1, held);
        scalar *head = packed_at(h, k, k - 1);
        offset gap = packed_row_gap(h, k), second_gap = gap + packed_row_gap(h, k + 1);
        triple cleared;
        r = reflect_bulge(block, start, k, load_triple(head, gap, second_gap), &cleared);
        store_triple(head, gap, second_gap, cleared);
        reflect_rows(t, h, r, k, k, h.n - 1);
        reflect_columns(t, h, r, k, 0, MIN(k + 3, h.n - 1));
    }
    advance_in_z(qr, r, last - 1, held);
    UNROLLED
    for (int i = 0; i < h.n; i++)
        *at(qr->z, i, last) = held[i].x, *at(qr->z, i, last + 1) = held[i].y;
}

#else

// Chases each matrix's bulge down its block, while the cohort runs through rows first .. last together.
//
// The time is that of the chain from one bulge to the next. So a thread's first column and first row are handled
// without a branch, through pointers that are carried along; a thread that has none reads entries that nobody is
// writing.
TEAM_FUNCTION void sweep(team t, const qr_iteration *qr, active_block block, triple start, int first, int last) {
    packed h = qr->h;
    int top = qr->updates_all ? 0 : first, right = qr->updates_all ? h.n - 1 : last;
    scalar *head = packed_at(h, first, first - 1), *row = packed_at(h, MIN(top + t.rank, last), first);
    scalar *spare_row = packed_at(h, h.n, h.n - 2);
    offset gap = packed_row_gap(h, first);
    bool is_wide = qr->has_thread_per_row, is_in_z = is_wide && t.rank >= h.n && t.rank < 2 * h.n;
    if (is_in_z)
        row = at(qr->z, t.rank - h.n, first);
    NOT_UNROLLED
    for (int k = first; k < last; k++, head += gap + h.stride, row += h.stride, gap -= h.stride) {
        offset second_gap = 2 * gap - h.stride;
        int bottom = MIN(k + 3, last);
        bool has_column = k + t.rank <= right, has_row = top + t.rank <= bottom || is_in_z;
        scalar *column = has_column ? head + (1 + t.rank) * h.stride : head;
        triple b = load_triple(head, gap, second_gap), line = load_triple(column, gap, second_gap);
        triple cleared;
        bulge_reflector r = reflect_bulge(block, start, k, b, &cleared);
        reflect_three(r, false, &line.x, &line.y, &line.z);
        if (has_column)
            store_triple(column, gap, second_gap, line);
        if (!is_wide && k + t.size <= right)
            reflect_rows(t, h, r, k, k + t.size, right);
        team_sync(t);

        line = load_triple(has_row ? row : spare_row, h.stride, 2 * h.stride);
        reflect_three(r, true, &line.x, &line.y, &line.z);
        if (has_row)
            store_triple(row, h.stride, 2 * h.stride, line);
        if (t.rank == t.size - 1)
            store_triple(head, gap, second_gap, cleared);
        if (!is_wide && t.rank == t.size - 1)
            *logged_at(qr, k) = r;
        if (!is_wide && top + t.size <= bottom)
            reflect_columns(t, h, r, k, top + t.size, bottom);
        team_sync(t);
    }
    if (!is_wide)
        replay_log(t, qr, first, last);
}

#endif
