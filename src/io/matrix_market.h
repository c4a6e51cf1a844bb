// Matrix Market files: every format, field and symmetry.
#pragma once

#include "io/array.h"

typedef enum { GENERAL, SYMMETRIC, SKEW_SYMMETRIC, HERMITIAN } market_symmetry;

// Indices start at 0.
typedef struct {
    int64_t row, column;
    double complex value;
} market_entry;

typedef struct {
    input *in;
    bool is_coordinate;
    int numbers; // in an entry's value: none in a pattern, two if complex
    market_symmetry symmetry;
    int64_t rows, columns, stored, entries_read;
    market_entry last;
    bool owes_mirror_image;
    int triangle; // of a coordinate file with a symmetry: 1 for the lower, -1 for the upper, 0 until one is seen
} market_reader;

market_reader read_market_header(input *in);
// Gives the stored entries and those that the symmetry implies, then false. A place that comes twice means the sum.
bool read_market_entry(market_reader *reader, market_entry *entry);

// All the entries, as a dense matrix.
array read_market_entries(market_reader *reader);
array read_matrix_market(input *in);
void write_matrix_market(FILE *file, const array *a);
