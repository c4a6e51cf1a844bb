// What a team makes of the matrix that it has reduced: its verdict, and each kind of result.
#pragma once

#include "factor/factors.h"
#include "factor/small_load.h"

// ---- Judging ----

TEAM_INLINE integer first_failure(integer status, flag has_failed, int cause) {
    return choose_integer((status == (int)PUMICE_OK) & has_failed, integer_of(cause), status);
}

// The order of the first leading minor whose pivot is zero, or for a definite matrix not clearly positive; else 0.
TEAM_FUNCTION integer failing_minor(team t, small_work work, bool must_be_positive) {
    int n = work.w.order;
    integer remaining = integer_of(0);
    for (int k = t.rank; k < n; k += t.size) {
        scalar pivot = *at(work.w.a, k, k);
        flag is_sound = is_nonzero(pivot);
        if (must_be_positive)
            is_sound = real_part(pivot) > LEAST_DEFINITE_PIVOT * EPSILON * real_abs(work.values[slot(t, k)]);
        remaining = integer_max(remaining, choose_integer(is_sound, integer_of(0), integer_of(n - k)));
    }
    remaining = team_max_integer(t, remaining);
    return choose_integer(remaining > 0, n + 1 - remaining, integer_of(0));
}

// Whether an entry of the upper triangle exceeds the bound, or is NaN.
TEAM_FUNCTION flag upper_exceeds(team t, augmented w, word bound) {
    flag is_within = flag_of(true);
    for (int j = t.rank; j < w.order; j += t.size)
        for (int i = 0; i <= MIN(j, w.rows - 1); i++)
            is_within &= largest_part(*at(w.a, i, j)) <= bound;
    return team_any(t, unless(is_within));
}

// ---- Storing: each returns whether the result overflowed ----

// A full cohort needs no test for each lane.
TEAM_INLINE void store_entry(const pumice_matrix *to, members m, flag wanted, int i, int j, scalar x) {
    if (LANES == 1 || m.count < LANES || any_lane(unless(wanted))) {
        store_scalar(to, m, wanted, i, j, x);
        return;
    }
    word *first = (word *)to->data + (1 + IS_COMPLEX) * entry_index(to, m.first, i, j);
    cplx parts = complex_add(to_complex(x), complex_constant(0)); // adding zero turns -0 into 0
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        first[(1 + IS_COMPLEX) * lane * to->batch_stride] = LANE(parts.re, lane);
        if (IS_COMPLEX)
            first[(1 + IS_COMPLEX) * lane * to->batch_stride + 1] = LANE(parts.im, lane);
    }
}

TEAM_FUNCTION flag store_solution(team t, const small_job *job, members m, small_work work, flag wanted) {
    augmented w = work.w;
    int width = w.columns - w.order;
    bool is_by_columns = width == 1 || job->x.row_stride == 1;
    flag finite = flag_of(true);
    NOT_UNROLLED
    for (int along = t.rank; along < (is_by_columns ? w.order : width); along += t.size) {
        NOT_UNROLLED
        for (int line = 0; line < (is_by_columns ? width : w.order); line++) {
            int i = is_by_columns ? along : line, j = is_by_columns ? line : along;
            scalar x = *at(w.a, i, w.order + j);
            if (is_definite(job))
                x = scale(x, power_of_two(work.exponents[slot(t, i)]));
            finite &= is_finite_scalar(x);
            store_entry(&job->x, m, wanted, i, j, x);
        }
    }
    return team_any(t, unless(finite));
}

// Row k of the factor is that of U over the root of its pivot.
TEAM_FUNCTION void store_cholesky(team t, const small_job *job, members m, small_work work) {
    augmented w = work.w;
    for (int k = 0; k < w.order; k++) {
        real root = real_sqrt(real_abs(real_part(*at(w.a, k, k)))), inverse_root = 1 / root;
        for (int j = t.rank; j < w.order; j += t.size) {
            scalar x = j > k ? scale(*at(w.a, k, j), inverse_root) : j == k ? from_real(root) : constant(0);
            store_entry(&job->x, m, flag_of(true), k, j, scale(x, power_of_two(-work.exponents[slot(t, j)])));
        }
    }
}

