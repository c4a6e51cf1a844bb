// The passes of entries.h, and their loops for the CPU: a thread takes a band of rows, a tile at a time, so that any
// two layouts stay in cache.
#include <stdlib.h>

#include "backend/cpu/real_tiles.h"
#include "backend/for_each.h"

#define BAND 32
// Columns whose powers of two are found at a time.
#define SPAN 512
// Columns by which a pass across memory fetches ahead.
#define AHEAD 16
// A thread is worth starting for this many entries.
#define ENTRIES_PER_THREAD 131072

entry_source transposed_source(entry_source from) {
    line_map rows = from.rows;
    from.a = transpose(from.a);
    from.half = from.half == LOWER_HALF ? UPPER_HALF : LOWER_HALF;
    from.rows = from.columns;
    from.columns = rows;
    return from;
}

// Some rows of one member.
typedef struct {
    int64_t member, first;
    int count;
    source_line rows[BAND];
} band;

static void find_lines(const line_map *map, int64_t member, int64_t first, int count, source_line *lines) {
    for (int k = 0; k < count; k++)
        lines[k] = line_at(map, member, first + k);
}

static void find_band(const entry_source *from, int64_t item, band *b) {
    int64_t bands = divide_up(from->a.rows, BAND);
    b->member = item / bands;
    b->first = item % bands * BAND;
    b->count = (int)MIN(BAND, from->a.rows - b->first);
    find_lines(&from->rows, b->member, b->first, b->count, b->rows);
}

static bool map_any_tile(const entry_pass *p, const band *b, int64_t left, const source_line *columns, int count) {
    pumice_type type = p->from.a.type;
    bool is_all_finite = true;
    for (int i = 0; i < b->count; i++) {
        for (int j = 0; j < count; j++) {
            cplx x = fetch_entry(&p->from, type, b->member, b->rows[i].index, columns[j].index);
            is_all_finite &= is_finite_entry(type, x);
            put_entry(p, p->to.type, b->member, b->first + i, left + j,
                      finish_entry(&p->from, type, x, b->rows[i].exponent + columns[j].exponent));
        }
    }
    return is_all_finite;
}

static bool is_plain_real(pumice_type type) { return type == PUMICE_FLOAT32 || type == PUMICE_FLOAT64; }

static bool map_real_tile(const entry_pass *p, const band *b, int64_t left, int count, const double *row_powers,
                          const double *powers) {
    bool is_all_finite = true;
    for (int i = 0; i < b->count; i++) {
        int64_t from = entry_index(&p->from.a, b->member, b->rows[i].index, left);
        int64_t to = entry_index(&p->to, b->member, b->first + i, left);
        int64_t ahead = left + BAND + i % RUN * (BAND / RUN); // rows that share a cache line share the next tile
        for (int64_t j = ahead; p->from.a.row_stride == 1 && j < MIN(ahead + BAND / RUN, p->from.a.columns); j++)
            prefetch_entry(&p->from.a, b->member, b->rows[i].index, j, p->from.a.type);
        if (p->from.a.type == PUMICE_FLOAT32)
            is_all_finite &= map_real_line(p, PUMICE_FLOAT32, p->to.type, from, to, count, row_powers[i], powers);
        else if (p->to.type == PUMICE_FLOAT32)
            is_all_finite &= map_real_line(p, PUMICE_FLOAT64, PUMICE_FLOAT32, from, to, count, row_powers[i], powers);
        else
            is_all_finite &= map_real_line(p, PUMICE_FLOAT64, PUMICE_FLOAT64, from, to, count, row_powers[i], powers);
    }
    return is_all_finite;
}

static void map_band(int64_t item, int thread, void *argument) {
    (void)thread;
    const entry_pass *p = argument;
    band b;
    source_line columns[BAND];
    double row_powers[BAND], powers[BAND];
    find_band(&p->from, item, &b);
    bool is_real = is_plain_real(p->from.a.type) && is_plain_real(p->to.type) && p->to.column_stride == 1 && !p->adds &&
                   !p->from.columns.order.data && find_powers(b.rows, b.count, row_powers);
    for (int64_t left = 0; left < p->from.a.columns; left += BAND) {
        int count = (int)MIN(BAND, p->from.a.columns - left);
        find_lines(&p->from.columns, b.member, left, count, columns);
        bool is_whole = p->from.part == WHOLE_MATRIX || kind_of_tile(&p->from, b.first, left, BAND) == STORED_TILE;
        note_finiteness(&p->from, b.member,
                        is_real && is_whole && find_powers(columns, count, powers)
                            ? map_real_tile(p, &b, left, count, row_powers, powers)
                            : map_any_tile(p, &b, left, columns, count));
    }
}

