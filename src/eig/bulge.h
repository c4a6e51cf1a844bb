// The three-row reflectors of the QR iteration, applied to H at once and to Z from a log after each sweep.
#pragma once

#include "core/householder.h"
#include "eig/packed.h"
#ifdef ALONG_LINES
#include "backend/cpu/lines.h"
#endif

// I - tau v v^H with v = (1, second, third).
typedef struct {
    scalar second, third;
    real tau;
} bulge_reflector;

// The iteration's view of one matrix.
typedef struct {
    packed h;
    bulge_reflector *log; // one for each row
    square z;
    bool updates_all; // or only the active block, which is all that the eigenvalues need
    bool updates_z;
    bool has_thread_per_row; // of H and then of a Z whose rows are laid out like H's; a sweep then needs no log
} qr_iteration;

TEAM_INLINE bulge_reflector *logged_at(const qr_iteration *qr, int k) { return qr->log + k * qr->h.stride; }

TEAM_INLINE bulge_reflector bulge_reflector_of(householder p, scalar y, scalar z) {
    bulge_reflector r = {multiply(y, p.tail_factor), multiply(z, p.tail_factor), p.tau};
    return r;
}

// P times a column, or a row times P.
TEAM_INLINE void reflect_three(bulge_reflector r, bool is_row, scalar *x, scalar *y, scalar *z) {
    scalar second = conjugate_if(is_row, r.second), third = conjugate_if(is_row, r.third);
    scalar weight = add_product(add_product(*x, conjugate(third), *z), conjugate(second), *y);
    weight = scale(weight, r.tau);
    scalar new_x = subtract(*x, weight), new_y = subtract_product(*y, second, weight),
           new_z = subtract_product(*z, third, weight);
    *x = new_x, *y = new_y, *z = new_z;
}

typedef struct {
    scalar x, y, z;
} triple;

TEAM_INLINE triple load_triple(const scalar *x, offset to_second, offset to_third) {
    triple values = {*x, x[to_second], x[to_third]};
    return values;
}

TEAM_INLINE void store_triple(scalar *x, offset to_second, offset to_third, triple values) {
    *x = values.x, x[to_second] = values.y, x[to_third] = values.z;
}

#ifdef ALONG_LINES
typedef struct {
    stretch x, y, z;
} stretch_triple;

INLINE stretch_triple reflect_stretches(bulge_reflector r, bool is_row, stretch x, stretch y, stretch z) {
    scalar second = conjugate_if(is_row, r.second), third = conjugate_if(is_row, r.third);
    stretch weight = r.tau * add_multiple(add_multiple(x, conjugate(third), z), conjugate(second), y);
    return (stretch_triple){x - weight, add_multiple(y, negate(second), weight),
                            add_multiple(z, negate(third), weight)};
}

// reflect_three() along three lines. The last entries also pass through vectors, so that none rounds differently when
// only the eigenvalues are wanted and the lines are shorter.
INLINE void reflect_lines(bulge_reflector r, bool is_row, scalar *x, offset to_second, offset to_third, int length) {
    for (; length >= STRETCH; length -= STRETCH, x += STRETCH) {
        stretch_triple s =
            reflect_stretches(r, is_row, *stretch_at(x), *stretch_at(x + to_second), *stretch_at(x + to_third));
        *stretch_at(x) = s.x, *stretch_at(x + to_second) = s.y, *stretch_at(x + to_third) = s.z;
    }
    for (; length > 0; length--, x++) {
        stretch_triple s =
            reflect_stretches(r, is_row, stretch_of(*x), stretch_of(x[to_second]), stretch_of(x[to_third]));
        *x = first_entry(s.x), x[to_second] = first_entry(s.y), x[to_third] = first_entry(s.z);
    }
}
#endif

