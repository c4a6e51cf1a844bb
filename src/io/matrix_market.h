// Matrix Market files: every format, field and symmetry.
#pragma once

#include "io/array.h"

typedef enum { GENERAL, SYMMETRIC, SKEW_SYMMETRIC, HERMITIAN } market_symmetry;

typedef struct {
    bool is_coordinate;
    int numbers; // in an entry's value: none in a pattern, two if complex
    market_symmetry symmetry;
    int64_t rows, columns, stored;
} market_header;

static inline pumice_type market_type(const market_header *header) {
    return header->numbers == 2 ? PUMICE_COMPLEX128 : PUMICE_FLOAT64;
}

market_header read_market_header(input *in);
// What follows the header, with the entries that the symmetry implies. A place that comes twice means the sum.
array read_dense_matrix(const market_header *header, input *in);
array read_matrix_market(input *in);

void write_matrix_market(FILE *file, const array *a);
// With 32-bit indices and on the host, as coordinates.
void write_market_factor(FILE *file, const pumice_factor *f);
