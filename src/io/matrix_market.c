#include "io/matrix_market.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/compiler.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\f\v"
// The banner has five; one more shows that a line has too many.
#define MAX_WORDS 6

typedef struct {
    int count;
    char *word[MAX_WORDS];
} words;

// The next line that has any; none at the end. A % starts a comment anywhere but in the banner.
static words read_words(input *in, bool is_banner) {
    words line = {0};
    for (char *text; line.count == 0 && (text = read_line(in));) {
        if (!is_banner)
            *strchrnul(text, '%') = '\0';
        char *rest;
        for (char *word = strtok_r(text, BLANKS, &rest); word && line.count < MAX_WORDS;
             word = strtok_r(NULL, BLANKS, &rest))
            line.word[line.count++] = word;
    }
    return line;
}

// Fortran writes 1.5D+00.
static double parse_number(const input *in, char *word) {
    char *end;
    errno = 0;
    double value = strtod(word, &end);
    if (end > word && (*end == 'd' || *end == 'D')) {
        char *letter = end, as_written = *letter;
        *letter = 'e';
        value = strtod(word, &end);
        *letter = as_written;
    }
    if (*end)
        reject(in, "\"%.40s\" is not a number%s", word,
               strpbrk(word, ",;") ? ": use a decimal point, and spaces between numbers" : "");
    if (errno == ERANGE && isinf(value))
        reject(in, "%.40s is too large for float64", word);
    return value;
}

// Also as 3.0 or 3e+00, which numpy.savetxt writes.
static int64_t parse_integer(const input *in, char *word, const char *what, int64_t least, int64_t most) {
    char *end;
    double value = (double)strtoll(word, &end, 10);
    if (*end)
        value = parse_number(in, word);
    if (value != floor(value) || value < (double)least || value > (double)most)
        reject(in, "the %s must be a whole number from %" PRId64 " to %" PRId64 ", not %.40s", what, least, most, word);
    return (int64_t)value;
}

static int parse_keyword(const input *in, const char *word, const char *what, const char *const *choices) {
    for (int k = 0; choices[k]; k++)
        if (strcasecmp(word, choices[k]) == 0)
            return k;
    reject(in, "the %s \"%.40s\" is not part of Matrix Market", what, word);
}

static void read_banner(market_reader *reader) {
    input *in = reader->in;
    skip_prefix(in, BYTE_ORDER_MARK);
    words banner = read_words(in, true);
    if (banner.count == 0)
        reject(in, "the file is empty");
    if (strcasecmp(banner.word[0] + strspn(banner.word[0], "%"), "MatrixMarket") != 0)
        reject(in, "this is neither a .npy file nor Matrix Market, which starts with %%%%MatrixMarket");
    if (banner.count != 5 || strcasecmp(banner.word[1], "matrix") != 0)
        reject(in, "the banner must read: %%%%MatrixMarket matrix FORMAT FIELD SYMMETRY");
    reader->is_coordinate = parse_keyword(in, banner.word[2], "format", (const char *[]){"array", "coordinate", NULL});
    int field =
        parse_keyword(in, banner.word[3], "field",
                      (const char *[]){"pattern", "real", "complex", "double", "integer", "unsigned-integer", NULL});
    reader->numbers = field <= 2 ? field : 1;
    reader->symmetry = (market_symmetry)parse_keyword(
        in, banner.word[4], "symmetry", (const char *[]){"general", "symmetric", "skew-symmetric", "hermitian", NULL});
    if (reader->numbers == 0 && !reader->is_coordinate)
        reject(in, "a pattern needs the coordinate format");
}

// An array with a symmetry stores the lower triangle by columns, a skew one without its diagonal.
static int64_t first_stored_row(const market_reader *reader, int64_t column) {
    return reader->symmetry == GENERAL ? 0 : column + (reader->symmetry == SKEW_SYMMETRIC);
}

market_reader read_market_header(input *in) {
    const int64_t most = INT64_C(1) << 53;
    market_reader reader = {.in = in};
    read_banner(&reader);
    words size = read_words(in, false);
    if (size.count != 2 + reader.is_coordinate)
        reject(in, "expected the size, as ROWS COLUMNS%s", reader.is_coordinate ? " ENTRIES" : "");
    int64_t n = reader.rows = parse_integer(in, size.word[0], "number of rows", 0, most);
    reader.columns = parse_integer(in, size.word[1], "number of columns", 0, most);
    if (reader.symmetry != GENERAL && n != reader.columns)
        reject(in, "a matrix with a symmetry must be square");
    if (reader.is_coordinate) {
        reader.stored = parse_integer(in, size.word[2], "number of entries", 0, most);
        return reader;
    }
    require_memory(in, (double)n * (double)reader.columns * reader.numbers * sizeof(double));
    reader.stored =
        reader.symmetry == GENERAL ? n * reader.columns : n * (n + 1) / 2 - n * first_stored_row(&reader, 0);
    reader.last.row = first_stored_row(&reader, 0) - 1;
    return reader;
}

