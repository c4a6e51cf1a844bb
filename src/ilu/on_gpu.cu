#include "ilu/triangular.h"

const ilu_kernels TYPED(ilu_on_gpu) = {find_empty_row, factor_matrix, check_triangle, solve_triangle};
