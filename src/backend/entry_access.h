// What the passes of entries.h do with one entry, on the CPU and the GPU. `type` is the source's, as a constant.
#pragma once

#include "backend/entries.h"
#include "backend/wide.h"

typedef struct {
    int64_t index;
    int exponent;
} source_line;

TEAM_INLINE source_line line_at(const line_map *map, int64_t member, int64_t i) {
    source_line line = {map->order.data ? *index_at(&map->order, member, i) : i, 0};
    if (map->exponents.data)
        line.exponent = *index_at(&map->exponents, member, line.index) * (map->divides ? -1 : 1);
    return line;
}

TEAM_INLINE bool is_stored(const entry_source *s, int64_t i, int64_t j) {
    return s->half == LOWER_HALF ? i >= j : i <= j;
}

// Reading is in two steps, so that a GPU thread can have several loads in flight.
TEAM_INLINE cplx fetch_entry(const entry_source *s, pumice_type type, int64_t member, int64_t i, int64_t j) {
    if (s->part == WHOLE_MATRIX)
        return load_wide(type, s->a.data, entry_index(&s->a, member, i, j));
    if (s->part == IDENTITY_MATRIX || (s->part == UNIT_HALF && i == j))
        return complex_constant(i == j);
    if (!is_stored(s, i, j) && s->part != MIRRORED_HALF)
        return complex_constant(0);
    bool is_direct = is_stored(s, i, j);
    cplx x = load_wide(type, s->a.data, entry_index(&s->a, member, is_direct ? i : j, is_direct ? j : i));
    return complex_of(x.re, i == j && s->part != ONE_HALF ? 0 : is_direct ? x.im : -x.im);
}

TEAM_INLINE bool is_finite_entry(pumice_type type, cplx x) {
    return is_complex_type(type) ? is_finite_scalar(x) : is_finite(x.re);
}

TEAM_INLINE cplx finish_entry(const entry_source *s, pumice_type type, cplx x, int exponent) {
    x = times_power(conjugate_if(s->conjugates, x), exponent);
    return complex_of(x.re, is_complex_type(type) ? x.im : 0);
}

TEAM_INLINE void note_finiteness(const entry_source *s, int64_t member, bool is_all_finite) {
    if (!is_all_finite && s->statuses && s->statuses[member] == PUMICE_OK)
        s->statuses[member] = s->if_not_finite;
}

// Most tiles are of one of two kinds, for which a pass with constants in place of its options runs much faster.
typedef enum { MIXED_TILE, STORED_TILE, ZERO_TILE } tile_kind;

TEAM_INLINE tile_kind kind_of_tile(const entry_source *s, int64_t top, int64_t left, int side) {
    if (top + side > s->a.rows || left + side > s->a.columns || s->rows.order.data || s->columns.order.data)
        return MIXED_TILE;
    if (s->part == WHOLE_MATRIX || (top != left && s->part != IDENTITY_MATRIX && is_stored(s, top, left)))
        return STORED_TILE;
    return top != left && s->part != MIRRORED_HALF ? ZERO_TILE : MIXED_TILE;
}

TEAM_INLINE entry_pass pass_for_tile(entry_pass p, tile_kind kind) {
    if (kind == STORED_TILE) {
        p.from.part = WHOLE_MATRIX;
        p.from.rows.order.data = p.from.columns.order.data = NULL;
    }
    return p;
}

TEAM_INLINE void put_entry(const entry_pass *p, pumice_type type, int64_t member, int64_t i, int64_t j, cplx x) {
    int64_t index = entry_index(&p->to, member, i, j);
    store_wide(type, p->to.data, index, p->adds ? add(x, load_wide(type, p->to.data, index)) : x);
}

// The second sum is scaled down, and serves where the first overflows.
typedef struct {
    double largest, sum, lesser_sum, squares;
} row_totals;

#define LESSER_EXPONENT 64

TEAM_INLINE row_totals combine_totals(row_totals x, row_totals y) {
    row_totals both = {real_max(x.largest, y.largest), x.sum + y.sum, x.lesser_sum + y.lesser_sum,
                       x.squares + y.squares};
    return both;
}

