#include "io/sparse.h"

#include <err.h>

#include "core/compiler.h"
#include "io/market_entries.h"
#include "io/npy.h"
#include "io/output.h"

// A thread skips so many entries at a time, if none is in its rows.
#define STRETCH 4096

// Entries in the order of the file, or compressed rows, whose `rows` are their starts.
typedef struct {
    void *rows, *columns;
    double *parts;
    bool is_wide, is_complex; // the indices have 64 bits, the values two parts
} entry_list;

INLINE int64_t get_index(entry_list list, const void *indices, int64_t k) {
    return list.is_wide ? ((const int64_t *)indices)[k] : ((const int32_t *)indices)[k];
}

INLINE void set_index(entry_list list, void *indices, int64_t k, int64_t index) {
    if (list.is_wide)
        ((int64_t *)indices)[k] = index;
    else
        ((int32_t *)indices)[k] = (int32_t)index;
}

INLINE double complex get_value(entry_list list, int64_t k) {
    return list.is_complex ? ((const double complex *)list.parts)[k] : list.parts[k];
}

INLINE void set_column_and_value(entry_list list, int64_t k, int64_t column, double complex value) {
    set_index(list, list.columns, k, column);
    if (list.is_complex)
        ((double complex *)list.parts)[k] = value;
    else
        list.parts[k] = creal(value);
}

static size_t index_bytes(entry_list list) { return list.is_wide ? sizeof(int64_t) : sizeof(int32_t); }
static size_t value_bytes(entry_list list) { return sizeof(double) << list.is_complex; }

static void allocate_entries(entry_list *list, int64_t count) {
    list->columns = allocate_zeros(count, index_bytes(*list));
    list->parts = allocate_zeros(count, value_bytes(*list));
}

static void put_listed(void *target, const market_entry *entries, int64_t first, int64_t count) {
    entry_list list = *(const entry_list *)target;
    for (int64_t k = 0; k < count; k++) {
        set_index(list, list.rows, first + k, entries[k].row);
        set_column_and_value(list, first + k, entries[k].column, entries[k].value);
    }
}

// The rows that a stretch of the list has entries in, or mirror images.
typedef struct {
    int64_t least, most;
} row_range;

// Tells whether the list already has the order of compressed rows.
static bool survey_stretches(const market_header *header, entry_list list, row_range *ranges) {
    bool rises = header->symmetry == GENERAL;
    const void *mirrored = rises ? list.rows : list.columns;
#pragma omp parallel for num_threads(threads_for_lines(header->stored)) reduction(& : rises)
    for (int64_t first = 0; first < header->stored; first += STRETCH) {
        row_range range = {INT64_MAX, 0};
        int64_t previous = get_index(list, list.rows, MAX(first - 1, 0));
        for (int64_t e = first; e < MIN(first + STRETCH, header->stored); e++) {
            int64_t i = get_index(list, list.rows, e), j = get_index(list, mirrored, e);
            range = (row_range){MIN(range.least, MIN(i, j)), MAX(range.most, MAX(i, j))};
            rises &= previous <= i;
            previous = i;
        }
        ranges[first / STRETCH] = range;
    }
    return rises;
}

static void find_starts(const market_header *header, entry_list list, void *starts) {
#pragma omp parallel for num_threads(threads_for_lines(header->stored))
    for (int64_t e = 0; e <= header->stored; e++) {
        int64_t last = e < header->stored ? get_index(list, list.rows, e) : header->rows;
        for (int64_t i = e > 0 ? get_index(list, list.rows, e - 1) + 1 : 0; i <= last; i++)
            set_index(list, starts, i, e);
    }
}

// A step of the counting sort. Without values it counts row i at start i + 2; with them, start i + 1 moves along row i.
INLINE void place_entry(entry_list to, int64_t i, int64_t j, double complex value, bool has_values) {
    int64_t counter = i + (has_values ? 1 : 2), place = get_index(to, to.rows, counter);
    set_index(to, to.rows, counter, place + 1);
    if (has_values)
        set_column_and_value(to, place, j, value);
}

