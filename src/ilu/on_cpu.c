#include "ilu/triangular.h"

const ilu_kernels TYPED(ilu_on_cpu) = {find_empty_row, factor_matrix, check_triangle, solve_triangle};
