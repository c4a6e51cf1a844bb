// NumPy's .npy files. The last two dimensions are a matrix, and those before them the batch.
#pragma once

#include "io/array.h"

#define NPY_MAGIC "\x93NUMPY"

// From just after the magic. Integers and booleans become float64, and one dimension is a vector.
array read_npy(input *in);
// `a` is gapless and row-major.
void write_npy(FILE *file, const array *a);
