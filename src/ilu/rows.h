// The steps of ParILUT on one row, for either device. A run of rows reads only its own results and the last sweep's
// factors, so the runs are independent and the result is repeatable. L, without its unit diagonal, and U share their
// rows.
#pragma once

#include "backend/for_each.h"
#include "ilu/ilu.h"
#include "operator/entries.h"

// A row may gain as many candidates as it has entries, and this many more.
#define EXTRA_CANDIDATES 4
// A longer row of U proposes no candidates: it would propose them all to every row that refers to it.
#define LONGEST_SOURCE 1024
// A sweep eliminates this many rows in order, which carries a pivot down a whole chain at once.
#define SWEEP_RUN (ON_GPU ? 1 : 4096)

typedef struct {
    scalar inverse;
    real root; // of the modulus
} pivot;

typedef struct {
    sparse_rows a;
    bool is_cholesky, adds_candidates, is_last;
    real shift;
    // The factors, and where each row has its diagonal.
    int64_t *starts;
    int32_t *indices, *diagonals;
    scalar *values;
    pivot *pivots, *new_pivots;
    // The same with candidates, in rows of fixed room. Unused places have the magnitude zero.
    int32_t *wide_lengths, *wide_indices;
    scalar *wide_values;
    float *magnitudes, *threshold;
    // Heaps: of the rows of U that a row merges, with their cursors, and of its best candidates.
    uint64_t *streams, *best;
    int32_t *cursors, *failed_row;
    unsigned *is_swept; // if set, a GPU sweeps in order: for each row, and then the count of those that have a thread
} ilu_state;

TEAM_INLINE int64_t wide_start(const ilu_state *s, int64_t row) { return 2 * s->starts[row] + EXTRA_CANDIDATES * row; }

// Without the underflow of squaring.
TEAM_INLINE real modulus(scalar x) { return IS_COMPLEX ? MATH(hypot)(to_complex(x).re, to_complex(x).im) : abs1(x); }

// A pivot is measured against A's diagonal entry, or where that is zero against its row. The shift moves the diagonal
// away from zero.
typedef struct {
    scalar shift;
    real size, largest;
} row_scale;

TEAM_INLINE row_scale scale_of_row(const ilu_state *s, int64_t row) {
    scalar diagonal = constant(0);
    real largest = 0;
    for (int64_t e = s->a.starts[row]; e < s->a.starts[row + 1]; e++) {
        largest = real_max(largest, modulus(value_at(&s->a, e)));
        diagonal = s->a.indices[e] == row ? value_at(&s->a, e) : diagonal;
    }
    real size = modulus(diagonal);
    scalar direction = size > 0 ? scale(diagonal, 1 / size) : constant(1);
    row_scale found = {scale(direction, s->shift * (s->is_cholesky ? size : largest)), size > 0 ? size : largest,
                       largest};
    return found;
}

// A later sweep may mend a bad pivot, so until the last it is only replaced.
TEAM_INLINE bool set_pivot(const ilu_state *s, int64_t row, scalar u, row_scale of_row) {
    real size = s->is_cholesky ? real_part(u) : modulus(u);
    bool is_sound = size > 16 * EPSILON * of_row.size && is_finite(size) && is_finite(1 / size);
    size = is_sound ? size : of_row.largest;
    pivot p = {is_sound && !s->is_cholesky ? scale(scale(conjugate(u), 1 / size), 1 / size) : from_real(1 / size),
               real_sqrt(size)};
    s->new_pivots[row] = p;
    return is_sound;
}

// The size of an entry of U, or of L times its pivot, in the matrix scaled to unit pivots.
TEAM_INLINE float magnitude_of(const ilu_state *s, int64_t row, int32_t column, real size) {
    float scaled = (float)(size / s->pivots[row].root / s->pivots[column].root);
    // Stencils have many equal entries. This breaks their ties, alike on both sides of the diagonal.
    return scaled < FLT_MAX / 2 ? scaled * (1 + (float)(row + column) / (float)s->a.rows / 128) : 0;
}

