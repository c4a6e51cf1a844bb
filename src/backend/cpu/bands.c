// A vector holds four real or two complex entries, widened to double. Neighbours in memory are loaded at once and
// others gathered, so one loop serves every layout and order. A half is cut out by a mask, without branches.
#include "backend/cpu/bands.h"

#include <stdlib.h>

#include "core/arena.h"

#ifdef __x86_64__
#define WITH_AND_WITHOUT_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define WITH_AND_WITHOUT_AVX2
#endif

#define WORDS 4
// Columns whose powers of two are found at a time.
#define SPAN 256
// A pass across the lines of memory reads this many of them side by side, and fetches the next so many ahead.
#define LINES 16
#define CACHE_LINE_BYTES 64
// A smaller matrix is in the cache already.
#define FAR_ENTRIES 65536
// Two powers of two within this exponent have an exact product.
#define MODEST_EXPONENT 500

typedef double quad __attribute__((vector_size(WORDS * sizeof(double))));
typedef float single_quad __attribute__((vector_size(WORDS * sizeof(float))));
typedef int64_t quad_bits __attribute__((vector_size(sizeof(quad))));

INLINE int entries_of(pumice_type type) { return WORDS / parts_of(type); }
INLINE int64_t bytes_of(pumice_type type) { return parts_of(type) * (is_single(type) ? 4 : 8); }

INLINE quad masked(quad x, quad_bits mask) { return (quad)((quad_bits)x & mask); }
INLINE quad partners(quad x) { return (quad){x[1], x[0], x[3], x[2]}; }

// The entries at these distances in bytes, or if they are neighbours from the first of those on.
INLINE quad load_quad(pumice_type type, const char *line, const int64_t *places, bool are_neighbours) {
    const char *at[WORDS];
    UNROLLED
    for (int k = 0; k < WORDS; k++) {
        int64_t word_bytes = bytes_of(type) / parts_of(type);
        at[k] = line + (are_neighbours ? places[0] + k * word_bytes
                                       : places[k / parts_of(type)] + k % parts_of(type) * word_bytes);
    }
    if (is_single(type))
        return (quad){*(const float *)at[0], *(const float *)at[1], *(const float *)at[2], *(const float *)at[3]};
    return (quad){*(const double *)at[0], *(const double *)at[1], *(const double *)at[2], *(const double *)at[3]};
}

INLINE void store_quad(pumice_type type, char *to, quad x) {
    single_quad rounded = __builtin_convertvector(x, single_quad);
    if (is_single(type))
        memcpy(to, &rounded, sizeof rounded);
    else
        memcpy(to, &x, sizeof x);
}

// False if an exponent is too large to be used as one factor.
INLINE bool find_power(source_line line, double *power) {
    *power = power_of_two(line.exponent);
    return abs(line.exponent) <= MODEST_EXPONENT;
}

INLINE bool is_far(const pumice_matrix *a) { return a->rows * a->columns > FAR_ENTRIES; }

// A band's part of a line that lies along memory.
INLINE void prefetch_band(const char *line, pumice_type type) {
    UNROLLED
    for (int64_t k = 0; k < BAND * bytes_of(type); k += CACHE_LINE_BYTES)
        __builtin_prefetch(line + k);
}

// Entry (i, j) of a half is read if side (j - i) >= gap. The diagonal is left out unless it is taken as it is.
typedef struct {
    int side, gap;
} stored_region;

INLINE stored_region region_of(const entry_source *s) {
    bool has_plain_diagonal = s->part == ONE_HALF || (s->part == REAL_HALF && !is_complex_type(s->a.type));
    return s->part == WHOLE_MATRIX ? (stored_region){0, 0}
                                   : (stored_region){s->half == UPPER_HALF ? 1 : -1, !has_plain_diagonal};
}