static void check_symmetry(market_reader *reader, market_entry entry) {
    int triangle = (entry.row > entry.column) - (entry.row < entry.column);
    if (triangle * reader->triangle < 0)
        reject(reader->in, "a matrix with a symmetry stores one triangle, but this has entries in both");
    if (triangle == 0 && reader->symmetry == SKEW_SYMMETRIC && entry.value != 0)
        reject(reader->in, "the diagonal of a skew-symmetric matrix must be zero");
    if (triangle == 0 && reader->symmetry == HERMITIAN && cimag(entry.value) != 0)
        reject(reader->in, "the diagonal of a Hermitian matrix must be real");
    reader->triangle = triangle ? triangle : reader->triangle;
    reader->owes_mirror_image = triangle != 0;
}

static void parse_entry(market_reader *reader, words line) {
    market_entry *entry = &reader->last;
    int indices = reader->is_coordinate ? 2 : 0;
    if (line.count != indices + reader->numbers)
        reject(reader->in, "an entry here has %d numbers with spaces between, but this line has %d%s",
               indices + reader->numbers, line.count, line.count == MAX_WORDS ? " or more" : "");
    if (reader->is_coordinate) {
        entry->row = parse_integer(reader->in, line.word[0], "row", 1, reader->rows) - 1;
        entry->column = parse_integer(reader->in, line.word[1], "column", 1, reader->columns) - 1;
    } else if (++entry->row == reader->rows) {
        entry->row = first_stored_row(reader, ++entry->column);
    }
    double parts[2] = {1, 0};
    for (int k = 0; k < reader->numbers; k++)
        parts[k] = parse_number(reader->in, line.word[indices + k]);
    memcpy(&entry->value, parts, sizeof parts);
    if (reader->symmetry != GENERAL)
        check_symmetry(reader, *entry);
}

bool read_market_entry(market_reader *reader, market_entry *entry) {
    if (reader->owes_mirror_image) {
        double complex value = reader->last.value;
        value = reader->symmetry == HERMITIAN ? conj(value) : reader->symmetry == SKEW_SYMMETRIC ? -value : value;
        *entry = (market_entry){reader->last.column, reader->last.row, value};
        reader->owes_mirror_image = false;
        return true;
    }
    words line = read_words(reader->in, false);
    if (line.count == 0 && reader->entries_read < reader->stored)
        reject(reader->in, "the file is truncated: it ends after %" PRId64 " of its %" PRId64 " entries",
               reader->entries_read, reader->stored);
    if (line.count == 0)
        return false;
    if (reader->entries_read++ == reader->stored)
        reject(reader->in, "there are more than the %" PRId64 " entries that the header declares", reader->stored);
    parse_entry(reader, line);
    *entry = reader->last;
    return true;
}

array read_market_entries(market_reader *reader) {
    pumice_type type = reader->numbers == 2 ? PUMICE_COMPLEX128 : PUMICE_FLOAT64;
    size_t size = pumice_type_size(type);
    // Results of an empty matrix can still be as long as its other side.
    require_memory(reader->in, (double)MAX(reader->rows, 1) * (double)MAX(reader->columns, 1) * (double)size);
    void *data = allocate_zeros(reader->rows * reader->columns, size);
    array a = {.view = pumice_column_major(data, type, reader->rows, reader->columns, 1)};
    for (market_entry e; read_market_entry(reader, &e);)
        set_entry(a.view, 0, e.row, e.column, get_entry(a.view, 0, e.row, e.column) + e.value);
    return a;
}

array read_matrix_market(input *in) {
    market_reader reader = read_market_header(in);
    return read_market_entries(&reader);
}

void write_matrix_market(FILE *file, const array *a) {
    fprintf(file, "%%%%MatrixMarket matrix array %s general\n%" PRId64 " %" PRId64 "\n",
            is_complex_array(a->view) ? "complex" : "real", a->view.rows, a->view.columns);
    for (int64_t j = 0; j < a->view.columns; j++) {
        for (int64_t i = 0; i < a->view.rows; i++) {
            print_entry(file, a->view, 0, i, j);
            fputc('\n', file);
        }
    }
}
