#include "io/matrix_market.h"

#include <inttypes.h>
#include <string.h>

#include "core/compiler.h"
#include "io/market_entries.h"
#include "io/output.h"
#include "io/words.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BANNER_WORDS 5

// From the first word of the next line that has one; NULL at the end. The banner's % does not start a comment.
static char *read_words(input *in, bool is_banner) {
    for (char *text; (text = read_line(in));)
        if (!ends_words(*(text = skip_blanks(text))) || (is_banner && *text == '%'))
            return text;
    return NULL;
}

static int parse_keyword(const input *in, const char *word, const char *what, const char *const *choices) {
    for (int k = 0; choices[k]; k++)
        if (strcasecmp(word, choices[k]) == 0)
            return k;
    reject(in, "the %s \"%.40s\" is not part of Matrix Market", what, word);
}

static market_header read_banner(input *in) {
    skip_prefix(in, BYTE_ORDER_MARK);
    char *text = read_words(in, true), *rest, *word[BANNER_WORDS + 1];
    if (!text)
        reject(in, "the file is empty");
    for (int k = 0; k < LENGTH(word); k++)
        word[k] = strtok_r(k == 0 ? text : NULL, BLANKS, &rest);
    if (strcasecmp(word[0] + strspn(word[0], "%"), "MatrixMarket") != 0)
        reject(in, "this is neither a .npy file nor Matrix Market, which starts with %%%%MatrixMarket");
    if (!word[BANNER_WORDS - 1] || word[BANNER_WORDS] || strcasecmp(word[1], "matrix") != 0)
        reject(in, "the banner must read: %%%%MatrixMarket matrix FORMAT FIELD SYMMETRY");
    market_header header = {parse_keyword(in, word[2], "format", (const char *[]){"array", "coordinate", NULL})};
    int field =
        parse_keyword(in, word[3], "field",
                      (const char *[]){"pattern", "real", "complex", "double", "integer", "unsigned-integer", NULL});
    header.numbers = field <= 2 ? field : 1;
    header.symmetry = (market_symmetry)parse_keyword(
        in, word[4], "symmetry", (const char *[]){"general", "symmetric", "skew-symmetric", "hermitian", NULL});
    if (header.numbers == 0 && !header.is_coordinate)
        reject(in, "a pattern needs the coordinate format");
    return header;
}

market_header read_market_header(input *in) {
    const int64_t most = INT64_C(1) << 53;
    market_header header = read_banner(in);
    char *size = read_words(in, false);
    if (!size || count_words(size, 4) != 2 + header.is_coordinate)
        reject(in, "expected the size, as ROWS COLUMNS%s", header.is_coordinate ? " ENTRIES" : "");
    int64_t n = header.rows = take_integer(in, &size, "number of rows", 0, most);
    header.columns = take_integer(in, &size, "number of columns", 0, most);
    if (header.symmetry != GENERAL && n != header.columns)
        reject(in, "a matrix with a symmetry must be square");
    if (header.is_coordinate) {
        header.stored = take_integer(in, &size, "number of entries", 0, most);
        return header;
    }
    require_memory(in, (double)n * (double)header.columns * header.numbers * sizeof(double));
    header.stored =
        header.symmetry == GENERAL ? n * header.columns : n * (header.symmetry == SKEW_SYMMETRIC ? n - 1 : n + 1) / 2;
    return header;
}

typedef struct {
    market_header header;
    double *parts; // by columns
} dense_target;

// An array does not read its zeros, which would fault each page in twice.
INLINE void put_value(dense_target to, int64_t i, int64_t j, double complex value) {
    bool is_complex = to.header.numbers == 2, adds = to.header.is_coordinate;
    double *parts = to.parts + ((i + j * to.header.rows) << is_complex);
    parts[0] = (adds ? parts[0] : 0) + creal(value);
    if (is_complex)
        parts[1] = (adds ? parts[1] : 0) + cimag(value);
}

static void put_dense(void *target, const market_entry *entries, int64_t first, int64_t count) {
    (void)first;
    dense_target to = *(const dense_target *)target;
    for (const market_entry *e = entries; e < entries + count; e++) {
        put_value(to, e->row, e->column, e->value);
        if (to.header.symmetry != GENERAL && e->row != e->column)
            put_value(to, e->column, e->row, mirror_image(to.header.symmetry, e->value));
    }
}

array read_dense_matrix(const market_header *header, input *in) {
    size_t size = pumice_type_size(market_type(header));
    // Results of an empty matrix can still be as long as its other side.
    require_memory(in, (double)MAX(header->rows, 1) * (double)MAX(header->columns, 1) * (double)size);
    dense_target target = {*header, allocate_zeros(header->rows * header->columns, size)};
    read_stored_entries(header, in, put_dense, &target, header->is_coordinate);
    return (array){.view = pumice_column_major(target.parts, market_type(header), header->rows, header->columns, 1)};
}

array read_matrix_market(input *in) {
    market_header header = read_market_header(in);
    return read_dense_matrix(&header, in);
}

static char *format_array_lines(char *text, const void *source, int64_t first, int64_t end) {
    const pumice_matrix *a = source;
    for (int64_t k = first; k < end; k++) {
        text = format_entry(text, *a, 0, k % a->rows, k / a->rows);
        *text++ = '\n';
    }
    return text;
}

void write_matrix_market(FILE *file, const array *a) {
    fprintf(file, "%%%%MatrixMarket matrix array %s general\n%" PRId64 " %" PRId64 "\n",
            is_complex_array(a->view) ? "complex" : "real", a->view.rows, a->view.columns);
    write_lines(file, a->view.rows * a->view.columns, format_array_lines, &a->view);
}

static char *format_factor_lines(char *text, const void *source, int64_t first, int64_t end) {
    const pumice_factor *f = source;
    const int32_t *starts = f->starts.data, *indices = f->indices.data;
    int64_t row = 0;
    for (int64_t step = f->starts.rows; step > 1;) { // bisects for a row that does not start after the first entry
        step = (step + 1) / 2;
        row += row + step < f->starts.rows && starts[row + step] <= first ? step : 0;
    }
    for (int64_t e = first; e < end; e++) {
        while (starts[row + 1] <= e)
            row++;
        text = write_whole_number(text, row + 1);
        *text++ = ' ';
        text = write_whole_number(text, indices[e] + 1);
        *text++ = ' ';
        text = format_entry(text, f->values, 0, e, 0);
        *text++ = '\n';
    }
    return text;
}

void write_market_factor(FILE *file, const pumice_factor *f) {
    int64_t n = f->starts.rows - 1;
    fprintf(file, "%%%%MatrixMarket matrix coordinate %s general\n%" PRId64 " %" PRId64 " %" PRId64 "\n",
            is_complex_array(f->values) ? "complex" : "real", n, n, f->values.rows);
    write_lines(file, f->values.rows, format_factor_lines, f);
}
