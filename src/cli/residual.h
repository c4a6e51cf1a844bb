// The backward error that the summary line reports.
#pragma once

#include "cli/run.h"

// A X = B Y Z. B may be pumice_none() for the identity, and a Z of one column stands for a diagonal matrix.
typedef struct {
    pumice_matrix a, x, b, y, z;
} equation;

// Adds the figure "residual": the largest ||A X - B Y Z|| / (||A|| ||X|| + ||B|| ||Y Z||) among the members that did
// not fail, in double precision; without B the second term is left out. X and Y Z take the norm of their longest
// column, the others the Frobenius norm.
void add_residual(shell_run *run, equation sides);
