// syev, heev, sygv and hegv, with their d and x forms.
#include <string.h>

#include "lapack/problems.h"

static bool is_valid(const lapack_call *call) {
    int64_t n = integer(call, N);
    bool is_real = !is_complex(call->type);
    if (call->at[RANGE])
        return has_room(call, WORK, is_real ? 8 * n : 2 * n);
    if (!call->at[LIWORK])
        return has_room(call, WORK, is_real ? 3 * n - 1 : 2 * n - 1);
    if (letter(call, JOBZ) == 'N')
        return has_room(call, WORK, is_real ? 2 * n + 1 : n + 1) && has_room(call, RWORK, n);
    return has_room(call, WORK, is_real ? 1 + 6 * n + 2 * n * n : 2 * n + n * n) &&
           has_room(call, RWORK, 1 + 5 * n + 2 * n * n) && has_room(call, IWORK, 3 + 5 * n);
}

// Returns the most eigenvalues that the range can hold.
static int64_t choose_range(session *s, const lapack_call *call, pumice_eigh_options *options) {
    if (call->at[RANGE])
        STEP(s, pumice_from_range(letter(call, RANGE), &options->range));
    if (options->range == PUMICE_INDEX_RANGE) {
        options->first = integer(call, IL) - 1;
        options->last = integer(call, IU) - 1;
        return options->last - options->first + 1;
    }
    if (options->range == PUMICE_VALUE_RANGE) {
        options->low = number(call->at[LOW], is_single(call->type), 0);
        options->high = number(call->at[HIGH], is_single(call->type), 0);
        options->counts = take(s, PUMICE_INT32, 1, 1);
    }
    return integer(call, N);
}

static void factor_pencil(session *s, const lapack_call *call, pumice_eigh_options *options) {
    int64_t n = integer(call, N);
    options->b = take(s, call->type, n, n);
    options->b_is_cholesky = true;
    STEP(s, pumice_from_itype((int)integer(call, ITYPE), &options->pencil));
    STEP(s, pumice_cholesky(s->ctx, matrix(call, B, n, n), options->b,
                            &(pumice_cholesky_options){.upper = options->upper}, NULL));
}

// The other half of `to` is the caller's own.
static void overwrite_half(session *s, pumice_matrix from, bool upper, pumice_matrix to) {
    int64_t n = from.rows;
    for (int64_t first = 0; first < n; first += PANEL_COLUMNS) {
        int64_t end = MIN(first + PANEL_COLUMNS, n), top = upper ? 0 : first;
        pumice_matrix panel = fetch(s, block(from, top, first, upper ? end : n - first, end - first));
        for (int64_t j = first; j < first + panel.columns; j++) {
            int64_t row = upper ? 0 : j, rows = upper ? j + 1 : n - j;
            memcpy(entry(to, row, j), entry(panel, row - top, j - first), rows * pumice_type_size(to.type));
            s->has_overwritten_input = true;
        }
    }
}

// Z need have no more columns than are found.
static void give_selection(session *s, const lapack_call *call, pumice_matrix v, int64_t found) {
    set_integer(call, FOUND, 0, found);
    if (!v.data || found == 0)
        return;
    STEP(s, pumice_copy(s->ctx, block(v, 0, 0, v.rows, found), matrix(call, Z, v.rows, found)));
    for (int64_t k = 0; k < found; k++)
        set_integer(call, IFAIL, k, 0);
}

static void solve(session *s, const lapack_call *call) {
    pumice_eigh_options options = {.upper = letter(call, UPLO) == 'U'};
    int64_t n = integer(call, N), found = choose_range(s, call, &options);
    if (call->at[ITYPE])
        factor_pencil(s, call, &options);
    pumice_matrix a = matrix(call, A, n, n), w = take(s, pumice_real_type(call->type), found, 1);
    pumice_matrix v = letter(call, JOBZ) == 'V' ? take(s, call->type, n, found) : pumice_none();
    STEP(s, pumice_eigh(s->ctx, a, w, v, &options, NULL));
    const int32_t *count = options.counts.data ? fetch(s, options.counts).data : NULL;
    if (s->status != PUMICE_OK)
        return;
    found = count ? *count : found;
    STEP(s, pumice_copy(s->ctx, block(w, 0, 0, found, 1), real_vector(call, W, found)));
    if (call->at[RANGE])
        give_selection(s, call, v, found);
    else if (v.data)
        overwrite(s, v, a);
    if (call->at[ITYPE])
        overwrite_half(s, options.b, options.upper, matrix(call, B, n, n));
}

const problem hermitian_eigenproblem = {is_valid, solve};