TEAM_INLINE void sift_down(uint64_t *heap, int count, int place, uint64_t item) {
    for (int child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] >= item)
            break;
        heap[place] = heap[child];
    }
    heap[place] = item;
}

TEAM_INLINE void make_heap(uint64_t *heap, int count) {
    for (int place = count / 2 - 1; place >= 0; place--)
        sift_down(heap, count, place, heap[place]);
}

// Keeps the `room` largest.
TEAM_INLINE int offer_candidate(uint64_t *best, int count, int room, float magnitude, int32_t column) {
    uint32_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    uint64_t item = (uint64_t)bits << 32 | (uint32_t)column;
    if (count == room) {
        if (item > best[0])
            sift_down(best, room, 0, item);
        return room;
    }
    best[count++] = item;
    if (count == room)
        make_heap(best, room);
    return count;
}

// Merges row i of A with the rows of U that L's row refers to, which gives A - L U in the order of its columns. The
// largest entries outside the pattern are left in `best`, as a heap of columns.
TEAM_INLINE int find_candidates(const ilu_state *s, int64_t row, uint64_t *best) {
    int64_t first = s->starts[row], e = s->a.starts[row], end = s->a.starts[row + 1];
    int length = (int)(s->starts[row + 1] - first), streams = 0, count = 0, known = 0;
    uint64_t *heap = s->streams + first;
    for (int p = 0; p < s->diagonals[row]; p++) {
        int32_t k = s->indices[first + p], cursor = s->cursors[first + p] = s->diagonals[k] + 1;
        int64_t left = s->starts[k + 1] - s->starts[k] - cursor;
        if (left > 0 && left <= LONGEST_SOURCE)
            heap[streams++] = (uint64_t)s->indices[s->starts[k] + cursor] << 32 | (uint32_t)p;
    }
    make_heap(heap, streams);
    while (streams > 0 || e < end) {
        int32_t column = MIN(streams > 0 ? (int32_t)(heap[0] >> 32) : INT32_MAX, e < end ? s->a.indices[e] : INT32_MAX);
        scalar residual = e < end && s->a.indices[e] == column ? value_at(&s->a, e++) : constant(0);
        while (streams > 0 && (int32_t)(heap[0] >> 32) == column) {
            uint32_t p = (uint32_t)heap[0];
            int32_t k = s->indices[first + p];
            int64_t place = s->starts[k] + s->cursors[first + p]++;
            residual = subtract_product(residual, s->values[first + p], s->values[place]);
            uint64_t next = place + 1 < s->starts[k + 1] ? (uint64_t)s->indices[place + 1] << 32 | p : heap[--streams];
            sift_down(heap, streams, 0, next);
        }
        while (known < length && s->indices[first + known] < column)
            known++;
        if (known == length || s->indices[first + known] != column)
            count = offer_candidate(best, count, length + EXTRA_CANDIDATES,
                                    magnitude_of(s, row, column, modulus(residual)), column);
    }
    for (int c = 0; c < count; c++)
        best[c] = (uint32_t)best[c];
    make_heap(best, count);
    return count;
}

// The next place whose index is at least `index`, given that the one at `place` is less.
TEAM_INLINE int64_t advance(const int32_t *indices, int64_t place, int64_t end, int32_t index) {
    return end - place > 32 ? lower_bound(indices, place + 1, end, index) : place + 1;
}

