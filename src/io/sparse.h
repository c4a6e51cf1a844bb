// Matrices for operators: a coordinate file stays sparse, and any other is dense.
#pragma once

#include "io/array.h"

// The caller frees it with free_term.
pumice_term read_term(const char *path);
// With 32-bit indices and on the host, as Matrix Market coordinates.
void write_factor(const char *path, pumice_factor f);
void free_term(pumice_term *term);
