// What every solver does alike at its two ends: reading a triangle, choosing eigenvalues, and fixing the vectors'
// phases.
#pragma once

#include "core/anchor.h"
#include "core/safe_range.h"
#include "core/square.h"
#include "core/subteams.h"
#include "eigh/job.h"

// The imaginary part of a diagonal entry is dropped, but NaN or infinity there still fails the matrix.
TEAM_INLINE scalar hermitian_diagonal(scalar x) { return from_real(real_part(x) + 0 * to_complex(x).im); }

// The largest part, or infinity for NaN.
TEAM_INLINE real magnitude_of(scalar x) { return choose(is_finite_scalar(x), largest_part(x), real_of(INFINITY)); }

// One matrix's status and its scalings, of which `earlier` came first.
typedef struct {
    integer status, exponent, earlier_exponent;
} outcome;

TEAM_INLINE outcome outcome_of(const eigh_job *job, members m, integer status, integer exponent) {
    outcome o = {status, exponent, integer_of(0)};
    for (int lane = 0; job->earlier && lane < LANES && lane < m.count; lane++) {
        member_state earlier = job->earlier[m.first + lane];
        LANE(o.earlier_exponent, lane) = earlier.exponent;
        if (LANE(status, lane) == PUMICE_NOT_FINITE) // the caller's matrices were finite
            LANE(o.status, lane) = PUMICE_OVERFLOW;
        if (earlier.status != PUMICE_OK)
            LANE(o.status, lane) = earlier.status;
    }
    return o;
}

// x 2^e for |e| up to five times the exponent range, rounded once unless the result is far below the subnormal range.
TEAM_INLINE real times_power_of_two(real x, integer e) {
    integer limit = integer_of(2 * EXPONENT_BIAS - 2), part = integer_min(integer_max(e, -limit), limit);
    wide_power power = wide_power_of_two(part);
    real rest = power_of_two(integer_min(integer_max(e - part, -limit >> 1), limit >> 1));
    return x * rest * power.first * power.second;
}

TEAM_INLINE real in_callers_units(real value, outcome o) {
    return times_power_of_two(value, -(o.exponent + o.earlier_exponent));
}

// The eigenvalues that go to the caller: `count` of them from place `first` in ascending order.
typedef struct {
    integer first, count;
} selection;

// Whether x <= bound, which need not be a `word`.
TEAM_INLINE flag is_at_most(real x, double bound) {
    word rounded = (word)bound;
    return (double)rounded > bound ? x < rounded : x <= rounded;
}

// Takes the n eigenvalues in the caller's units, in any order, and writes the status and the count.
TEAM_FUNCTION selection select_values(team t, const eigh_job *job, int n, members m, const real *values, offset stride,
                                      integer status) {
    integer below = integer_of(0), within = integer_of(0), too_low = integer_of(0), too_high = integer_of(0);
    for (int i = t.rank; i < n; i += t.size) {
        real value = values[i * stride];
        too_low += count_if(value < -LARGEST_WORD);
        too_high += count_if(value > LARGEST_WORD);
        if (job->is_by_value) {
            below += count_if(is_at_most(value, job->low) & flag_of(job->low > -INFINITY));
            within += count_if(is_at_most(value, job->high));
        }
    }
    selection s = {integer_of(job->first), integer_of((int)job->values.rows)};
    if (job->is_by_value) {
        s.first = team_sum_integer(t, below);
        s.count = team_sum_integer(t, within) - s.first;
    }
    too_low = team_sum_integer(t, too_low);
    too_high = team_sum_integer(t, too_high);
    flag overflows = (s.count > 0) & ((s.first < too_low) | (s.first + s.count > n - too_high));
    status = choose_integer((status == (int)PUMICE_OK) & overflows, integer_of(PUMICE_OVERFLOW), status);
    s.count = choose_integer(status == (int)PUMICE_OK, s.count, integer_of(0));
    for (int lane = 0; t.rank == 0 && lane < LANES && lane < m.count; lane++) {
        report_status(job->statuses, m.first + lane, (int32_t)LANE(status, lane));
        if (job->counts.data)
            ((int32_t *)job->counts.data)[entry_index(&job->counts, m.first + lane, 0, 0)] =
                (int32_t)LANE(s.count, lane);
    }
    return s;
}

// Entry `place` of a real vector.
TEAM_INLINE void store_value(const pumice_matrix *values, members m, flag wanted, integer place, real x) {
    for (int lane = 0; lane < LANES && lane < m.count; lane++)
        if (LANE(wanted, lane))
            ((word *)values->data)[entry_index(values, m.first + lane, LANE(place, lane), 0)] = LANE(x, lane) + 0;
}

// An eigenvector on its way to a column of the caller's array.
typedef struct {
    const scalar *data;
    offset stride;
    bool is_conjugated;
    bool keeps_norm; // that of a pencil; any other is nearly 1, and is made so
    real factor;     // a power of two, or NaN for a column that has no eigenvector
} eigenvector;

// Makes the anchor real and positive. Returns the factor that did so.
TEAM_FUNCTION scalar store_eigenvector(team t, eigenvector x, int n, const pumice_matrix *to, members m, flag wanted,
                                       integer column) {
    real unit = real_of(1), sum = real_of(0), largest = real_of(0);
    if (x.keeps_norm) {
        for (int i = t.rank; i < n; i += t.size)
            largest = real_max(largest, largest_part(x.data[i * x.stride]));
        unit = unit_scale(team_max(t, largest) / 2);
        largest = real_of(0);
    }
    UNROLLED_BY_4
    for (int i = t.rank; i < n; i += t.size) {
        real squared = abs_squared(scale(x.data[i * x.stride], unit));
        sum += squared;
        largest = real_max(largest, squared);
    }
    real threshold = anchor_threshold(team_max(t, largest));
    integer anchor = integer_of(n - 1);
    UNROLLED_BY_4
    for (int i = t.rank; i < n; i += t.size)
        anchor = choose_integer(abs_squared(scale(x.data[i * x.stride], unit)) >= threshold,
                                integer_min(anchor, integer_of(i)), anchor);
    anchor = -team_max_integer(t, -anchor);
    scalar anchor_value = scale(gather(x.data, anchor, x.stride), unit);
    sum = team_sum(t, sum);
    real norm = reciprocal_sqrt(abs_squared(anchor_value) * (x.keeps_norm ? real_of(1) : sum));
    scalar phase = scale(conjugate(anchor_value), norm * x.factor);
    UNROLLED_BY_4
    for (int i = t.rank; i < n; i += t.size) {
        cplx entry = to_complex(conjugate_if(x.is_conjugated, multiply(x.data[i * x.stride], phase)));
        entry.im = choose(anchor == i, 0 * entry.re, entry.im);
        store_parts(to, m, wanted, i, column, entry, IS_COMPLEX);
    }
    return phase;
}