// Elimination has left each column of L times its pivot.
TEAM_FUNCTION flag store_lu(team t, const small_job *job, members m, small_work work) {
    augmented w = work.w;
    flag finite = flag_of(true);
    for (int j = t.rank; j < w.order; j += t.size) {
        divisor d = divisor_of(*at(w.a, j, j));
        for (int i = 0; i < w.order; i++) {
            scalar x = i > j ? divide(*at(w.a, i, j), d) : *at(w.a, i, j);
            finite &= is_finite_scalar(x);
            store_entry(&job->x, m, flag_of(true), i, j, x);
        }
        real origin = real_part(*at(w.a, j, w.order));
        for (int lane = 0; lane < LANES && lane < m.count; lane++) {
            int32_t *pivots = (int32_t *)job->y.data + entry_index(&job->y, m.first + lane, j, 0);
            pivots[ROW_ORDER * job->y.column_stride] = (int32_t)LANE(origin, lane);
            pivots[ROW_EXPONENTS * job->y.column_stride] = (int32_t)LANE(work.exponents[slot(t, j)], lane);
            pivots[COLUMN_EXPONENTS * job->y.column_stride] = (int32_t)LANE(work.exponents[slot(t, w.order + j)], lane);
        }
    }
    return team_any(t, unless(finite));
}

TEAM_FUNCTION void store_condition(team t, const small_job *job, members m, augmented w, real norm, flag is_singular,
                                   flag wanted) {
    real condition = choose(is_singular, real_of(INFINITY), real_max(norm * norm_of_square(t, w, w.order), real_of(1)));
    store_parts(&job->x, m, wanted & flag_of(t.rank == 0), 0, integer_of(0), complex_of(condition, real_of(0)), false);
}

// The product is kept near 1, with its exponent apart.
TEAM_FUNCTION void store_determinant(team t, const small_job *job, members m, small_work work, real sign, flag wanted) {
    scalar product = from_real(sign);
    integer exponent = integer_of(0);
    for (int k = 0; k < work.w.order; k++) {
        scalar pivot = *at(work.w.a, k, k);
        real first = balancing_power(largest_part(pivot));
        product = multiply(product, scale(pivot, first));
        real second = balancing_power(largest_part(product));
        product = scale(product, second);
        exponent -= exponent_of(first) + exponent_of(second) + work.exponents[slot(t, k)];
    }
    real size = IS_COMPLEX ? real_sqrt(abs_squared(product)) : abs1(product), logarithm = size;
    for (int lane = 0; lane < LANES; lane++)
        LANE(logarithm, lane) = (word)(log(LANE(size, lane)) + M_LN2 * (double)LANE(exponent, lane));
    wanted &= flag_of(t.rank == 0);
    store_scalar(&job->x, m, wanted, 0, 0, divide(product, divisor_of(from_real(size))));
    store_parts(&job->y, m, wanted, 0, integer_of(0), complex_of(logarithm, real_of(0)), false);
}

// The phase that makes a diagonal entry of R real, and leaves a real one as it is.
TEAM_INLINE scalar diagonal_phase(scalar beta) {
    return scale(polar_of(scale(beta, balancing_power(largest_part(beta)))).phase,
                 with_sign(real_of(1), real_part(beta)));
}

TEAM_FUNCTION flag store_qr(team t, const small_job *job, members m, small_work work) {
    augmented w = work.w;
    int rank = MIN(w.rows, w.order);
    flag finite = flag_of(true);
    for (int k = 0; k < rank; k++) {
        scalar phase = diagonal_phase(*at(w.a, k, k));
        for (int j = t.rank; j < w.order; j += t.size) {
            scalar x = j >= k ? multiply(conjugate(phase), *at(w.a, k, j)) : constant(0);
            x = scale_widely(j == k ? from_real(real_part(x)) : x, wide_power_of_two(-work.exponents[slot(t, j)]));
            finite &= is_finite_scalar(x);
            store_entry(&job->y, m, flag_of(true), k, j, x);
        }
    }
    for (int k = rank - 1; k >= 0; k--) { // Q takes the place of the reflectors, last first
        real tau = work.values[slot(t, k)];
        scalar phase = diagonal_phase(*at(w.a, k, k));
        team_sync(t);
        if (t.rank == 0)
            *at(w.a, k, k) = constant(1);
        team_sync(t);
        reflect_columns(t, w, k, tau, rank);
        for (int i = t.rank; i < w.rows; i += t.size)
            *at(w.a, i, k) =
                i < k ? constant(0) : multiply(subtract(constant(i == k), scale(*at(w.a, i, k), tau)), phase);
    }
    team_sync(t);
    for (int i = 0; i < w.rows; i++)
        for (int j = t.rank; j < rank; j += t.size)
            store_entry(&job->x, m, flag_of(true), i, j, *at(w.a, i, j));
    return team_any(t, unless(finite));
}
