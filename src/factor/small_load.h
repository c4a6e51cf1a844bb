// A small job's matrix on its way into a team's memory, and its scaling there.
#pragma once

#include "core/arena.h"
#include "factor/eliminate.h"
#include "factor/small_job.h"

typedef struct {
    augmented w;
    integer *exponents; // by which each row was scaled; in QR each column, in a definite matrix both, in LU in turn
    real *values;       // the scaled diagonal of a definite matrix, or the reflectors' tau
} small_work;

INLINE bool is_definite(const small_job *job) {
    return job->operation == SMALL_DEFINITE_SOLVE || job->operation == SMALL_CHOLESKY;
}

INLINE bool has_right_sides(const small_job *job) { return job->operation <= SMALL_TRIANGULAR_INVERSE; }

// An odd pitch keeps the rows of a team on different banks.
INLINE small_work take_small_work(arena *memory, team t, const small_job *job) {
    int rows = (int)job->a.rows, order = (int)job->a.columns;
    int sides = job->operation == SMALL_CONDITION ? order : has_right_sides(job) ? (int)job->x.columns : 0;
    bool keeps_lower = job->operation == SMALL_LU;
    int columns = order + sides, pitch = (columns + keeps_lower) | 1;
    scalar *entries = (scalar *)arena_take(memory, (size_t)rows * pitch * t.seats, sizeof(scalar), t.seat);
    small_work work = {
        {{entries, (offset)pitch * t.seats, t.seats}, rows, order, columns, false, keeps_lower},
        (integer *)arena_take(memory, (size_t)(1 + keeps_lower) * order * t.seats, sizeof(integer), t.seat),
        (real *)arena_take(memory, (size_t)order * t.seats, sizeof(real), t.seat)};
    return work;
}

// A full cohort's lanes are gathered in registers, since a vector that passes through memory piecemeal stalls the core.
TEAM_INLINE scalar load_entry(const pumice_matrix *from, members m, int i, int j) {
    if (LANES == 1 || m.count < LANES)
        return load_scalar(from, m, integer_of(i), integer_of(j));
    const word *first = (const word *)from->data + (1 + IS_COMPLEX) * entry_index(from, m.first, i, j);
    cplx x = complex_constant(0);
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        LANE(x.re, lane) = first[(1 + IS_COMPLEX) * lane * from->batch_stride];
        LANE(x.im, lane) = first[(1 + IS_COMPLEX) * lane * from->batch_stride + IS_COMPLEX];
    }
    return from_complex(x);
}

// Threads read along the caller's contiguous lines. Tells whether this thread's entries were finite.
TEAM_FUNCTION flag load_operand(team t, const pumice_matrix *from, members m, square to, int upper_from,
                                bool conjugates) {
    bool is_by_columns = from->columns == 1 || from->row_stride == 1;
    int lines = (int)(is_by_columns ? from->columns : from->rows);
    int length = (int)(is_by_columns ? from->rows : from->columns);
    flag finite = flag_of(true);
    NOT_UNROLLED
    for (int along = t.rank; along < length; along += t.size) {
        UNROLLED_BY_4
        for (int line = 0; line < lines; line++) {
            int i = is_by_columns ? along : line, j = is_by_columns ? line : along;
            scalar x = j - i >= upper_from ? load_entry(from, m, i, j) : constant(i == j);
            finite &= is_finite_scalar(x);
            *at(to, i, j) = conjugate_if(conjugates, x);
        }
    }
    return finite;
}

TEAM_FUNCTION flag load_system(team t, const small_job *job, members m, augmented w) {
    bool is_half = is_definite(job) || job->operation == SMALL_TRIANGULAR_INVERSE;
    flag finite = load_operand(t, &job->a, m, w.a, is_half ? job->is_unit : -w.rows, job->conjugates);
    square right = square_of(at(w.a, 0, w.order), w.a.row_stride, w.a.column_stride);
    if (job->b.data)
        finite &= load_operand(t, &job->b, m, right, -w.rows, false);
    for (int i = t.rank; !job->b.data && i < w.rows; i += t.size)
        for (int j = 0; j < w.columns - w.order; j++)
            *at(right, i, j) = constant(i == j);
    for (int i = t.rank; w.keeps_lower && i < w.rows; i += t.size)
        *at(right, i, 0) = constant((word)i);
    team_sync(t);
    return unless(team_any(t, unless(finite)));
}

// Each row, by the power of two that brings the largest of its first `measured` entries near 1.
TEAM_FUNCTION void scale_rows(team t, square a, int rows, int measured, int columns, integer *exponents) {
    NOT_UNROLLED
    for (int i = t.rank; i < rows; i += t.size) {
        real largest = real_of(0);
        NOT_UNROLLED
        for (int j = 0; j < measured; j++)
            largest = real_max(largest_part(*at(a, i, j)), largest);
        real power = balancing_power(largest);
        exponents[slot(t, i)] = exponent_of(power);
        NOT_UNROLLED
        for (int j = 0; j < columns; j++)
            *at(a, i, j) = scale(*at(a, i, j), power);
    }
    team_sync(t);
}

// Rows and columns alike, so that the diagonal is near 1.
TEAM_FUNCTION void scale_symmetrically(team t, small_work work) {
    augmented w = work.w;
    for (int i = t.rank; i < w.rows; i += t.size)
        work.exponents[slot(t, i)] = -(exponent_of(real_abs(real_part(*at(w.a, i, i)))) >> 1);
    team_sync(t);
    for (int i = t.rank; i < w.rows; i += t.size) {
        real power = power_of_two(work.exponents[slot(t, i)]);
        *at(w.a, i, i) = from_real(real_part(*at(w.a, i, i)));
        for (int j = i; j < w.columns; j++)
            *at(w.a, i, j) = scale(scale(*at(w.a, i, j), power),
                                   j < w.order ? power_of_two(work.exponents[slot(t, j)]) : real_of(1));
        work.values[slot(t, i)] = real_part(*at(w.a, i, i));
    }
    team_sync(t);
}

// The 1-norm of the square that starts in column `first`; infinite unless its entries are finite.
TEAM_FUNCTION real norm_of_square(team t, augmented w, int first) {
    real norm = real_of(0);
    for (int j = first + t.rank; j < first + w.order; j += t.size) {
        real sum = real_of(0);
        for (int i = 0; i < w.order; i++) {
            scalar x = *at(w.a, i, j);
            real power = balancing_power(largest_part(x));
            sum += IS_COMPLEX ? real_sqrt(abs_squared(scale(x, power))) / power : abs1(x);
        }
        norm = real_max(choose(is_finite(sum), sum, real_of(INFINITY)), norm);
    }
    return team_max(t, norm);
}

// Brings A near 1 as a whole, so that only a large condition number makes the inverse large. Returns its 1-norm.
TEAM_FUNCTION real normalise(team t, augmented w) {
    real largest = real_of(0);
    for (int j = t.rank; j < w.order; j += t.size)
        for (int i = 0; i < w.order; i++)
            largest = real_max(largest_part(*at(w.a, i, j)), largest);
    real power = balancing_power(team_max(t, largest));
    for (int j = t.rank; j < w.order; j += t.size)
        for (int i = 0; i < w.order; i++)
            *at(w.a, i, j) = scale(*at(w.a, i, j), power);
    real norm = norm_of_square(t, w, 0);
    team_sync(t);
    return norm;
}
