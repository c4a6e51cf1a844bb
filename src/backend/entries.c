// The passes of entries.h. On the CPU a thread takes a band of rows: in vectors if it can, and else a tile at a time,
// so that any two layouts stay in cache.
#include <stdlib.h>

#include "backend/cpu/bands.h"
#include "backend/cpu/products.h"
#include "core/arena.h"

#define TILE 32

entry_source transposed_source(entry_source from) {
    line_map rows = from.rows;
    from.a = transpose(from.a);
    from.half = from.half == LOWER_HALF ? UPPER_HALF : LOWER_HALF;
    from.rows = from.columns;
    from.columns = rows;
    return from;
}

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

static void map_band(int64_t item, int thread, void *argument) {
    (void)thread;
    const entry_pass *p = argument;
    band b;
    find_band(&p->from, item, &b);
    if (map_band_in_vectors(p, &b))
        return;
    for (int64_t left = 0; left < p->from.a.columns; left += TILE) {
        source_line columns[TILE];
        int count = (int)MIN(TILE, p->from.a.columns - left);
        find_lines(&p->from.columns, b.member, left, count, columns);
        note_finiteness(&p->from, b.member, map_any_tile(p, &b, left, columns, count));
    }
}

// The rows that are not yet counted. Those that lie along memory are read whole.
static void count_any_rows(const entry_pass *p, const band *b, const int *rows, int count, row_totals *totals) {
    int n = (int)p->from.a.columns;
    int span = llabs(p->from.a.column_stride) == 1 && p->from.part != MIRRORED_HALF ? n : TILE;
    for (int left = 0; count > 0 && left < n; left += span) {
        for (const int *i = rows; i < rows + count; i++) {
            row_totals sums = totals[*i];
            count_columns(&sums, p, p->from.a.type, b->member, (int)b->rows[*i].index, left, MIN(n, left + span), 0, 1);
            totals[*i] = sums;
        }
    }
}

static void measure_band(int64_t item, int thread, void *argument) {
    (void)thread;
    const entry_pass *p = argument;
    band b;
    row_totals totals[BAND];
    int uncounted[BAND], count = 0;
    find_band(&p->from, item, &b);
    bool is_counted = count_band_in_vectors(p, &b, totals);
    for (int i = 0; i < b.count; i++)
        if (!is_counted || !is_ordinary_size(totals[i].largest))
            totals[uncounted[count++] = i] = (row_totals){0};
    count_any_rows(p, &b, uncounted, count, totals);
    for (int i = 0; i < b.count; i++)
        put_totals(p, b.member, b.first + i, b.rows[i].exponent, totals[i]);
}

static pumice_status run_bands(entry_pass *pass, void (*body)(int64_t, int, void *)) {
    pumice_matrix a = pass->from.a;
    for_each_part(a.batch, divide_up(a.rows, BAND), (double)a.rows * (double)a.columns, body, pass);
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
