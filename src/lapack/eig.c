// geev: LAPACK's phase rule, and its packing of a real matrix's conjugate pairs.
#include <math.h>

#include "lapack/problems.h"

static bool is_valid(const lapack_call *call) {
    bool has_vectors = letter(call, JOBVL) == 'V' || letter(call, JOBVR) == 'V';
    return has_room(call, WORK, (is_complex(call->type) ? 2 : has_vectors ? 4 : 3) * integer(call, N));
}

static int64_t largest_entry(const void *x, bool single, int64_t n) {
    int64_t place = 0;
    double largest = 0;
    for (int64_t i = 0; i < n; i++) {
        double re = number(x, single, 2 * i), im = number(x, single, 2 * i + 1), squared = re * re + im * im;
        if (squared > largest) {
            largest = squared;
            place = i;
        }
    }
    return place;
}

static double modulus(const void *x, bool single, int64_t i) {
    return hypot(number(x, single, 2 * i), number(x, single, 2 * i + 1));
}

// Of a complex unit vector. pumice has made an entry real that is only nearly the largest.
static void make_largest_real(void *x, bool single, int64_t n) {
    int64_t anchor = largest_entry(x, single, n);
    if (number(x, single, 2 * anchor + 1) == 0)
        return;
    double size = modulus(x, single, anchor);
    double c = number(x, single, 2 * anchor) / size, s = number(x, single, 2 * anchor + 1) / size;
    for (int64_t i = 0; i < n; i++) {
        double re = number(x, single, 2 * i), im = number(x, single, 2 * i + 1);
        set_number(x, single, 2 * i, c * re + s * im);
        set_number(x, single, 2 * i + 1, c * im - s * re);
    }
    // Rounding may have lifted an equal entry above it.
    set_number(x, single, 2 * anchor, modulus(x, single, largest_entry(x, single, n)));
    set_number(x, single, 2 * anchor + 1, 0);
}

// The real (0) or imaginary (1) parts.
static void copy_parts(const void *from, bool single, int64_t n, int part, void *to) {
    for (int64_t i = 0; i < n; i++)
        set_number(to, single, i, number(from, single, 2 * i + part));
}

// The first vector of a pair fills two columns, and stands for the second.
static void pack_vectors(session *s, const lapack_call *call, pumice_matrix from, pumice_matrix to) {
    bool single = is_single(call->type);
    int64_t n = from.rows;
    for (int64_t first = 0; first < n; first += PANEL_COLUMNS) {
        pumice_matrix panel = fetch(s, block(from, 0, first, n, MIN(PANEL_COLUMNS, n - first)));
        for (int64_t j = first; j < first + panel.columns; j++) {
            void *x = entry(panel, 0, j - first);
            double imaginary_part = number(call->at[WI], single, j);
            if (imaginary_part > 0) {
                make_largest_real(x, single, n);
                copy_parts(x, single, n, 1, entry(to, 0, j + 1));
            }
            if (imaginary_part >= 0)
                copy_parts(x, single, n, 0, entry(to, 0, j));
        }
    }
}

static void give_vectors(session *s, const lapack_call *call, pumice_matrix from, argument name) {
    if (!from.data || s->status != PUMICE_OK)
        return;
    pumice_matrix to = matrix(call, name, from.rows, from.rows);
    if (!is_complex(call->type))
        pack_vectors(s, call, from, to);
    else if (STEP(s, pumice_copy(s->ctx, from, to)) == PUMICE_OK)
        for (int64_t j = 0; j < to.columns; j++)
            make_largest_real(entry(to, 0, j), is_single(call->type), to.rows);
}

static void solve(session *s, const lapack_call *call) {
    int64_t n = integer(call, N);
    pumice_type type = pumice_complex_type(call->type);
    pumice_matrix w = take(s, type, n, 1);
    pumice_matrix left = letter(call, JOBVL) == 'V' ? take(s, type, n, n) : pumice_none();
    pumice_matrix right = letter(call, JOBVR) == 'V' ? take(s, type, n, n) : pumice_none();
    STEP(s, pumice_eig(s->ctx, matrix(call, A, n, n), w, right, &(pumice_eig_options){.left = left}, NULL));
    if (is_complex(call->type)) {
        STEP(s, pumice_copy(s->ctx, w, pumice_column_major(call->at[W], type, n, 1, 1)));
    } else {
        w = fetch(s, w);
        copy_parts(w.data, is_single(type), w.rows, 0, call->at[W]);
        copy_parts(w.data, is_single(type), w.rows, 1, call->at[WI]);
    }
    give_vectors(s, call, left, VL);
    give_vectors(s, call, right, VR);
}

const problem general_eigenproblem = {is_valid, solve};
