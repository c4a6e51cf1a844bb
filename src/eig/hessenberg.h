// A = Q H Q^H by Householder reflectors. A thread owns whole columns for the left products and whole rows for the
// right ones, so only the norms need a reduction.
#pragma once

#include "core/householder.h"
#include "core/square.h"
#ifdef ALONG_LINES
#include "backend/cpu/lines.h"
#endif

// Row length of the array being reduced: a spare column for the taus, and odd, to spread a column over the banks.
INLINE int reduction_row_length(int n) { return (n + 1) | 1; }

#ifdef ALONG_LINES

// Rows k + 1 .. n - 1 of columns first .. end - 1 are reflected, by the vector that is in those rows of column k.
static inline void reflect_from_left(team t, square a, int k, int n, real tau, int first, int end) {
    scalar weights[end - first + 1];
    memset(weights, 0, sizeof weights);
    for (int i = k + 1; i < n; i++)
        add_to_line(weights, conjugate(*at(a, i, k)), at(a, i, first), end - first);
    for (int i = k + 1; i < n; i++)
        add_to_line(at(a, i, first), scale(*at(a, i, k), -tau), weights, end - first);
    (void)t;
}

// Likewise columns k + 1 .. n - 1 of the first `rows` rows.
static inline void reflect_from_right(team t, square a, int k, int n, real tau, int rows) {
    int length = n - k - 1;
    scalar v[length], adjoint[length];
    for (int j = 0; j < length; j++)
        adjoint[j] = conjugate(v[j] = *at(a, k + 1 + j, k));
    for (int i = 0; i < rows; i++)
        add_to_line(at(a, i, k + 1), scale(line_product(at(a, i, k + 1), v, length), -tau), adjoint, length);
    (void)t;
}

#else

TEAM_INLINE void reflect_from_left(team t, square a, int k, int n, real tau, int first, int end) {
    UNROLLED_IF_FIXED
    for (int j = first + t.rank; j < end; j += t.size)
        reflect(at(a, k + 1, j), a.row_stride, at(a, k + 1, k), a.row_stride, n - k - 1, tau, false);
}

TEAM_INLINE void reflect_from_right(team t, square a, int k, int n, real tau, int rows) {
    UNROLLED_IF_FIXED
    for (int i = t.rank; i < rows; i += t.size)
        reflect(at(a, i, k + 1), a.column_stride, at(a, k + 1, k), a.row_stride, n - k - 1, tau, true);
}

#endif

// Clears column k of the leading n x n block below its subdiagonal, and leaves the reflector there from row k + 1 on.
// The transformation reaches all the `rows` and `columns` of the array.
TEAM_INLINE householder reduce_column(team t, square a, int k, int n, int rows, int columns) {
    real tail = real_of(0);
    for (int i = k + 2 + t.rank; i < n; i += t.size)
        tail += abs_squared(*at(a, i, k));
    tail = team_sum(t, tail);
    flag wanted = tail >= NEGLIGIBLE_SQUARED;
    householder p = householder_of(*at(a, k + 1, k), tail, wanted);
    team_sync(t);
    for (int i = k + 1 + t.rank; i < n; i += t.size)
        *at(a, i, k) = i == k + 1 ? constant(1) : multiply(*at(a, i, k), p.tail_factor);
    if (!cohort_any(wanted))
        return p;
    team_sync(t);
    reflect_from_left(t, a, k, n, p.tau, k + 1, columns);
    team_sync(t);
    reflect_from_right(t, a, k, n, p.tau, rows);
    team_sync(t);
    return p;
}

// Writes H to `h`, and leaves reflector k in column k of `a`, with its tau in a(k, n).
TEAM_FUNCTION void reduce_to_hessenberg(team t, square a, int n, square h) {
    UNROLLED_IF_FIXED
    for (int k = 0; k < n - 1; k++) {
        householder p = reduce_column(t, a, k, n, n, n);
        if (t.rank == 0) {
            *at(h, k + 1, k) = p.beta;
            *at(a, k, n) = from_real(p.tau);
        }
    }
    for (int j = t.rank; j < n; j += t.size)
        for (int i = 0; i <= j; i++)
            *at(h, i, j) = *at(a, i, j);
    team_sync(t);
}

// Overwrites the reflectors with their product Q, from the last one back so that it fills only the trailing block.
TEAM_FUNCTION void accumulate_reflectors(team t, square a, int n) {
    UNROLLED_IF_FIXED
    for (int k = n - 2; k >= 0; k--) {
        real tau = real_part(*at(a, k, n));
        for (int j = k + 2 + t.rank; j < n; j += t.size)
            *at(a, k + 1, j) = constant(0);
        if (any_lane(tau != 0))
            reflect_from_left(t, a, k, n, tau, k + 2, n);
        for (int i = k + 1 + t.rank; i < n; i += t.size)
            *at(a, i, k + 1) = subtract(constant((word)(i == k + 1)), scale(*at(a, i, k), tau));
        team_sync(t);
    }
    for (int i = t.rank; i < n; i += t.size)
        *at(a, i, 0) = *at(a, 0, i) = constant((word)(i == 0));
    team_sync(t);
}