// Gaussian elimination of row i of A, within the given pattern, against the last sweep's U, or this sweep's from the
// row `fresh` on. False at a bad pivot.
TEAM_INLINE bool eliminate(const ilu_state *s, int64_t row, int64_t fresh, const int32_t *indices, int length,
                           scalar *values) {
    row_scale of_row = scale_of_row(s, row);
    int64_t e = s->a.starts[row], end = s->a.starts[row + 1];
    for (int p = 0; p < length; p++) {
        while (e < end && s->a.indices[e] < indices[p])
            e++;
        values[p] = e < end && s->a.indices[e] == indices[p] ? value_at(&s->a, e) : constant(0);
    }
    int p = 0;
    for (; indices[p] < row; p++) {
        int32_t k = indices[p];
        bool is_fresh = k >= fresh;
#if ON_GPU
        while (is_fresh && !load_and_acquire(&s->is_swept[k]))
            let_others_run();
#endif
        const scalar *u = is_fresh ? s->wide_values : s->values;
        scalar l = values[p] = multiply(values[p], (is_fresh ? s->new_pivots : s->pivots)[k].inverse);
        int64_t mine = p + 1, theirs = s->starts[k] + s->diagonals[k] + 1, their_end = s->starts[k + 1];
        while (mine < length && theirs < their_end) {
            int32_t my_index = indices[mine], their_index = s->indices[theirs];
            if (my_index < their_index)
                mine = advance(indices, mine, length, their_index);
            else if (their_index < my_index)
                theirs = advance(s->indices, theirs, their_end, my_index);
            else
                values[mine] = subtract_product(values[mine], l, u[theirs++]), mine++;
        }
    }
    values[p] = add(values[p], of_row.shift);
    return set_pivot(s, row, values[p], of_row);
}

// The new values go where the wide ones are, in the places of the old.
TEAM_INLINE void sweep_row(const ilu_state *s, int64_t row, int64_t fresh) {
    int64_t first = s->starts[row];
    eliminate(s, row, fresh, s->indices + first, (int)(s->starts[row + 1] - first), s->wide_values + first);
}

TEAM_INLINE void sweep_rows(const ilu_state *s, int64_t run) {
#if ON_GPU
    int64_t row = s->is_swept ? atomicAdd(&s->is_swept[s->a.rows], 1u) : run;
    sweep_row(s, row, s->is_swept ? 0 : row);
    if (s->is_swept)
        add_and_release(&s->is_swept[row], 1);
#else
    for (int64_t row = run * SWEEP_RUN; row < MIN((run + 1) * SWEEP_RUN, s->a.rows); row++)
        sweep_row(s, row, run * SWEEP_RUN);
#endif
}

// Adds the candidates, sweeps, and measures. In the last sweep, growth beyond 1/√ε counts as a breakdown.
TEAM_INLINE void widen_row(const ilu_state *s, int64_t row) {
    int64_t e = s->starts[row], end = s->starts[row + 1], first = wide_start(s, row);
    uint64_t *best = s->best + e + EXTRA_CANDIDATES * row;
    int32_t *indices = s->wide_indices + first;
    int count = s->adds_candidates ? find_candidates(s, row, best) : 0,
        length = s->wide_lengths[row] = count + (int)(end - e);
    for (int p = 0; p < length; p++) {
        bool is_new = count > 0 && (e == end || (int32_t)best[0] < s->indices[e]);
        indices[p] = is_new ? (int32_t)best[0] : s->indices[e++];
        if (is_new)
            count--, sift_down(best, count, 0, best[count]);
    }
    bool is_sound = eliminate(s, row, row, indices, length, s->wide_values + first);
    for (int p = 0; p < wide_start(s, row + 1) - first; p++) {
        float magnitude = 0;
        if (p < length) {
            real size = modulus(s->wide_values[first + p]), root = indices[p] < row ? s->pivots[indices[p]].root : 1;
            magnitude = magnitude_of(s, row, indices[p], size * root * root);
            is_sound &=
                is_finite(size) && (indices[p] >= row || size * root * real_sqrt(EPSILON) < s->new_pivots[row].root);
            magnitude = indices[p] == row ? INFINITY : s->is_last && s->is_cholesky && indices[p] > row ? 0 : magnitude;
        }
        s->magnitudes[first + p] = magnitude;
    }
    if (s->is_last && !is_sound)
        lower_to(s->failed_row, (int32_t)row);
}
