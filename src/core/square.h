// A team's own square matrices, and the way entries pass between them and the caller's arrays.
#pragma once

#include "core/team.h"
#include "core/view.h"

typedef struct {
    scalar *data;
    offset row_stride, column_stride;
} square;

TEAM_INLINE square square_of(scalar *data, offset row_stride, offset column_stride) {
    square a = {data, row_stride, column_stride};
    return a;
}

TEAM_INLINE scalar *at(square a, int i, int j) { return a.data + (i * a.row_stride + j * a.column_stride); }
TEAM_INLINE square transposed(square a) { return square_of(a.data, a.column_stride, a.row_stride); }

// data[index * stride], where each matrix has its own index.
TEAM_INLINE scalar gather(const scalar *data, integer index, offset stride) {
    cplx x = complex_constant(0);
    for (int lane = 0; lane < LANES; lane++) {
        const real *parts = (const real *)&data[(offset)LANE(index, lane) * stride];
        LANE(x.re, lane) = LANE(parts[0], lane);
        if (IS_COMPLEX)
            LANE(x.im, lane) = LANE(parts[IS_COMPLEX], lane);
    }
    return from_complex(x);
}

// The members of the batch that a thread works on. Seats and lanes past the end of the batch hold zero matrices.
typedef struct {
    int64_t first;
    int count;
} members;

TEAM_INLINE members members_of(team t, int64_t cohort, int64_t batch) {
    int64_t first = (cohort * t.seats + t.seat) * LANES;
    members m = {first, (int)MAX(0, MIN(LANES, batch - first))};
    return m;
}

TEAM_INLINE cplx load_parts(const pumice_matrix *a, members m, integer i, integer j, bool is_complex) {
    cplx x = complex_constant(0);
    for (int lane = 0; lane < LANES && lane < m.count; lane++) {
        int64_t index = entry_index(a, m.first + lane, LANE(i, lane), LANE(j, lane));
        if (is_complex) {
            word_pair pair = ((const word_pair *)a->data)[index];
            LANE(x.re, lane) = pair.re;
            LANE(x.im, lane) = pair.im;
        } else {
            LANE(x.re, lane) = ((const word *)a->data)[index];
        }
    }
    return x;
}

TEAM_INLINE void store_parts(const pumice_matrix *a, members m, flag wanted, int i, integer j, cplx x,
                             bool is_complex) {
    for (int lane = 0; lane < LANES && lane < m.count; lane++) {
        if (!LANE(wanted, lane))
            continue;
        int64_t index = entry_index(a, m.first + lane, i, LANE(j, lane));
        word_pair pair = {LANE(x.re, lane) + 0, LANE(x.im, lane) + 0}; // adding zero turns -0 into 0
        if (is_complex)
            ((word_pair *)a->data)[index] = pair;
        else
            ((word *)a->data)[index] = pair.re;
    }
}

TEAM_INLINE scalar load_scalar(const pumice_matrix *a, members m, integer i, integer j) {
    return from_complex(load_parts(a, m, i, j, IS_COMPLEX));
}

TEAM_INLINE void store_scalar(const pumice_matrix *a, members m, flag wanted, int i, int j, scalar x) {
    store_parts(a, m, wanted, i, integer_of(j), to_complex(x), IS_COMPLEX);
}

TEAM_INLINE cplx load_complex(const pumice_matrix *a, members m, int i, int j) {
    return load_parts(a, m, integer_of(i), integer_of(j), true);
}

TEAM_INLINE void store_complex(const pumice_matrix *a, members m, flag wanted, int i, integer j, cplx x) {
    store_parts(a, m, wanted, i, j, x, true);
}

// Marks every entry of an output, if there is one, as the result of a failure.
TEAM_FUNCTION void store_nan(team t, const pumice_matrix *a, members m, flag wanted) {
    bool is_complex = is_complex_type(a->type);
    NOT_UNROLLED
    for (int i = t.rank; a->data && i < a->rows; i += t.size) {
        NOT_UNROLLED
        for (int j = 0; j < a->columns; j++)
            store_parts(a, m, wanted, i, integer_of(j), complex_of(real_of(NAN), real_of(NAN)), is_complex);
    }
}
