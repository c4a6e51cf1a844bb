#include "io/array.h"

#include <err.h>
#include <float.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/view.h"
#include "io/decimal.h"
#include "io/matrix_market.h"
#include "io/npy.h"
#include "io/output.h"

// From this size memory is asked for in huge pages, as small ones take longer to fault in than to fill.
#define LARGE_BYTES (8 << 20)
// A thread is worth starting for this many.
#define LINES_PER_THREAD 16384

void *allocate_zeros(size_t count, size_t size) {
    void *memory = calloc(MAX(count, 1), MAX(size, 1));
    if (!memory)
        errx(EXIT_BAD_INPUT, "out of memory: %.3g bytes could not be allocated", (double)count * (double)size);
    size_t offset = (uintptr_t)memory % sysconf(_SC_PAGESIZE);
    if (count * size >= LARGE_BYTES)
        madvise((char *)memory - offset, offset + count * size, MADV_HUGEPAGE);
    return memory;
}

void require_memory(const input *in, double bytes) {
    double available = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    if (bytes > available)
        reject(in, "the header declares %.3g GB of data, but this machine has %.3g GB of memory", bytes / 1e9,
               available / 1e9);
}

int threads_for_lines(int64_t lines) { return (int)MIN(pumice_get_threads(), 1 + lines / LINES_PER_THREAD); }

array matrices_like(const array *like, pumice_type type, int64_t rows, int64_t columns) {
    array a = *like;
    void *data = allocate_zeros(like->view.batch * rows, columns * pumice_type_size(type));
    a.view = pumice_row_major(data, type, rows, columns, like->view.batch);
    a.is_vector = false;
    return a;
}

array vectors_like(const array *like, pumice_type type, int64_t length) {
    array a = matrices_like(like, type, length, 1);
    a.is_vector = true;
    return a;
}

double complex get_entry(pumice_matrix a, int64_t member, int64_t i, int64_t j) {
    int64_t index = entry_index(&a, member, i, j);
    switch (a.type) {
    case PUMICE_FLOAT32:
        return ((const float *)a.data)[index];
    case PUMICE_FLOAT64:
        return ((const double *)a.data)[index];
    case PUMICE_COMPLEX64:
        return ((const float complex *)a.data)[index];
    default:
        return ((const double complex *)a.data)[index];
    }
}

void set_entry(pumice_matrix a, int64_t member, int64_t i, int64_t j, double complex value) {
    int64_t index = entry_index(&a, member, i, j);
    if (a.type == PUMICE_FLOAT32)
        ((float *)a.data)[index] = (float)creal(value);
    else if (a.type == PUMICE_FLOAT64)
        ((double *)a.data)[index] = creal(value);
    else if (a.type == PUMICE_COMPLEX64)
        ((float complex *)a.data)[index] = (float complex)value;
    else
        ((double complex *)a.data)[index] = value;
}

void copy_entries(pumice_matrix from, pumice_matrix to) {
    for (int64_t member = 0; member < to.batch; member++)
        for (int64_t i = 0; i < to.rows; i++)
            for (int64_t j = 0; j < to.columns; j++)
                set_entry(to, member, i, j, get_entry(from, member, i, j));
}

void convert_entries(pumice_matrix *a, pumice_type type) {
    pumice_matrix from = *a;
    if (from.type == type)
        return;
    *a = matrices_like(&(array){from}, type, from.rows, from.columns).view;
    copy_entries(from, *a);
    free(from.data);
}

int round_trip_digits(pumice_type type) {
    return pumice_complex_type(type) == PUMICE_COMPLEX64 ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG;
}

char *format_entry(char *text, pumice_matrix a, int64_t member, int64_t i, int64_t j) {
    double complex value = get_entry(a, member, i, j);
    int digits = round_trip_digits(a.type);
    text = write_decimal(text, creal(value), digits);
    if (!is_complex_array(a))
        return text;
    *text = ' ';
    return write_decimal(text + 1, cimag(value), digits);
}

void print_entry(FILE *file, pumice_matrix a, int64_t member, int64_t i, int64_t j) {
    char text[2 * DECIMAL_BYTES];
    fwrite_unlocked(text, 1, format_entry(text, a, member, i, j) - text, file);
}

array read_array(const char *path) {
    input in = open_input(path);
    array a = skip_prefix(&in, NPY_MAGIC) ? read_npy(&in) : read_matrix_market(&in);
    close_input(&in);
    return a;
}

void check_array_path(const char *path, const array *like) {
    if (!has_extension(path, ".npy") && !has_extension(path, ".mtx"))
        errx(EXIT_BAD_INPUT, "%s: the name of an output must end in .npy or .mtx", path);
    if (has_extension(path, ".mtx") && like->view.batch != 1)
        errx(EXIT_BAD_INPUT, "%s: Matrix Market holds one matrix; write a batch as .npy", path);
    check_writable(path);
}

void write_array(const char *path, const array *a) {
    FILE *file = begin_output(path);
    (has_extension(path, ".npy") ? write_npy : write_matrix_market)(file, a);
    commit_output(file);
}