// The columns in which these rows have stored entries.
INLINE int64_t left_end(stored_region r, int64_t top, int64_t columns) { return r.side > 0 ? MIN(top, columns) : 0; }
INLINE int64_t right_end(stored_region r, int64_t end, int64_t columns) {
    return r.side < 0 ? MIN(end, columns) : columns;
}

// ---- Copying ----

// Of some rows or columns: where they lie in the source, their factors, and their sides of the region's inequality.
typedef struct {
    const char *from[BAND];
    double powers[BAND], levels[BAND];
    char *to;
    int64_t to_stride;
    int count;
} row_table;

typedef struct {
    int64_t places[SPAN];
    double powers[2 * SPAN], levels[2 * SPAN]; // for each word
    int count;
} column_table;

INLINE bool list_columns(const entry_source *s, pumice_type type, int64_t member, int64_t left, column_table *t) {
    bool is_modest = true;
    int side = region_of(s).side;
    for (int j = 0; j < t->count; j++) {
        source_line line = line_at(&s->columns, member, left + j);
        double *powers = t->powers + j * parts_of(type), *levels = t->levels + j * parts_of(type);
        t->places[j] = line.index * s->a.column_stride * bytes_of(type);
        is_modest &= find_power(line, powers);
        levels[0] = (double)(side * (left + j));
        if (is_complex_type(type))
            powers[1] = s->conjugates ? -powers[0] : powers[0], levels[1] = levels[0];
    }
    return is_modest;
}

// Returns bits that are set if an entry was not finite.
INLINE quad_bits map_quad(pumice_type type, pumice_type to_type, const row_table *rows, int i, const column_table *t,
                          int j, quad x, char *to) {
    quad powers, levels;
    memcpy(&powers, t->powers + j * parts_of(type), sizeof powers);
    memcpy(&levels, t->levels + j * parts_of(type), sizeof levels);
    quad_bits is_read = levels >= rows->levels[i];
    store_quad(to_type, to, masked(x * (powers * rows->powers[i]), is_read));
    return (quad_bits)(x * 0 != 0) & is_read;
}

// The last vector of a row overlaps the one before it.
INLINE bool map_span(const entry_pass *p, pumice_type type, pumice_type to_type, const row_table *restrict rows,
                     const column_table *restrict t) {
    const int step = entries_of(type), last = t->count - step;
    bool is_along = p->from.a.column_stride == 1 && !p->from.columns.order.data;
    bool is_by_rows = llabs(p->from.a.column_stride) <= llabs(p->from.a.row_stride);
    bool fetches = p->from.a.row_stride == 1 && is_far(&p->from.a);
    quad_bits faults = {0};
    for (int i = 0; is_along && i < rows->count; i++) {
        const char *from = rows->from[i] + t->places[0];
        char *to = rows->to + i * rows->to_stride;
        for (int next = 0; next < t->count; next += step) {
            int j = MIN(next, last);
            quad x = load_quad(type, from, (int64_t[]){j * bytes_of(type)}, true);
            faults |= map_quad(type, to_type, rows, i, t, j, x, to + j * bytes_of(to_type));
        }
    }
    for (int i = 0; !is_along && is_by_rows && i < rows->count; i++) {
        char *to = rows->to + i * rows->to_stride;
        for (int next = 0; next < t->count; next += step) {
            int j = MIN(next, last);
            quad x = load_quad(type, rows->from[i], t->places + j, false);
            faults |= map_quad(type, to_type, rows, i, t, j, x, to + j * bytes_of(to_type));
        }
    }
    for (int next = 0; !is_along && !is_by_rows && next < t->count; next += 2 * step) {
        int j[2] = {MIN(next, last), MIN(next + step, last)};
        for (int ahead = next + LINES; fetches && ahead < MIN(next + LINES + 2 * step, t->count); ahead++)
            prefetch_band(rows->from[0] + t->places[ahead], type);
        char *to = rows->to;
        for (int i = 0; i < rows->count; i++, to += rows->to_stride) {
            UNROLLED
            for (int k = 0; k < 2; k++) {
                quad x = load_quad(type, rows->from[i], t->places + j[k], false);
                faults |= map_quad(type, to_type, rows, i, t, j[k], x, to + j[k] * bytes_of(to_type));
            }
        }
    }
    return !(faults[0] | faults[1] | faults[2] | faults[3]);
}