TEAM_INLINE void count_entry(row_totals *totals, pumice_type type, cplx x, bool with_sums) {
    bool is_real = !is_complex_type(type);
    double part = is_real ? fabs(x.re) : largest_part(x);
    totals->largest = real_max(is_finite_entry(type, x) ? part : INFINITY, totals->largest);
    if (with_sums) {
        double size = is_real ? part : modulus(x);
        totals->sum += size;
        totals->lesser_sum += size * power_of_two(-LESSER_EXPONENT);
        totals->squares += size * size;
    }
}

// Loads are issued this many at a time, so that their latencies overlap.
#define SPAN_BATCH (ON_GPU ? 8 : 1)

// Entries first, first + step, ... before `end` of the line at `start`, which are `stride` apart in memory.
TEAM_INLINE void count_span(row_totals *totals, const entry_source *s, pumice_type type, int64_t member, int64_t start,
                            int64_t stride, int first, int end, int step, bool with_sums, bool is_scaled) {
    const int32_t *exponents = is_scaled ? index_at(&s->columns.exponents, member, 0) : NULL;
    int sign = s->columns.divides ? -1 : 1;
    NOT_UNROLLED
    for (int j = first; j < end; j += SPAN_BATCH * step) {
        cplx x[SPAN_BATCH];
        int e[SPAN_BATCH];
        UNROLLED
        for (int k = 0; k < SPAN_BATCH; k++) {
            bool is_inside = k * step < end - j;
            x[k] =
                is_inside ? load_wide(type, s->a.data, start + j * stride + k * (step * stride)) : complex_constant(0);
            e[k] = is_inside && is_scaled ? exponents[(j + k * step) * s->columns.exponents.row_stride] : 0;
        }
        UNROLLED
        for (int k = 0; k < SPAN_BATCH; k++)
            count_entry(totals, type, is_scaled ? times_power(x[k], sign * e[k]) : x[k], with_sums);
    }
}

// Every `step`th of the columns from `first` to `end` in row i of the matrix, from the one of that `rank`. The order of
// the columns does not matter here, and the row's own exponent is left for later.
TEAM_INLINE void count_columns(row_totals *totals, const entry_pass *p, pumice_type type, int64_t member, int i,
                               int first, int end, int rank, int step) {
    const entry_source *s = &p->from;
    bool is_whole = s->part == WHOLE_MATRIX, is_scaled = s->columns.exponents.data != NULL;
    NOT_UNROLLED
    for (int side = 0; side < (s->part == MIRRORED_HALF ? 2 : 1); side++) { // the stored one, then its mirror image
        bool is_left = (s->half == LOWER_HALF) == (side == 0);
        int from = (is_whole || is_left ? first : MAX(first, i + 1)) + rank,
            to = is_whole || !is_left ? end : MIN(end, i);
        int64_t start = entry_index(&s->a, member, side ? 0 : i, side ? i : 0);
        int64_t stride = side ? s->a.row_stride : s->a.column_stride;
        if (is_scaled && p->sizes)
            count_span(totals, s, type, member, start, stride, from, to, step, true, true);
        else if (is_scaled)
            count_span(totals, s, type, member, start, stride, from, to, step, false, true);
        else
            count_span(totals, s, type, member, start, stride, from, to, step, p->sizes != NULL, false);
    }
    if (!is_whole && rank == 0 && first <= i && i < end) {
        int exponent = is_scaled ? *index_at(&s->columns.exponents, member, i) : 0;
        cplx x = times_power(fetch_entry(s, type, member, i, i), s->columns.divides ? -exponent : exponent);
        count_entry(totals, type, x, true);
    }
}

TEAM_INLINE void put_totals(const entry_pass *p, int64_t member, int64_t i, int row_exponent, row_totals totals) {
    int exponent = unit_exponent(totals.largest);
    note_finiteness(&p->from, member, is_finite(totals.largest));
    if (p->to.data)
        *index_at(&p->to, member, i) = totals.largest > 0 ? exponent - row_exponent : 0;
    if (!p->sizes)
        return;
    cplx sum = is_finite(totals.sum) ? times_power(complex_constant(totals.sum), exponent)
                                     : times_power(complex_constant(totals.lesser_sum), exponent + LESSER_EXPONENT);
    row_size size = {times_power(complex_constant(totals.largest), row_exponent).re, (float)sum.re,
                     (float)(totals.squares / (totals.largest * totals.largest) - 1)};
    p->sizes[member * p->from.a.rows + i] = size;
}
