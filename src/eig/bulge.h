// The three-row reflectors of the QR iteration, applied to H at once and to Z from a log after each sweep.
#pragma once

#include "core/householder.h"
#include "eig/packed.h"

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
} qr_iteration;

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

// Rows k .. k + 2 of columns k .. last.
TEAM_INLINE void reflect_rows(team t, packed h, bulge_reflector r, int k, int last) {
    offset gap = packed_row_gap(h, k), second_gap = gap + packed_row_gap(h, k + 1);
    scalar *x = packed_at(h, k, k + t.rank);
    NOT_UNROLLED
    for (int j = k + t.rank; j <= last; j += t.size, x += t.size * h.stride)
        reflect_three(r, false, x, x + gap, x + second_gap);
}

// Columns k .. k + 2 of rows first .. last.
TEAM_INLINE void reflect_columns(team t, packed h, bulge_reflector r, int k, int first, int last) {
    NOT_UNROLLED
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
TEAM_INLINE void replay_on_rows(team t, const qr_iteration *qr, int i, int rows, int first, int end) {
    offset down = t.size * qr->z.row_stride, across = qr->z.column_stride;
    scalar *z = at(qr->z, i, first);
    scalar x[REPLAY_ROWS], y[REPLAY_ROWS], ahead[REPLAY_COLUMNS][REPLAY_ROWS];
    UNROLLED
    for (int row = 0; row < rows; row++) {
        x[row] = z[row * down];
        y[row] = z[row * down + across];
        UNROLLED
        for (int c = 0; c < REPLAY_COLUMNS; c++)
            ahead[c][row] = first + c < end ? z[row * down + (c + 2) * across] : constant(0);
    }
    NOT_UNROLLED
    for (int k = first; k < end; k += REPLAY_COLUMNS) {
        UNROLLED
        for (int c = 0; c < REPLAY_COLUMNS; c++) {
            if (k + c >= end)
                break;
            bulge_reflector r = qr->log[slot(t, k + c)];
            UNROLLED
            for (int row = 0; row < rows; row++) {
                scalar next = ahead[c][row];
                if (k + c + REPLAY_COLUMNS < end)
                    ahead[c][row] = z[row * down + (REPLAY_COLUMNS + 2) * across];
                reflect_three(r, true, &x[row], &y[row], &next);
                z[row * down] = x[row];
                x[row] = y[row];
                y[row] = next;
            }
            z += across;
        }
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        z[row * down] = x[row];
        z[row * down + across] = y[row];
    }
}

// Z times the logged reflectors first .. end - 1. A row always belongs to the same thread.
TEAM_FUNCTION void replay_log(team t, const qr_iteration *qr, int first, int end) {
    if (!qr->updates_z)
        return;
    int i = t.rank;
    for (; REPLAY_ROWS > 1 && i + (REPLAY_ROWS - 1) * t.size < qr->h.n; i += REPLAY_ROWS * t.size)
        replay_on_rows(t, qr, i, REPLAY_ROWS, first, end);
    NOT_UNROLLED
    for (; i < qr->h.n; i += t.size)
        replay_on_rows(t, qr, i, 1, first, end);
}