INLINE bool map_columns(const entry_pass *p, pumice_type type, pumice_type to_type, const band *b, row_table *rows,
                        int64_t left, int64_t end) {
    column_table t;
    for (char *to = rows->to; left < end; left += t.count) {
        t.count = (int)(end - left <= SPAN ? end - left : MIN(SPAN, end - left - WORDS));
        rows->to = to + left * bytes_of(to_type);
        if (!list_columns(&p->from, type, b->member, left, &t))
            return false;
        note_finiteness(&p->from, b->member, map_span(p, type, to_type, rows, &t));
    }
    return true;
}

WITH_AND_WITHOUT_AVX2 static bool map_columns_by_type(const entry_pass *p, const band *b, row_table *rows, int64_t left,
                                                      int64_t end) {
    bool narrows = is_single(p->to.type);
    switch (p->from.a.type) {
    case PUMICE_FLOAT32:
        return narrows && map_columns(p, PUMICE_FLOAT32, PUMICE_FLOAT32, b, rows, left, end);
    case PUMICE_COMPLEX64:
        return narrows && map_columns(p, PUMICE_COMPLEX64, PUMICE_COMPLEX64, b, rows, left, end);
    case PUMICE_FLOAT64:
        return narrows ? map_columns(p, PUMICE_FLOAT64, PUMICE_FLOAT32, b, rows, left, end)
                       : map_columns(p, PUMICE_FLOAT64, PUMICE_FLOAT64, b, rows, left, end);
    default:
        return narrows ? map_columns(p, PUMICE_COMPLEX128, PUMICE_COMPLEX64, b, rows, left, end)
                       : map_columns(p, PUMICE_COMPLEX128, PUMICE_COMPLEX128, b, rows, left, end);
    }
}

// In place, an entry may be mapped twice, so it must stay as it is.
static bool can_map(const entry_pass *p) {
    const entry_source *s = &p->from;
    bool is_scaled = s->rows.exponents.data || s->columns.exponents.data || s->conjugates;
    bool is_ordered = s->rows.order.data || s->columns.order.data;
    return s->a.type < FLOATING_TYPES && p->to.type < FLOATING_TYPES && parts_of(s->a.type) == parts_of(p->to.type) &&
           p->to.column_stride == 1 && p->to.columns >= entries_of(p->to.type) && !p->adds &&
           s->part != MIRRORED_HALF && (s->part == WHOLE_MATRIX || !is_ordered) &&
           (s->part == IDENTITY_MATRIX || s->a.data != p->to.data || (!is_scaled && s->part <= ONE_HALF));
}

static void map_diagonal(const entry_pass *p, const band *b) {
    const entry_source *s = &p->from;
    for (int64_t i = b->first; i < MIN(b->first + b->count, s->a.columns); i++) {
        cplx x = fetch_entry(s, s->a.type, b->member, i, i);
        int exponent = b->rows[i - b->first].exponent + line_at(&s->columns, b->member, i).exponent;
        note_finiteness(s, b->member, is_finite_scalar(x));
        put_entry(p, p->to.type, b->member, i, i, finish_entry(s, s->a.type, x, exponent));
    }
}

