// A team reduces the augmented matrix [A | B] to [U | C], by elimination or by reflections, and substitutes back.
// A thread owns rows in elimination, and columns in reflection.
#pragma once

#include "core/householder.h"
#include "core/square.h"
#include "factor/divide.h"

typedef struct {
    square a;
    int rows, order, columns; // A is rows x order, and B the rest of the columns
    bool in_registers;        // the team is a warp, and may eliminate there
    bool keeps_lower;         // rows are then exchanged whole, with one more column that says where they came from
} augmented;

// Loads are issued this many at a time, so that their latencies overlap.
#define ROW_BATCH 4

// Row i -= multiple times row k, from column `first` on.
TEAM_INLINE void subtract_row(augmented w, int i, scalar multiple, int k, int first) {
    scalar *x = at(w.a, i, first);
    const scalar *y = at(w.a, k, first);
    offset step = w.a.column_stride;
    int left = w.columns - first;
    NOT_UNROLLED
    for (; left >= ROW_BATCH; left -= ROW_BATCH, x += ROW_BATCH * step, y += ROW_BATCH * step) {
        scalar updated[ROW_BATCH];
        UNROLLED
        for (int b = 0; b < ROW_BATCH; b++)
            updated[b] = subtract_product(x[b * step], multiple, y[b * step]);
        UNROLLED
        for (int b = 0; b < ROW_BATCH; b++)
            x[b * step] = updated[b];
    }
    NOT_UNROLLED
    for (; left > 0; left--, x += step, y += step)
        *x = subtract_product(*x, multiple, *y);
}

// The first of the largest entries of column k, on or below the diagonal.
TEAM_INLINE integer find_pivot(team t, augmented w, int k) {
    real best = real_of(-1);
    integer row = integer_of(k);
    NOT_UNROLLED
    for (int i = k + t.rank; i < w.rows; i += t.size) {
        real size = abs1(*at(w.a, i, k));
        row = choose_integer(size > best, integer_of(i), row);
        best = real_max(size, best);
    }
    return -team_max_integer(t, choose_integer(best == team_max(t, best), -row, integer_of(1 - w.rows)));
}

// From column k on. Lanes try each of their pivots, or each row if those are fewer, so that no branch depends on data.
TEAM_INLINE void exchange_rows(team t, augmented w, int k, integer pivot) {
    int below = w.rows - k - 1;
    for (int turn = 0; turn < MIN(LANES, below); turn++) {
        int i = LANES > 1 && below <= LANES ? k + 1 + turn : (int)LANE(pivot, turn);
        flag is_chosen = pivot == i;
        scalar *upper = at(w.a, k, 0), *lower = at(w.a, i, 0);
        NOT_UNROLLED
        for (int j = (w.keeps_lower ? 0 : k) + t.rank; j < w.columns + w.keeps_lower; j += t.size) {
            scalar x = upper[j * w.a.column_stride], y = lower[j * w.a.column_stride];
            upper[j * w.a.column_stride] = choose_scalar(is_chosen, y, x);
            lower[j * w.a.column_stride] = choose_scalar(is_chosen, x, y);
        }
        pivot = choose_integer(is_chosen, integer_of(k), pivot);
    }
}

// With partial pivoting, or without and from the upper half of a Hermitian matrix. Returns the permutation's sign.
TEAM_FUNCTION real eliminate(team t, augmented w, bool is_hermitian) {
    real sign = real_of(1);
    for (int k = 0; k + 1 < w.order; k++) {
        if (!is_hermitian) {
            integer pivot = find_pivot(t, w, k);
            sign = choose(pivot == k, sign, -sign);
            team_sync(t);
            exchange_rows(t, w, k, pivot);
            team_sync(t);
        }
        divisor d = divisor_of(is_hermitian ? from_real(real_part(*at(w.a, k, k))) : *at(w.a, k, k));
        NOT_UNROLLED
        for (int i = k + 1 + t.rank; i < w.rows; i += t.size) // in lockstep the lower half is as well done as left
            subtract_row(w, i, divide(is_hermitian ? conjugate(*at(w.a, k, i)) : *at(w.a, i, k), d), k,
                         is_hermitian && !ON_GPU ? i : k + 1);
        team_sync(t);
    }
    return sign;
}

// The reflector of column k, which it leaves below the diagonal, with 1 on it. None where the column is triangular.
TEAM_INLINE householder make_reflector(team t, augmented w, int k) {
    scalar head = *at(w.a, k, k);
    real largest = real_of(0), tail_squared = real_of(0);
    for (int i = k + 1 + t.rank; i < w.rows; i += t.size)
        largest = real_max(largest, largest_part(*at(w.a, i, k)));
    largest = team_max(t, largest);
    real power = balancing_power(real_max(largest, largest_part(head)));
    for (int i = k + 1 + t.rank; i < w.rows; i += t.size)
        tail_squared += abs_squared(scale(*at(w.a, i, k), power));
    householder p = householder_of(scale(head, power), team_sum(t, tail_squared), largest > 0);
    p.beta = scale(p.beta, 1 / power);
    team_sync(t);
    for (int i = k + t.rank; i < w.rows; i += t.size)
        *at(w.a, i, k) = i == k ? constant(1) : multiply(scale(*at(w.a, i, k), power), p.tail_factor);
    team_sync(t);
    return p;
}

TEAM_INLINE void reflect_columns(team t, augmented w, int k, real tau, int end) {
    for (int j = k + 1 + t.rank; j < end; j += t.size)
        reflect(at(w.a, k, j), w.a.row_stride, at(w.a, k, k), w.a.row_stride, w.rows - k, tau, false);
    team_sync(t);
}

// Keeps each reflector's tau, and returns the determinant of their product.
TEAM_FUNCTION real triangularise(team t, augmented w, real *tau) {
    real sign = real_of(1);
    for (int k = 0; k < MIN(w.rows, w.order); k++) {
        householder p = make_reflector(t, w, k);
        sign = choose(p.tau == 0, sign, -sign);
        reflect_columns(t, w, k, p.tau, w.columns);
        if (t.rank == 0) {
            *at(w.a, k, k) = p.beta;
            tau[slot(t, k)] = p.tau;
        }
    }
    team_sync(t);
    return sign;
}

// C becomes U⁻¹ C.
TEAM_FUNCTION void substitute_back(team t, augmented w) {
    for (int k = w.order - 1; k >= 0; k--) {
        divisor d = divisor_of(*at(w.a, k, k));
        NOT_UNROLLED
        for (int j = w.order + t.rank; j < w.columns; j += t.size)
            *at(w.a, k, j) = divide(*at(w.a, k, j), d);
        team_sync(t);
        NOT_UNROLLED
        for (int i = t.rank; i < k; i += t.size)
            subtract_row(w, i, *at(w.a, i, k), k, w.order);
        team_sync(t);
    }
}