INLINE void place_band(const market_header *header, entry_list list, const row_range *ranges, entry_list to,
                       int64_t top, int64_t height, bool has_values) {
    market_symmetry symmetry = header->symmetry;
    for (int64_t first = 0; first < header->stored; first += STRETCH, ranges++) {
        if (ranges->most < top || ranges->least >= top + height)
            continue;
        for (int64_t e = first, end = MIN(first + STRETCH, header->stored); e < end; e++) {
            int64_t i = get_index(list, list.rows, e);
            if ((uint64_t)(i - top) < (uint64_t)height)
                place_entry(to, i, get_index(list, list.columns, e), get_value(list, e), has_values);
            int64_t j = symmetry == GENERAL ? i : get_index(list, list.columns, e);
            if (j != i && (uint64_t)(j - top) < (uint64_t)height)
                place_entry(to, j, i, mirror_image(symmetry, get_value(list, e)), has_values);
        }
    }
}

// Each thread looks through the list for those in its band of rows, so a row keeps the order of the file.
static void sort_by_row(const market_header *header, entry_list list, const row_range *ranges, entry_list *to) {
    int threads = threads_for_lines(header->stored);
    int64_t height = header->rows / threads + 1;
#pragma omp parallel for num_threads(threads)
    for (int band = 0; band < threads; band++)
        place_band(header, list, ranges, *to, band * height, height, false);
    for (int64_t i = 2, sum = 0; i <= header->rows + 1; i++)
        set_index(*to, to->rows, i, sum += get_index(*to, to->rows, i));
    allocate_entries(to, get_index(*to, to->rows, header->rows + 1));
#pragma omp parallel for num_threads(threads)
    for (int band = 0; band < threads; band++)
        place_band(header, list, ranges, *to, band * height, height, true);
}

// The operator sorts each row and adds up duplicates.
static pumice_term read_coordinates(const market_header *header, input *in) {
    int64_t most = header->stored * (header->symmetry == GENERAL ? 1 : 2);
    entry_list list = {.is_wide = MAX(most, MAX(header->rows, header->columns)) > INT32_MAX,
                       .is_complex = header->numbers == 2};
    require_memory(in, (double)(header->stored + most) * (double)(index_bytes(list) + value_bytes(list)) +
                           (double)header->stored * (double)index_bytes(list) +
                           ((double)header->rows + (double)header->columns) * sizeof(int64_t));
    list.rows = allocate_zeros(header->stored, index_bytes(list));
    allocate_entries(&list, header->stored);
    read_stored_entries(header, in, put_listed, &list, false);
    entry_list a = list;
    a.rows = allocate_zeros(header->rows + 2, index_bytes(a));
    row_range *ranges = allocate_zeros(header->stored / STRETCH + 1, sizeof *ranges);
    if (survey_stretches(header, list, ranges)) {
        find_starts(header, list, a.rows);
    } else {
        sort_by_row(header, list, ranges, &a);
        free(list.columns);
        free(list.parts);
    }
    free(ranges);
    free(list.rows);
    pumice_matrix values = pumice_row_major(a.parts, market_type(header), get_index(a, a.rows, header->rows), 1, 1);
    return (pumice_term){PUMICE_CSR, header->rows, header->columns, values, a.rows, a.columns, a.is_wide ? 64 : 32};
}

pumice_term read_term(const char *path) {
    input in = open_input(path);
    pumice_term term;
    if (skip_prefix(&in, NPY_MAGIC)) {
        array a = read_npy(&in);
        if (a.is_vector || a.view.batch != 1)
            errx(EXIT_BAD_INPUT, "%s: this takes one matrix, not a vector or a batch", path);
        term = pumice_dense_term(a.view);
    } else {
        market_header header = read_market_header(&in);
        term = header.is_coordinate ? read_coordinates(&header, &in)
                                    : pumice_dense_term(read_dense_matrix(&header, &in).view);
    }
    close_input(&in);
    return term;
}

void write_factor(const char *path, pumice_factor f) {
    FILE *file = begin_output(path);
    write_market_factor(file, &f);
    commit_output(file);
}

void free_term(pumice_term *term) {
    free(term->values.data);
    free((void *)term->starts);
    free((void *)term->indices);
}