bool map_band_in_vectors(const entry_pass *p, const band *b) {
    const entry_source *s = &p->from;
    if (!can_map(p))
        return false;
    stored_region region = region_of(s);
    int64_t size = bytes_of(p->to.type), n = p->to.columns, step = entries_of(p->to.type);
    int64_t left = MIN(left_end(region, b->first, n), n - step);
    int64_t end = s->part == IDENTITY_MATRIX ? left : MAX(right_end(region, b->first + b->count, n), step);
    row_table rows;
    rows.to = (char *)p->to.data + entry_index(&p->to, b->member, b->first, 0) * size;
    rows.to_stride = p->to.row_stride * size, rows.count = b->count;
    for (int i = 0; i < b->count; i++) {
        rows.from[i] = (char *)s->a.data + entry_index(&s->a, b->member, b->rows[i].index, 0) * bytes_of(s->a.type);
        rows.levels[i] = (double)(region.side * (b->first + i) + region.gap);
        if (!find_power(b->rows[i], &rows.powers[i]))
            return false;
        if (left > 0)
            memset(rows.to + i * rows.to_stride, 0, left * size);
        if (end < n)
            memset(rows.to + i * rows.to_stride + end * size, 0, (n - end) * size);
    }
    if (left < end && !map_columns_by_type(p, b, &rows, left, end))
        return false;
    if (region.gap > 0)
        map_diagonal(p, b);
    return true;
}

// ---- Measuring: each row has a lane, or a pair of them ----

// Two vectors at a time hide the latency of their totals.
#define GROUP 2

typedef struct {
    quad_bits largest; // sizes are ordered like their bits, with NaN last
    quad sum, squares;
} lane_totals;

INLINE lane_totals count_quad(lane_totals totals, pumice_type type, quad x, bool with_sums) {
    quad_bits part = (quad_bits)x & INT64_MAX, is_larger = part > totals.largest;
    totals.largest = (part & is_larger) | (totals.largest & ~is_larger);
    if (with_sums) {
        quad square = is_complex_type(type) ? x * x + partners(x * x) : x * x;
        totals.squares += square;
        totals.sum += is_complex_type(type) ? (quad){sqrt(square[0]), 0, sqrt(square[2]), 0} : (quad)part;
    }
    return totals;
}

// What one sweep over a band reads: the source's stored entries, or their mirror images.
typedef struct {
    const char *data;
    int64_t row_step, column_step; // in bytes
    stored_region region;
    int64_t top;
    int rows;
    const double *powers; // of the columns from `left` on
    int64_t left, end;
} sweep;

// Lanes beyond the band repeat its last row.
INLINE void count_group(const sweep *s, int first, pumice_type type, bool are_neighbours, bool with_sums,
                        lane_totals *result) {
    const int step = entries_of(type);
    int64_t places[GROUP * WORDS], top = s->top + first;
    quad levels[GROUP];
    UNROLLED
    for (int k = 0; k < GROUP * step; k++)
        places[k] = MIN(top + k, s->top + s->rows - 1) * s->row_step;
    UNROLLED
    for (int k = 0; k < GROUP; k++)
        levels[k] = ((is_complex_type(type) ? (quad){0, 0, 1, 1} : (quad){0, 1, 2, 3}) + (double)(top + k * step)) *
                        (double)s->region.side +
                    (double)s->region.gap;
    lane_totals totals[GROUP];
    UNROLLED
    for (int k = 0; k < GROUP; k++)
        totals[k] = (lane_totals){result[k].largest, result[k].sum, result[k].squares};
    int64_t j = MAX(s->left, left_end(s->region, top, s->end)), end = right_end(s->region, top + GROUP * step, s->end);
    quad level = (quad){0} + (double)(s->region.side * j);
    for (; j < end; j++, level += (double)s->region.side) {
        UNROLLED
        for (int k = 0; k < GROUP; k++) {
            quad x = load_quad(type, s->data + j * s->column_step, places + k * step, are_neighbours);
            totals[k] = count_quad(totals[k], type, masked(x * s->powers[j - s->left], level >= levels[k]), with_sums);
        }
    }
    UNROLLED
    for (int k = 0; k < GROUP; k++)
        result[k].largest = totals[k].largest, result[k].sum = totals[k].sum, result[k].squares = totals[k].squares;
}