// Rows k .. k + 2 of columns first .. last.
TEAM_INLINE void reflect_rows(team t, packed h, bulge_reflector r, int k, int first, int last) {
    offset gap = packed_row_gap(h, k), second_gap = gap + packed_row_gap(h, k + 1);
#ifdef ALONG_LINES
    reflect_lines(r, false, packed_at(h, k, first + t.rank), gap, second_gap, last + 1 - first);
#else
    scalar *x = packed_at(h, k, first + t.rank);
    UNROLLED_IF_FIXED
    for (int j = first + t.rank; j <= last; j += t.size, x += t.size * h.stride)
        reflect_three(r, false, x, x + gap, x + second_gap);
#endif
}

// Columns k .. k + 2 of rows first .. last.
TEAM_INLINE void reflect_columns(team t, packed h, bulge_reflector r, int k, int first, int last) {
    UNROLLED_IF_FIXED
    for (int i = first + t.rank; i <= last; i += t.size) {
        scalar *x = packed_at(h, i, k);
        reflect_three(r, true, x, x + h.stride, x + 2 * h.stride);
    }
}

// The GPU hides the latency of global memory by loading several columns ahead. The CPU hides that of its arithmetic
// by working on several rows.
#define REPLAY_COLUMNS (ON_GPU ? 4 : 1)
#define REPLAY_ROWS (ON_GPU ? 1 : IS_COMPLEX ? 2 : 4)

// Slides along `rows` rows of Z, two columns of which stay in registers: a reflector costs one load and one store.
// Loads ahead stop at the last column instead of being skipped, since a conditional load would be waited for at once.
TEAM_INLINE void replay_on_rows(team t, const qr_iteration *qr, int i, int rows, int first, int end) {
    offset down = t.size * qr->z.row_stride, across = qr->z.column_stride;
    scalar *z = at(qr->z, i, 0);
    offset here = first * across, last = (end + 1) * across;
    scalar x[REPLAY_ROWS], y[REPLAY_ROWS], ahead[REPLAY_COLUMNS][REPLAY_ROWS];
    UNROLLED
    for (int row = 0; row < rows; row++) {
        x[row] = z[row * down + here];
        y[row] = z[row * down + here + across];
        UNROLLED
        for (int c = 0; c < REPLAY_COLUMNS; c++)
            ahead[c][row] = z[row * down + MIN(here + (c + 2) * across, last)];
    }
    UNROLLED_IF_FIXED
    for (int k = first; k < end; k += REPLAY_COLUMNS) {
        UNROLLED
        for (int c = 0; c < REPLAY_COLUMNS; c++) {
            if (k + c >= end)
                break;
            bulge_reflector r = *logged_at(qr, k + c);
            UNROLLED
            for (int row = 0; row < rows; row++) {
                reflect_three(r, true, &x[row], &y[row], &ahead[c][row]);
                z[row * down + here] = x[row];
                x[row] = y[row];
                y[row] = ahead[c][row];
                ahead[c][row] = z[row * down + MIN(here + (REPLAY_COLUMNS + 2) * across, last)];
            }
            here += across;
        }
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        z[row * down + here] = x[row];
        z[row * down + here + across] = y[row];
    }
}

// Z times the logged reflectors first .. end - 1. A row always belongs to the same thread.
TEAM_FUNCTION void replay_log(team t, const qr_iteration *qr, int first, int end) {
    if (!qr->updates_z)
        return;
    int i = t.rank;
#ifdef ALONG_LINES
    i = qr->h.n / STRETCH * STRETCH;
    for (int k = first; k < end; k++)
        reflect_lines(qr->log[k], true, at(qr->z, 0, k), qr->z.column_stride, 2 * qr->z.column_stride, i);
#endif
    for (; REPLAY_ROWS > 1 && i + (REPLAY_ROWS - 1) * t.size < qr->h.n; i += REPLAY_ROWS * t.size)
        replay_on_rows(t, qr, i, REPLAY_ROWS, first, end);
    UNROLLED_IF_FIXED
    for (; i < qr->h.n; i += t.size)
        replay_on_rows(t, qr, i, 1, first, end);
}
