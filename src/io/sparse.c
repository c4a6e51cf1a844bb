#include "io/sparse.h"

#include <err.h>
#include <inttypes.h>

#include "io/matrix_market.h"
#include "io/npy.h"
#include "io/output.h"

// A counting sort by row. The operator sorts each row and adds up duplicates.
static pumice_term read_coordinates(market_reader *reader) {
    pumice_type type = reader->numbers == 2 ? PUMICE_COMPLEX128 : PUMICE_FLOAT64;
    int64_t most = reader->stored * (reader->symmetry == GENERAL ? 1 : 2), count = 0;
    require_memory(reader->in,
                   (double)most * (double)(sizeof(market_entry) + sizeof(int64_t) + pumice_type_size(type)) +
                       ((double)reader->rows + (double)reader->columns) * sizeof(int64_t));
    market_entry *entries = allocate_zeros(most + 1, sizeof *entries);
    int64_t *starts = allocate_zeros(reader->rows + 2, sizeof *starts);
    while (read_market_entry(reader, &entries[count]))
        starts[entries[count++].row + 2]++;
    for (int64_t i = 1; i <= reader->rows; i++)
        starts[i + 1] += starts[i];
    int64_t *indices = allocate_zeros(count, sizeof *indices);
    pumice_matrix values = pumice_row_major(allocate_zeros(count, pumice_type_size(type)), type, count, 1, 1);
    for (const market_entry *e = entries; e < entries + count; e++) {
        int64_t place = starts[e->row + 1]++;
        indices[place] = e->column;
        set_entry(values, 0, place, 0, e->value);
    }
    free(entries);
    return (pumice_term){PUMICE_CSR, reader->rows, reader->columns, values, starts, indices, 64};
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
        market_reader reader = read_market_header(&in);
        term = reader.is_coordinate ? read_coordinates(&reader) : pumice_dense_term(read_market_entries(&reader).view);
    }
    close_input(&in);
    return term;
}

void write_factor(const char *path, pumice_factor f) {
    const int32_t *starts = f.starts.data, *indices = f.indices.data;
    int64_t n = f.starts.rows - 1;
    FILE *file = begin_output(path);
    fprintf(file, "%%%%MatrixMarket matrix coordinate %s general\n%" PRId64 " %" PRId64 " %" PRId64 "\n",
            is_complex_array(f.values) ? "complex" : "real", n, n, f.values.rows);
    for (int64_t i = 0; i < n; i++) {
        for (int32_t e = starts[i]; e < starts[i + 1]; e++) {
            fprintf(file, "%" PRId64 " %d ", i + 1, indices[e] + 1);
            print_entry(file, f.values, 0, e, 0);
            fputc('\n', file);
        }
    }
    commit_output(file);
}

void free_term(pumice_term *term) {
    free(term->values.data);
    free((void *)term->starts);
    free((void *)term->indices);
}

void widen_term(pumice_term *term, pumice_type type) {
    pumice_matrix from = term->values;
    if (from.type == type || term->layout == PUMICE_ABSENT)
        return;
    term->values = matrices_like(&(array){from}, type, from.rows, from.columns).view;
    for (int64_t i = 0; i < from.rows; i++)
        for (int64_t j = 0; j < from.columns; j++)
            set_entry(term->values, 0, i, j, get_entry(from, 0, i, j));
    free(from.data);
}