INLINE void count_sweep(const sweep *s, pumice_type type, bool with_sums, lane_totals *totals) {
    for (int first = 0, rows = GROUP * entries_of(type); first < s->rows; first += rows, totals += GROUP) {
        if (s->row_step == bytes_of(type) && first + rows <= s->rows)
            count_group(s, first, type, true, with_sums, totals);
        else
            count_group(s, first, type, false, with_sums, totals);
    }
}

INLINE bool count_lanes(const entry_pass *p, const band *b, pumice_type type, bool is_mirrored, lane_totals *totals) {
    const entry_source *from = &p->from;
    pumice_matrix a = is_mirrored ? transpose(from->a) : from->a;
    double powers[SPAN];
    sweep s = {(const char *)a.data + b->member * a.batch_stride * bytes_of(type),
               a.row_stride * bytes_of(type),
               a.column_stride * bytes_of(type),
               region_of(from),
               b->first,
               b->count,
               powers};
    s.region.side *= is_mirrored ? -1 : 1;
    bool fetches = a.row_stride == 1 && is_far(&a);
    int64_t end = right_end(s.region, b->first + b->count, a.columns);
    for (s.left = left_end(s.region, b->first, end); s.left < end; s.left = s.end) {
        s.end = MIN(end, s.left + (fetches ? LINES : SPAN));
        for (int64_t j = s.left; j < s.end; j++) {
            if (!find_power(line_at(&from->columns, b->member, j), &powers[j - s.left]))
                return false;
            if (fetches)
                prefetch_band(s.data + s.top * s.row_step + MIN(j + LINES, end - 1) * s.column_step, type);
        }
        if (p->sizes && !from->skips_sums)
            count_sweep(&s, type, true, totals);
        else
            count_sweep(&s, type, false, totals);
    }
    return true;
}

WITH_AND_WITHOUT_AVX2 static bool count_lanes_by_type(const entry_pass *p, const band *b, bool is_mirrored,
                                                      lane_totals *totals) {
    switch (p->from.a.type) {
    case PUMICE_FLOAT32:
        return count_lanes(p, b, PUMICE_FLOAT32, is_mirrored, totals);
    case PUMICE_FLOAT64:
        return count_lanes(p, b, PUMICE_FLOAT64, is_mirrored, totals);
    case PUMICE_COMPLEX64:
        return count_lanes(p, b, PUMICE_COMPLEX64, is_mirrored, totals);
    default:
        return count_lanes(p, b, PUMICE_COMPLEX128, is_mirrored, totals);
    }
}

bool count_band_in_vectors(const entry_pass *p, const band *b, row_totals *totals) {
    const entry_source *s = &p->from;
    if (s->part == IDENTITY_MATRIX || s->rows.order.data || s->columns.order.data)
        return false;
    int parts = parts_of(s->a.type);
    lane_totals lanes[2 * BAND / WORDS];
    memset(lanes, 0, divide_up(parts * b->count, GROUP * WORDS) * GROUP * sizeof *lanes);
    if (!count_lanes_by_type(p, b, false, lanes) ||
        (s->part == MIRRORED_HALF && !count_lanes_by_type(p, b, true, lanes)))
        return false;
    for (int i = 0; i < b->count; i++) {
        unsigned lane = (unsigned)(i * parts) % WORDS;
        const lane_totals *t = &lanes[(unsigned)(i * parts) / WORDS];
        int64_t largest = MAX(t->largest[lane], t->largest[lane + parts - 1]), row = b->first + i;
        totals[i] = (row_totals){0, t->sum[lane], 0, t->squares[lane]};
        memcpy(&totals[i].largest, &largest, sizeof largest);
        if (region_of(s).gap > 0 && row < s->a.columns && !isnan(totals[i].largest)) {
            cplx x = fetch_entry(s, s->a.type, b->member, row, row);
            count_entry(&totals[i], s->a.type, times_power(x, line_at(&s->columns, b->member, row).exponent), true);
        }
    }
    return true;
}
