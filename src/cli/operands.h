// Reading, matching and reshaping the program's dense arrays.
#pragma once

#include <math.h>

#include "cli/options.h"

// File `which`. They refuse a vector, and the second any members that are not square.
array read_matrices(const arguments *given, int which);
array read_square_input(const arguments *given, int which);
// The narrowest of the four types that holds both.
pumice_type common_type(pumice_type x, pumice_type y);
// Brings the two files to one type and one batch, where a single matrix serves every member of the other. Refuses
// batches that are otherwise unequal, and a b without so many rows.
void match_operands(const arguments *given, array *a, array *b, int64_t rows);

// Keeps at most so many rows and columns of a row-major array, and closes the gaps.
void keep_leading(pumice_matrix *a, int64_t rows, int64_t columns);
// A new array with the batch dimensions of `like`.
array adjoint_of(const array *like, pumice_matrix a);
// A scatter plot's point for a view of real vectors: an entry's index and its value.
double complex numbered_value(const void *source, int64_t k);

static inline bool is_finite_value(double complex x) { return isfinite(creal(x)) && isfinite(cimag(x)); }
static inline double larger_part(double complex x) { return fmax(fabs(creal(x)), fabs(cimag(x))); }

static inline double complex times_power_of_two(double complex x, int exponent) {
    return ldexp(creal(x), exponent) + I * ldexp(cimag(x), exponent);
}
