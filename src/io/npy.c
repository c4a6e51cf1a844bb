#include "io/npy.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/compiler.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the reader and writer assume a little-endian host");

#define MAX_HEADER_BYTES 10000 // NumPy's own limit
#define HEADER_ALIGNMENT 64
#define MAX_DIMENSIONS (MAX_BATCH_DIMENSIONS + 2)

static const char *const descriptions[] = {"f4", "f8", "c8", "c16"}; // in pumice_type's order

typedef struct {
    char kind; // NumPy's letter
    size_t size;
    bool is_big_endian, is_fortran;
    pumice_type type;
    int dimensions;
    int64_t shape[MAX_DIMENSIONS], count;
} npy_header;

static const char *value_of(const input *in, const char *text, const char *key) {
    const char *found = strstr(text, key);
    if (!found || !(found = strchr(found, ':')))
        reject(in, "the .npy header lacks '%s'", key);
    return found + 1 + strspn(found + 1, " ");
}

static void parse_type(const input *in, const char *text, npy_header *header) {
    static const char *const integers[] = {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"};
    char order, name[8] = "";
    bool is_known = false;
    if (sscanf(text, "%*['\"]%c%7[^'\"]", &order, name) == 2) {
        header->type = PUMICE_FLOAT64;
        for (int k = 0; k < LENGTH(integers); k++)
            is_known |= strcmp(name, integers[k]) == 0;
        for (int k = 0; k < LENGTH(descriptions); k++)
            if (strcmp(name, descriptions[k]) == 0)
                is_known = true, header->type = (pumice_type)k;
    }
    if (!is_known)
        reject(in, "the type %.*s is not supported: save float32, float64, complex64, complex128 or integers",
               (int)MIN(strcspn(text, ","), 40), text);
    header->is_big_endian = order == '>';
    header->kind = name[0];
    header->size = strtoul(name + 1, NULL, 10);
}

static void parse_shape(const input *in, const char *text, npy_header *header) {
    double count = 1, product_of_nonzeros = 1;
    if (*text++ != '(')
        reject(in, "the shape in the .npy header is malformed");
    while (*(text += strspn(text, ", L")) != ')') {
        char *end;
        int64_t length = strtoll(text, &end, 10);
        if (end == text || length < 0 || header->dimensions == MAX_DIMENSIONS)
            reject(in, "the shape in the .npy header is malformed");
        header->shape[header->dimensions++] = length;
        count *= (double)length;
        product_of_nonzeros *= (double)MAX(length, 1);
        text = end;
    }
    if (header->dimensions == 0)
        reject(in, "the file holds a single number, not a matrix");
    require_memory(in, product_of_nonzeros * (double)pumice_type_size(header->type));
    header->count = (int64_t)count;
}

static npy_header read_header(input *in) {
    unsigned char version[2];
    uint32_t length = 0;
    char text[MAX_HEADER_BYTES + 1] = "";
    bool is_whole = read_bytes(in, version, 2) == 2;
    if (is_whole && (version[0] < 1 || version[0] > 3))
        reject(in, "version %d of the .npy format is not supported", version[0]);
    is_whole = is_whole && read_bytes(in, &length, version[0] == 1 ? 2 : 4) >= 2;
    if (length > MAX_HEADER_BYTES)
        reject(in, "the .npy header is longer than %d bytes", MAX_HEADER_BYTES);
    if (!is_whole || read_bytes(in, text, length) < length)
        reject(in, "the file is truncated inside its .npy header");
    npy_header header = {.is_fortran = *value_of(in, text, "fortran_order") == 'T'};
    parse_type(in, value_of(in, text, "descr"), &header);
    parse_shape(in, value_of(in, text, "shape"), &header);
    return header;
}

static void swap_bytes(char *data, size_t bytes, size_t word_size) {
    for (char *word = data; word < data + bytes; word += word_size) {
        for (char *low = word, *high = word + word_size - 1; low < high; low++, high--) {
            char byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

// In place, from the end.
static void widen_integers(char *data, const npy_header *header) {
    int unused_bits = 64 - 8 * (int)header->size;
    for (int64_t k = header->count - 1; k >= 0; k--) {
        uint64_t bits = 0;
        memcpy(&bits, data + k * header->size, header->size);
        ((double *)data)[k] =
            header->kind == 'i' ? (double)((int64_t)(bits << unused_bits) >> unused_bits) : (double)bits;
    }
}

// A Fortran-ordered file counts its members with the first batch index fastest; we count them with the last.
static array renumber_members(array from) {
    array to = matrices_like(&from, from.view.type, from.view.rows, from.view.columns);
    for (int64_t member = 0; member < to.view.batch; member++) {
        int64_t source = 0, rest = member;
        for (int d = from.batch_dimensions - 1; d >= 0; rest /= from.batch_shape[d--])
            source = source * from.batch_shape[d] + rest % from.batch_shape[d];
        for (int64_t i = 0; i < to.view.rows; i++)
            for (int64_t j = 0; j < to.view.columns; j++)
                set_entry(to.view, member, i, j, get_entry(from.view, source, i, j));
    }
    free(from.view.data);
    return to;
}

static array arrange(void *data, const npy_header *header) {
    array a = {.is_vector = header->dimensions == 1, .batch_dimensions = MAX(header->dimensions - 2, 0)};
    int64_t rows = header->shape[a.batch_dimensions], columns = a.is_vector ? 1 : header->shape[a.batch_dimensions + 1];
    int64_t batch = 1;
    for (int d = 0; d < a.batch_dimensions; d++)
        batch *= a.batch_shape[d] = header->shape[d];
    a.view = header->is_fortran
                 ? (pumice_matrix){data, header->type, PUMICE_CPU, rows, columns, batch, batch, batch * rows, 1}
                 : pumice_row_major(data, header->type, rows, columns, batch);
    return header->is_fortran && batch > 1 ? renumber_members(a) : a;
}

array read_npy(input *in) {
    npy_header header = read_header(in);
    char *data = allocate_zeros(header.count, pumice_type_size(header.type)), beyond;
    size_t bytes = header.count * header.size, found = read_bytes(in, data, bytes);
    if (found < bytes)
        reject(in, "the file is truncated: it has %zu of its %zu bytes of data", found, bytes);
    if (read_bytes(in, &beyond, 1) > 0)
        reject(in, "there is more data than the .npy header declares");
    if (header.is_big_endian)
        swap_bytes(data, bytes, header.kind == 'c' ? header.size / 2 : header.size);
    if (header.kind != 'f' && header.kind != 'c')
        widen_integers(data, &header);
    return arrange(data, &header);
}

void write_npy(FILE *file, const array *a) {
    char text[MAX_HEADER_BYTES];
    int length = sprintf(text, "{'descr': '<%s', 'fortran_order': False, 'shape': (", descriptions[a->view.type]);
    for (int d = 0; d < a->batch_dimensions; d++)
        length += sprintf(text + length, "%" PRId64 ", ", a->batch_shape[d]);
    length += sprintf(text + length, "%" PRId64 ",", a->view.rows);
    if (!a->is_vector)
        length += sprintf(text + length, " %" PRId64, a->view.columns);
    length += sprintf(text + length, "), }");
    int preamble = (int)strlen(NPY_MAGIC) + 4;
    int padded = (preamble + length + HEADER_ALIGNMENT) / HEADER_ALIGNMENT * HEADER_ALIGNMENT - preamble;
    fprintf(file, "%s%c%c%c%c%-*s\n", NPY_MAGIC, 1, 0, padded & 0xff, padded >> 8, padded - 1, text);
    fwrite(a->view.data, pumice_type_size(a->view.type), a->view.batch * a->view.rows * a->view.columns, file);
}
