// Reshaping the program's arrays.
#pragma once

#include "io/array.h"

// A new array with the batch dimensions of `like`.
array adjoint_of(const array *like, pumice_matrix a);
void match_types(array *a, array *b);
// Brings both to one type, and lets a single b serve the whole of a's batch. Other unequal batches are refused.
void match_operands(array *a, array *b);
// A scatter plot's point for a view of real vectors: an entry's index and its value.
double complex numbered_value(const void *source, int64_t k);
