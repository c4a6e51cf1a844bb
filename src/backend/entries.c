// The passes of entries.h, and their loops for the CPU: a thread takes a band of rows, a tile at a time, so that any
// two layouts stay in cache.
#include <stdlib.h>

#include "backend/cpu/threads.h"
#include "backend/entry_access.h"
#include "core/arena.h"

#define BAND 32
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

INLINE bool map_tile(entry_pass p, pumice_type type, pumice_type to_type, const band *b, int64_t left) {
    source_line columns[BAND];
    int count = (int)MIN(BAND, p.from.a.columns - left);
    bool is_all_finite = true;
    find_lines(&p.from.columns, b->member, left, count, columns);
    for (int i = 0; i < b->count; i++) {
        source_line row = b->rows[i];
        for (int j = 0; j < count; j++) {
            cplx x = fetch_entry(&p.from, type, b->member, row.index,
                                 p.from.columns.order.data ? columns[j].index : left + j);
            is_all_finite &= is_finite_entry(type, x);
            put_entry(&p, to_type, b->member, b->first + i, left + j,
                      finish_entry(&p.from, type, x, row.exponent + columns[j].exponent));
        }
    }
    return is_all_finite;
}

// Large solves spend their time in the tiles of a real matrix, so those have loops of their own.
static void map_band(int64_t item, int thread, void *argument) {
    (void)thread;
    const entry_pass *p = argument;
    pumice_type from = p->from.a.type, to = p->to.type;
    band b;
    find_band(&p->from, item, &b);
    for (int64_t left = 0; left < p->from.a.columns; left += BAND) {
        bool is_stored_tile = kind_of_tile(&p->from, b.first, left, BAND) == STORED_TILE, is_all_finite;
        if (is_stored_tile && from == PUMICE_FLOAT64 && to == PUMICE_FLOAT32)
            is_all_finite = map_tile(pass_for_tile(*p, STORED_TILE), PUMICE_FLOAT64, PUMICE_FLOAT32, &b, left);
        else if (is_stored_tile && from == PUMICE_FLOAT64 && to == PUMICE_FLOAT64)
            is_all_finite = map_tile(pass_for_tile(*p, STORED_TILE), PUMICE_FLOAT64, PUMICE_FLOAT64, &b, left);
        else if (is_stored_tile && from == PUMICE_FLOAT32)
            is_all_finite = map_tile(pass_for_tile(*p, STORED_TILE), PUMICE_FLOAT32, to, &b, left);
        else
            is_all_finite = map_tile(*p, from, to, &b, left);
        note_finiteness(&p->from, b.member, is_all_finite);
    }
}

// Rows that lie along memory are read whole.
INLINE void measure_band_of_type(const entry_pass *p, pumice_type type, const band *b) {
    row_totals totals[BAND] = {0};
    int n = (int)p->from.a.columns;
    int span = llabs(p->from.a.column_stride) == 1 && p->from.part != MIRRORED_HALF ? n : BAND;
    for (int left = 0; left < n; left += span) {
        for (int i = 0; i < b->count; i++) {
            row_totals sums = totals[i];
            count_columns(&sums, p, type, b->member, (int)b->rows[i].index, left, MIN(n, left + span), 0, 1);
            totals[i] = sums;
        }
    }
    for (int i = 0; i < b->count; i++)
        put_totals(p, b->member, b->first + i, b->rows[i].exponent, totals[i]);
}

static void measure_band(int64_t item, int thread, void *argument) {
    (void)thread;
    const entry_pass *p = argument;
    band b;
    find_band(&p->from, item, &b);
    if (p->from.a.type == PUMICE_FLOAT64)
        measure_band_of_type(p, PUMICE_FLOAT64, &b);
    else if (p->from.a.type == PUMICE_FLOAT32)
        measure_band_of_type(p, PUMICE_FLOAT32, &b);
    else
        measure_band_of_type(p, p->from.a.type, &b);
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
