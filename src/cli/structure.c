#include "cli/structure.h"

#include <err.h>
#include <float.h>
#include <inttypes.h>

#include "cli/operands.h"

// Mirrored entries may differ by this times n eps, relative to the largest entry, as those of a computed product do.
#define ASYMMETRY_ALLOWED 4

void require_hermitian(const char *path, pumice_matrix a, const char *advice) {
    double epsilon = pumice_real_type(a.type) == PUMICE_FLOAT32 ? FLT_EPSILON : DBL_EPSILON;
    for (int64_t member = 0; member < a.batch; member++) {
        double largest = 0;
        for (int64_t k = 0; k < a.rows * a.rows; k++) {
            double complex x = get_entry(a, member, k / a.rows, k % a.rows);
            largest = is_finite_value(x) ? fmax(largest, larger_part(x)) : largest;
        }
        for (int64_t i = 0; i < a.rows; i++) {
            for (int64_t j = 0; j <= i; j++) {
                double complex below = get_entry(a, member, i, j), above = conj(get_entry(a, member, j, i));
                if (is_finite_value(below) &&
                    !(cabs(below - above) <= ASYMMETRY_ALLOWED * (double)a.rows * epsilon * largest))
                    errx(EXIT_BAD_INPUT,
                         "%s: matrix %" PRId64 " is not Hermitian in row %" PRId64 " and column %" PRId64
                         ", counted from 1; %s",
                         path, member + 1, i + 1, j + 1, advice);
            }
        }
    }
}

bool is_triangular(pumice_matrix a, bool is_upper) {
    for (int64_t member = 0; member < a.batch; member++)
        for (int64_t i = 0; i < a.rows; i++)
            for (int64_t j = i + 1; j < a.rows; j++)
                if (get_entry(a, member, is_upper ? j : i, is_upper ? i : j) != 0)
                    return false;
    return true;
}
