// gesvd and gesdd.
#include "lapack/problems.h"

// LAPACK's letters for U and for V^H: all of it, the thin form (S), the thin form over A (O), or none.
static void find_jobs(const lapack_call *call, char *left, char *right) {
    char both = letter(call, JOBZ);
    bool is_tall = integer(call, M) >= integer(call, N);
    *left = both == 'O' && !is_tall ? 'A' : both ? both : letter(call, JOBU);
    *right = both == 'O' && is_tall ? 'A' : both ? both : letter(call, JOBVT);
}

static int64_t documented_work(const lapack_call *call) {
    int64_t m = integer(call, M), n = integer(call, N), k = MIN(m, n), longer = MAX(m, n);
    bool is_real = !is_complex(call->type);
    switch (letter(call, JOBZ)) {
    case 'N':
        return is_real ? 3 * k + MAX(longer, 7 * k) : 2 * k + longer;
    case 'O':
        return is_real ? 3 * k + MAX(longer, 5 * k * k + 4 * k) : 2 * k * k + 2 * k + longer;
    case 'S':
        return is_real ? 4 * k * k + 7 * k : k * k + 3 * k;
    case 'A':
        return is_real ? 4 * k * k + 6 * k + longer : k * k + 2 * k + longer;
    default: // gesvd
        return is_real ? MAX(3 * k + longer, 5 * k) : 2 * k + longer;
    }
}

static bool is_valid(const lapack_call *call) { return has_room(call, WORK, documented_work(call)); }

static void solve(session *s, const lapack_call *call) {
    int64_t m = integer(call, M), n = integer(call, N), k = MIN(m, n);
    char left, right;
    find_jobs(call, &left, &right);
    pumice_matrix values = take(s, pumice_real_type(call->type), k, 1);
    pumice_matrix u = left == 'N' ? pumice_none() : take(s, call->type, m, left == 'A' ? m : k);
    pumice_matrix vh = right == 'N' ? pumice_none() : take(s, call->type, right == 'A' ? n : k, n);
    STEP(s, pumice_svd(s->ctx, matrix(call, A, m, n), u, values, vh, NULL));
    STEP(s, pumice_copy(s->ctx, values, real_vector(call, S, k)));
    if (left == 'A' || left == 'S')
        STEP(s, pumice_copy(s->ctx, u, matrix(call, U, m, u.columns)));
    if (right == 'A' || right == 'S')
        STEP(s, pumice_copy(s->ctx, vh, matrix(call, VT, vh.rows, n)));
    if (left == 'O')
        overwrite(s, u, matrix(call, A, m, k));
    if (right == 'O')
        overwrite(s, vh, matrix(call, A, k, n));
}

const problem singular_values = {is_valid, solve};
