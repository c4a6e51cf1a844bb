// The passes of entries.h, and their loops for the CPU: a thread takes a band of rows, a tile at a time, so that any
// two layouts stay in cache.
#include <stdlib.h>

#include "backend/cpu/threads.h"
#include "backend/entry_access.h"
#include "core/arena.h"

#define BAND 32
// A thread is worth starting for this many entries.
#define ENTRIES_PER_THREAD 16384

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

// Maps the band, or with `totals` measures it. The pass is a copy, so that stores cannot alias it.
INLINE void run_band(entry_pass p, pumice_type type, pumice_type to_type, const band *b, row_totals *totals) {
    source_line columns[BAND];
    for (int64_t first = 0; first < p.from.a.columns; first += BAND) {
        int count = (int)MIN(BAND, p.from.a.columns - first);
        find_lines(&p.from.columns, b->member, first, count, columns);
        for (int i = 0; i < b->count; i++) {
            source_line row = b->rows[i];
            row_totals sums = {0};
            for (int j = 0; j < count; j++) {
                cplx x = fetch_entry(&p.from, type, b->member, row.index, columns[j].index);
                x = finish_entry(&p.from, type, b->member, x, row.exponent + columns[j].exponent);
                if (totals)
                    count_entry(&sums, type, x, p.sizes != NULL);
                else
                    put_entry(&p, to_type, b->member, b->first + i, first + j, x);
            }
            if (totals)
                totals[i] = combine_totals(totals[i], sums);
        }
    }
}

static void map_band(int64_t item, int thread, void *argument) {
    (void)thread;
    const entry_pass *p = argument;
    band b;
    find_band(&p->from, item, &b);
    if (p->from.a.type == PUMICE_FLOAT64)
        run_band(*p, PUMICE_FLOAT64, p->to.type, &b, NULL);
    else if (p->from.a.type == PUMICE_FLOAT32)
        run_band(*p, PUMICE_FLOAT32, p->to.type, &b, NULL);
    else
        run_band(*p, p->from.a.type, p->to.type, &b, NULL);
}

static void measure_band(int64_t item, int thread, void *argument) {
    (void)thread;
    const entry_pass *p = argument;
    band b;
    row_totals totals[BAND] = {0};
    find_band(&p->from, item, &b);
    if (p->from.a.type == PUMICE_FLOAT64)
        run_band(*p, PUMICE_FLOAT64, PUMICE_INT32, &b, totals);
    else
        run_band(*p, p->from.a.type, PUMICE_INT32, &b, totals);
    for (int i = 0; i < b.count; i++)
        put_totals(p, b.member, b.first + i, totals[i]);
}

static pumice_status run_bands(entry_pass *pass, void (*body)(int64_t, int, void *)) {
    pumice_matrix a = pass->from.a;
    int64_t bands = a.batch * divide_up(a.rows, BAND);
    parallel_for(bands, threads_for(MIN(bands, a.batch * a.rows * a.columns / ENTRIES_PER_THREAD)), body, pass);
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
