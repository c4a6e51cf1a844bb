// Checks of the structure that a command assumes of its input.
#pragma once

#include "io/array.h"

// Ends the program unless every member is Hermitian to rounding. `advice` ends the message.
void require_hermitian(const char *path, pumice_matrix a, const char *advice);
bool is_triangular(pumice_matrix a, bool is_upper);
