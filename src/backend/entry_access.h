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

TEAM_INLINE cplx finish_entry(const entry_source *s, pumice_type type, int64_t member, cplx x, int exponent) {
    bool is_finite_entry = is_complex_type(type) ? is_finite_scalar(x) : is_finite(x.re);
    x = times_power(conjugate_if(s->conjugates, x), exponent);
    if (!is_finite_entry && s->statuses && s->statuses[member] == PUMICE_OK)
        s->statuses[member] = s->if_not_finite;
    return complex_of(x.re, is_complex_type(type) ? x.im : 0);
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
    totals->largest = real_max((is_real ? is_finite(part) : is_finite_scalar(x)) ? part : INFINITY, totals->largest);
    if (with_sums) {
        double size = is_real ? part : modulus(x);
        totals->sum += size;
        totals->lesser_sum += size * power_of_two(-LESSER_EXPONENT);
        totals->squares += size * size;
    }
}

TEAM_INLINE void put_totals(const entry_pass *p, int64_t member, int64_t i, row_totals totals) {
    int exponent = unit_exponent(totals.largest);
    if (p->to.data)
        *index_at(&p->to, member, i) = exponent;
    if (!p->sizes)
        return;
    cplx sum = is_finite(totals.sum) ? times_power(complex_constant(totals.sum), exponent)
                                     : times_power(complex_constant(totals.lesser_sum), exponent + LESSER_EXPONENT);
    row_size size = {totals.largest, (float)sum.re, (float)(totals.squares / (totals.largest * totals.largest) - 1)};
    p->sizes[member * p->from.a.rows + i] = size;
}