// Columns `left` to `end` of a band whose rows or columns lie along memory: in runs, and what is left entry by entry.
INLINE void count_real_span(row_totals *totals, const entry_pass *p, pumice_type type, const band *b, int left, int end,
                            const double *powers) {
    const pumice_matrix *a = &p->from.a;
    int across = a->column_stride == 1 ? 0 : b->count / RUN * RUN; // rows that are counted side by side
    run_totals side_by_side[BAND / RUN] = {0};
    for (int j = left; across > 0 && j < end; j++) {
        for (int i = 0; i < across; i += RUN) {
            prefetch_entry(a, b->member, b->first + i, MIN(j + AHEAD, a->columns - 1), type);
            count_run(&side_by_side[i / RUN], type, a->data, entry_index(a, b->member, b->first + i, j),
                      powers + j - left, 0);
        }
    }
    for (int i = 0; i < across; i++)
        totals[i] = combine_totals(totals[i], total_of_run(&side_by_side[i / RUN], i % RUN));
    for (int i = across; i < b->count; i++) {
        int row = (int)b->first + i, from = left, to = left;
        if (a->column_stride == 1) { // of a half, the part off the diagonal
            from = p->from.part != WHOLE_MATRIX && p->from.half == UPPER_HALF ? MIN(MAX(left, row + 1), end) : left;
            to = p->from.part != WHOLE_MATRIX && p->from.half == LOWER_HALF ? MAX(MIN(end, row), left) : end;
            to -= (to - from) % RUN;
        }
        run_totals runs = {0};
        for (int j = from; j < to; j += RUN)
            count_run(&runs, type, a->data, entry_index(a, b->member, row, j), powers + j - left, 1);
        row_totals sums = totals[i];
        for (int k = 0; k < RUN; k++)
            sums = combine_totals(sums, total_of_run(&runs, k));
        count_columns(&sums, p, type, b->member, row, left, from, 0, 1);
        count_columns(&sums, p, type, b->member, row, to, end, 0, 1);
        totals[i] = sums;
    }
}

// False if the band must be counted entry by entry.
FOR_EACH_VECTOR_UNIT static bool count_real_band(row_totals *totals, const entry_pass *p, const band *b) {
    const entry_source *s = &p->from;
    bool is_along = s->a.column_stride == 1 ? s->part == WHOLE_MATRIX || s->part == ONE_HALF
                                            : s->a.row_stride == 1 && s->part == WHOLE_MATRIX;
    if (!is_plain_real(s->a.type) || !is_along || s->rows.order.data || s->columns.order.data)
        return false;
    for (int left = 0, n = (int)s->a.columns; left < n; left += SPAN) {
        source_line columns[SPAN];
        double powers[SPAN];
        int end = MIN(n, left + SPAN);
        find_lines(&s->columns, b->member, left, end - left, columns);
        if (!find_powers(columns, end - left, powers))
            return false;
        if (s->a.type == PUMICE_FLOAT64)
            count_real_span(totals, p, PUMICE_FLOAT64, b, left, end, powers);
        else
            count_real_span(totals, p, PUMICE_FLOAT32, b, left, end, powers);
    }
    return true;
}

// Rows that lie along memory are read whole.
static void count_any_band(row_totals *totals, const entry_pass *p, const band *b) {
    int n = (int)p->from.a.columns;
    int span = llabs(p->from.a.column_stride) == 1 && p->from.part != MIRRORED_HALF ? n : BAND;
    memset(totals, 0, BAND * sizeof *totals);
    for (int left = 0; left < n; left += span) {
        for (int i = 0; i < b->count; i++) {
            row_totals sums = totals[i];
            count_columns(&sums, p, p->from.a.type, b->member, (int)b->rows[i].index, left, MIN(n, left + span), 0, 1);
            totals[i] = sums;
        }
    }
}

static void measure_band(int64_t item, int thread, void *argument) {
    (void)thread;
    const entry_pass *p = argument;
    band b;
    row_totals totals[BAND] = {0};
    find_band(&p->from, item, &b);
    if (!count_real_band(totals, p, &b))
        count_any_band(totals, p, &b);
    for (int i = 0; i < b.count; i++)
        put_totals(p, b.member, b.first + i, b.rows[i].exponent, totals[i]);
}

static pumice_status run_bands(entry_pass *pass, void (*body)(int64_t, int, void *)) {
    pumice_matrix a = pass->from.a;
    int64_t bands = a.batch * divide_up(a.rows, BAND);
    parallel_for_beside_blas(bands, threads_for(MIN(bands, a.batch * a.rows * a.columns / ENTRIES_PER_THREAD)), body,
                             pass);
    return PUMICE_OK;
}

pumice_status map_entries(pumice_context *ctx, const entry_source *from, pumice_matrix to, bool adds) {
    if (is_empty(to))
        return PUMICE_OK;
    entry_pass pass = {*from, to, NULL, adds};
    if (from->part == IDENTITY_MATRIX)
        pass.from.a = to;
    if (to.columns == 1 || (to.rows > 1 && llabs(to.row_stride) < llabs(to.column_stride))) // rows are written along
        pass = (entry_pass){transposed_source(pass.from), transpose(to), NULL, adds};
#ifdef HAS_GPU
    if (to.location != PUMICE_CPU)
        return map_entries_on_gpu(ctx, &pass);
#endif
    return (void)ctx, run_bands(&pass, map_band);
}

pumice_status measure_rows(pumice_context *ctx, const entry_source *from, pumice_matrix exponents, row_size *sizes) {
    if (from->a.rows == 0 || from->a.batch == 0)
        return PUMICE_OK;
    entry_pass pass = {*from, exponents, sizes};
#ifdef HAS_GPU
    if (from->a.location != PUMICE_CPU)
        return measure_rows_on_gpu(ctx, &pass);
#endif
    return (void)ctx, run_bands(&pass, measure_band);
}
