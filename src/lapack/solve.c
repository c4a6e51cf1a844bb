// gesv, which also gives the factors of the unscaled matrix.
#include <float.h>
#include <math.h>
#include <string.h>

#include "core/lu_scaling.h"
#include "lapack/problems.h"

// The scaled matrix has entries near 1, so U has grown too much if it exceeds this times n.
#define MAX_GROWTH 4
// Below this order, starting threads costs more than they save.
#define THREADED_MIN_N 1024

static bool is_valid(const lapack_call *call) {
    return integer(call, NRHS) >= 0 && MIN(integer(call, LDA), integer(call, LDB)) >= integer(call, N);
}

// ldexp, but quick where 2^e is a normal number.
INLINE double scaled(double x, int64_t e) {
    if (e < DBL_MIN_EXP || e >= DBL_MAX_EXP)
        return ldexp(x, (int)e);
    uint64_t bits = (uint64_t)(e + DBL_MAX_EXP - 1) << (DBL_MANT_DIG - 1);
    double power;
    memcpy(&power, &bits, sizeof power);
    return x * power;
}

// False if U has grown, if an entry overflows, or if a pivot underflows.
static bool remove_scaling(pumice_matrix factors, const int32_t *d, const int32_t *c) {
    bool single = is_single(factors.type), is_sound = true;
    int64_t n = factors.rows, shift = is_complex(factors.type);
    double largest = single ? FLT_MAX : DBL_MAX, most_growth = MAX_GROWTH * (double)n;
#pragma omp parallel for if (n >= THREADED_MIN_N) num_threads(pumice_get_threads()) reduction(& : is_sound)
    for (int64_t j = 0; j < n; j++) {
        void *column = entry(factors, 0, j);
        for (int64_t k = 0; k < n << shift; k++) {
            int64_t i = k >> shift;
            double x = number(column, single, k), y = scaled(x, unscaling_exponent(i > j, d[i], d[j], c[j]));
            is_sound &= (fabs(x) <= most_growth) & (fabs(y) <= largest);
            set_number(column, single, k, y);
        }
        is_sound &= number(column, single, j << shift) != 0 || number(column, single, (j << shift) + shift) != 0;
    }
    return is_sound;
}

// The exchanges that bring row order[k] to place k, for each k in turn. `order` is used up.
static void give_exchanges(const lapack_call *call, int64_t n, int32_t *order) {
    for (int64_t k = 0; k < n; k++) {
        int32_t place = order[k];
        while (place < k) // the row that began there has been sent on
            place = order[place];
        order[k] = place;
        set_integer(call, IPIV, k, place + 1);
    }
}

// Leaves A as it was if its factors are unfit.
static void give_factors(session *s, const lapack_call *call, const pumice_factors *f) {
    int64_t n = f->a.rows;
    int32_t *order = fetch(s, f->pivots).data;
    pumice_matrix a = matrix(call, A, n, n);
    overwrite(s, f->triangles, a);
    if (s->status != PUMICE_OK)
        return;
    int32_t *r = order + n, *c = r + n;
    for (int64_t k = 0; k < n; k++) // D takes the place of R, by way of IPIV
        set_integer(call, IPIV, k, r[order[k]]);
    for (int64_t k = 0; k < n; k++)
        r[k] = (int32_t)integer_at(call, IPIV, k);
    give_exchanges(call, n, order);
    if (remove_scaling(a, r, c) || STEP(s, pumice_copy(s->ctx, f->a, a)) != PUMICE_OK)
        return;
    s->has_overwritten_input = false;
    s->status = PUMICE_OVERFLOW;
    s->reason = "the factors grew, or left the range of the type";
}

static void solve(session *s, const lapack_call *call) {
    int64_t n = integer(call, N), columns = integer(call, NRHS);
    pumice_factors f = {.precision = PUMICE_PRECISION_FULL};
    f.a = take(s, call->type, n, n);
    f.triangles = take(s, call->type, n, n);
    f.pivots = take(s, PUMICE_INT32, n, 3);
    pumice_matrix b = matrix(call, B, n, columns), x = take(s, call->type, n, columns);
    STEP(s, pumice_copy(s->ctx, matrix(call, A, n, n), f.a));
    STEP(s, pumice_lu_factor(s->ctx, &f, NULL));
    STEP(s, pumice_lu_solve(s->ctx, &f, b, x, NULL, NULL));
    give_factors(s, call, &f);
    overwrite(s, x, b);
}

const problem linear_system = {is_valid, solve};
