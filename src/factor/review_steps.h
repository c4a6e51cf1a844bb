// The steps of review.h, for a team that has one member.
#pragma once

#include "backend/wide.h"
#include "factor/divide.h"
#include "factor/factors.h"
#include "factor/review.h"
#include "factor/small_job.h"

TEAM_INLINE int exponent_at(const pumice_matrix *exponents, int64_t member, int i) {
    return exponents->data ? *index_at(exponents, member, i) : 0;
}

// Tells whether this is the member's first failure.
TEAM_INLINE bool note_failure(const review_job *job, int64_t member, bool has_failed, int32_t cause) {
    bool is_first = has_failed && job->statuses.codes[member] == PUMICE_OK;
    if (is_first)
        job->statuses.codes[member] = cause;
    return is_first;
}

// On both sides, it brings the entry near 1.
TEAM_INLINE int balancing_exponent(double diagonal) { return (unit_exponent(diagonal) + 1) >> 1; }

TEAM_FUNCTION void lift_diagonal(team t, const review_job *job, int64_t member) {
    double least = (is_single(job->a.type) ? FLT_MIN : DBL_MIN) / epsilon_of(job->a.type);
    for (int i = t.rank; i < job->a.rows; i += t.size) {
        double diagonal = wide_entry(&job->a, member, i, i).re;
        *index_at(&job->exponents, member, i) = diagonal > 0 && diagonal < least ? balancing_exponent(diagonal) : 0;
    }
    if (t.rank == 0)
        job->statuses.codes[member] = PUMICE_OK;
}

TEAM_FUNCTION void start_pivots(team t, const review_job *job, int64_t member) {
    int32_t *pivots = (int32_t *)job->x.data;
    for (int i = t.rank; i < job->a.rows; i += t.size) {
        int exponent = job->variant ? balancing_exponent(wide_entry(&job->a, member, i, i).re) : 0;
        for (int column = 0; column < PIVOT_COLUMNS; column++)
            pivots[entry_index(&job->x, member, i, column)] = column == ROW_ORDER ? i : exponent;
    }
    if (t.rank == 0 && job->counts)
        job->counts[member] = 0;
}

TEAM_FUNCTION void fill_indices(team t, const review_job *job, int64_t member) {
    int64_t n = job->a.rows;
    for (int64_t i = t.rank; i < n; i += t.size) {
        int32_t *index = index_at(&job->a, member, i);
        if (job->step == SHUFFLE) {
            *index = (int32_t)(i * job->variant % n);
        } else {
            *index_at(&job->x, member, *index) = (int32_t)i;
            index_at(&job->x, member, i)[job->x.column_stride] = exponent_at(&job->exponents, member, *index);
        }
    }
}

// The squares of a row's other entries must sum to less than this share of the largest's.
#define DOMINANT_SHARE 0.3

TEAM_FUNCTION void judge_dominance(team t, const review_job *job, int64_t member) {
    int n = (int)job->a.rows, least = DIAGONALLY_DOMINANT;
    for (int i = t.rank; i < n; i += t.size) {
        row_size size = job->sizes[member * n + i];
        bool is_on_diagonal = largest_part(wide_entry(&job->a, member, i, i)) == size.largest;
        least = MIN(least, !(size.others < DOMINANT_SHARE) ? NOT_DOMINANT
                           : is_on_diagonal                ? DIAGONALLY_DOMINANT
                                                           : DOMINANT);
    }
    least = -team_max_integer(t, -least);
    if (t.rank == 0)
        job->counts[member] = least;
}

// Every thread learns whether there is one.
TEAM_FUNCTION bool find_failing_minor(team t, const review_job *job, int64_t member) {
    int n = (int)job->a.rows, remaining = 0;
    double least = sqrt(LEAST_DEFINITE_PIVOT * epsilon_of(job->a.type));
    for (int k = t.rank; k < n; k += t.size) {
        double given = times_power(wide_entry(&job->b, member, k, k), 2 * exponent_at(&job->exponents, member, k)).re;
        double root = wide_entry(&job->a, member, k, k).re; // the GPU makes infinity of a negative subnormal's
        if (!(is_finite(root) && root > least * sqrt(fabs(given))))
            remaining = MAX(remaining, n - k);
    }
    remaining = team_max_integer(t, remaining);
    bool is_cause = t.rank == 0 && note_failure(job, member, remaining > 0, PUMICE_NOT_POSITIVE_DEFINITE);
    if (t.rank == 0 && job->x.data)
        *index_at(&job->x, member, 0) = is_cause ? n + 1 - remaining : 0;
    return remaining > 0;
}

TEAM_FUNCTION void find_zero_pivot(team t, const review_job *job, int64_t member) {
    int n = (int)job->a.rows;
    bool has_grown = false, has_zero = false, has_nan = false;
    for (int k = t.rank; k < n; k += t.size) {
        has_grown |= job->sizes && job->sizes[member * n + k].largest > (double)HARMLESS_GROWTH * n;
        cplx pivot = wide_entry(&job->a, member, k, k);
        has_zero |= abs1(pivot) == 0;
        has_nan |= !is_finite_scalar(pivot);
    }
    int verdict = team_max_integer(t, has_grown  ? NEEDS_REPAIR
                                      : has_zero ? PUMICE_SINGULAR
                                      : has_nan  ? job->variant
                                                 : PUMICE_OK);
    if (t.rank == 0)
        note_failure(job, member, verdict != PUMICE_OK, verdict);
}

// Where a singular matrix has an answer, it is no failure. Every thread learns whether it was singular.
TEAM_FUNCTION bool forgive_singularity(team t, const review_job *job, int64_t member) {
    bool is_singular = job->statuses.codes[member] == PUMICE_SINGULAR;
    team_sync(t);
    if (is_singular && t.rank == 0)
        job->statuses.codes[member] = PUMICE_OK;
    return is_singular;
}

// The signs of real pivots are counted, and the phases of complex ones are summed as angles.
TEAM_FUNCTION void find_determinant(team t, const review_job *job, int64_t member) {
    double logarithm = 0, exponent = 0, angle = 0, negatives = 0;
    for (int k = t.rank; k < job->a.rows; k += t.size) {
        cplx pivot = wide_entry(&job->a, member, k, k);
        logarithm += log(modulus(pivot));
        exponent += exponent_at(&job->exponents, member, k) + exponent_at(&job->weights, member, k);
        negatives += pivot.re < 0;
        angle += pivot.im == 0 ? 0 : atan(pivot.im / (pivot.re + 0)); // adding zero turns -0 into 0
    }
    logarithm = team_sum(t, logarithm) - M_LN2 * team_sum(t, exponent);
    angle = team_sum(t, angle);
    double sign = ((int)team_sum(t, negatives) + job->counts[member] + job->variant) % 2 ? -1 : 1;
    bool is_singular = forgive_singularity(t, job, member);
    if (t.rank == 0) {
        set_wide_entry(&job->b, member, 0, 0,
                       zero_unless(!is_singular, complex_of(sign * cos(angle), sign * sin(angle) + 0)));
        set_wide_entry(&job->x, member, 0, 0, complex_constant(is_singular ? -INFINITY : logarithm));
    }
}

TEAM_INLINE double size_or_infinity(cplx x) { return is_finite_scalar(x) ? modulus(x) : INFINITY; }

// The largest sum of a row that has these sizes is the result times 2^-exponent.
TEAM_FUNCTION double largest_sum(team t, const row_size *sizes, int n, int *exponent) {
    double largest = 0, sum = 0;
    for (int i = t.rank; i < n; i += t.size)
        largest = real_max(sizes[i].largest, largest);
    *exponent = unit_exponent(team_max(t, largest));
    for (int i = t.rank; i < n; i += t.size)
        sum =
            real_max(times_power(complex_constant(sizes[i].sum), *exponent - unit_exponent(sizes[i].largest)).re, sum);
    return team_max(t, sum);
}

// Before each solve: v is made alternating, then uniform, and then by turns the signs of the last solution, for the
// transpose, and the unit vector where that was largest. The first step scales A near 1, through its factors.
TEAM_FUNCTION void estimate_condition(team t, const review_job *job, int64_t member) {
    int n = (int)job->a.rows, step = job->variant, exponent, place = 0;
    double norm = largest_sum(t, job->sizes + member * n, n, &exponent), sum = 0, largest = -1;
    for (int i = t.rank; step > 0 && i < n; i += t.size) {
        double size = size_or_infinity(wide_entry(&job->a, member, i, 0));
        sum += size;
        place = size > largest ? i : place;
        largest = real_max(size, largest);
    }
    sum = team_sum(t, sum);
    place = team_max_integer(t, largest == team_max(t, largest) ? place : 0);
    for (int i = t.rank; i < n; i += t.size) {
        cplx v = complex_constant(step == 1 ? 1.0 / n : i == place);
        if (step == 0) {
            v.re = (i % 2 ? -1 : 1) * (1 + i / (n - 1 + 0x1p-60)) / (1.5 * n);
            *index_at(&job->exponents, member, i) -= exponent;
        } else if (step % 2 == 0) {
            v = wide_entry(&job->a, member, i, 0);
            v = modulus(v) > 0 ? complex_of(v.re / modulus(v), -v.im / modulus(v)) : complex_constant(1);
        }
        set_wide_entry(&job->a, member, i, 0, v);
    }
    bool is_singular = step == 0 && forgive_singularity(t, job, member);
    if (t.rank == 0 && (step < 2 || step % 2 == 0)) {
        double before = step == 0 ? (is_singular ? INFINITY : 1) : wide_entry(&job->x, member, 0, 0).re;
        set_wide_entry(&job->x, member, 0, 0, complex_constant(real_max(norm * sum, before)));
    }
}

TEAM_INLINE double share_of(double part, double whole) {
    return part == 0 ? 0 : part < INFINITY ? part / whole : INFINITY;
}
TEAM_INLINE double scaled_size(double size, int exponent) { return times_power(complex_constant(size), exponent).re; }

TEAM_FUNCTION void multiply_norms(team t, const review_job *job, int64_t member) {
    int n = (int)job->a.rows, exponent;
    const row_size *of_inverse = job->sizes + (job->a.batch + member) * n;
    double norm = largest_sum(t, job->sizes + member * n, n, &exponent);
    norm *= largest_sum(t, of_inverse, n, &exponent);
    bool overflows = false;
    for (int j = t.rank; j < n; j += t.size)
        overflows |= !is_finite(of_inverse[j].largest);
    norm = team_any(t, overflows) ? INFINITY : scaled_size(norm, -exponent);
    if (t.rank == 0)
        set_wide_entry(&job->x, member, 0, 0, complex_constant(real_max(norm, wide_entry(&job->x, member, 0, 0).re)));
}

// The backward error of one column in the infinity norm, ‖r‖ / (‖A‖ ‖x‖ + ‖b‖), for the system as it is scaled. Row by
// row, each entry of r is held against its own row of A and b, which is stricter. The `sizes` are of the scaled rows.
TEAM_FUNCTION void measure_residual(team t, const review_job *job, int64_t system) {
    int64_t member = system / job->a.columns, j = system % job->a.columns;
    int n = (int)job->a.rows, a_exponent = 0;
    const row_size *sizes = job->sizes + member * n;
    double a_norm = job->variant ? 0 : largest_sum(t, sizes, n, &a_exponent), x_norm = 0;
    for (int i = t.rank; i < n; i += t.size) {
        double size = size_or_infinity(wide_entry(&job->x, member, i, j));
        x_norm = real_max(scaled_size(size, -exponent_at(&job->weights, member, i)), x_norm);
    }
    x_norm = team_max(t, x_norm);
    int x_exponent = unit_exponent(x_norm);
    x_norm = scaled_size(x_norm, x_exponent);
    double worst = x_norm < INFINITY ? 0 : INFINITY, b_norm = 0;
    for (int i = t.rank; i < n; i += t.size) {
        int exponent = exponent_at(&job->exponents, member, i) + x_exponent +
                       (job->variant ? unit_exponent(sizes[i].largest) : a_exponent);
        double r = scaled_size(size_or_infinity(wide_entry(&job->a, member, i, j)), exponent);
        double b = scaled_size(modulus(wide_entry(&job->b, member, i, j)), exponent);
        worst = real_max(job->variant ? share_of(r, sizes[i].sum * x_norm + b) : r, worst);
        b_norm = real_max(b, b_norm);
    }
    worst = team_max(t, worst);
    if (!job->variant)
        worst = share_of(worst, a_norm * x_norm + team_max(t, b_norm));
    if (t.rank == 0)
        job->errors[system] = worst;
}

TEAM_FUNCTION void fill_report(team t, const review_job *job, int64_t member) {
    double worst = 0;
    for (int64_t j = t.rank; job->a.rows > 0 && j < job->a.columns; j += t.size)
        worst = real_max(job->errors[member * job->a.columns + j], worst);
    worst = team_max(t, worst);
    for (int row = t.rank; row < PUMICE_REPORT_ROWS; row += t.size) {
        double value = job->statuses.codes[member] == PUMICE_OK ? worst : NAN;
        set_wide_entry(&job->x, member, row, 0,
                       complex_constant(row < PUMICE_REPORT_BACKWARD_ERROR ? job->history[row] : value));
    }
}

TEAM_FUNCTION void fill_with_nan(team t, const pumice_matrix *a, int64_t member) {
    for (int64_t e = t.rank; a->data && e < a->rows * a->columns; e += t.size)
        set_wide_entry(a, member, e / a->columns, e % a->columns, complex_of(NAN, NAN));
}

TEAM_FUNCTION void publish(team t, const review_job *job, int64_t member) {
    int32_t status = job->statuses.codes[member];
    if (status == PUMICE_OK)
        return;
    fill_with_nan(t, &job->a, member);
    fill_with_nan(t, &job->b, member);
    team_sync(t);
    if (job->variant && status != PUMICE_NOT_FINITE)
        status = PUMICE_OK;
    if (t.rank == 0)
        report_status(job->statuses, member, status == NEEDS_REPAIR ? PUMICE_NO_CONVERGENCE : status);
}

// The triangle `b` is searched for an entry that is not finite only once `a` has failed, as it then must.
TEAM_FUNCTION void publish_triangle(team t, const review_job *job, int64_t member, int32_t status) {
    bool is_spoilt = false, is_inverse = job->step == CONCLUDE_INVERSE;
    for (int i = 0; status != PUMICE_OK && i < job->a.rows; i++) {
        for (int j = t.rank; j < i + !job->variant; j += t.size) {
            cplx x = wide_entry(&job->b, member, i, j);
            is_spoilt |= j < i || is_inverse ? !is_finite_scalar(x) : !is_finite(x.re);
        }
    }
    if (status != PUMICE_OK) {
        status = team_any(t, is_spoilt) ? PUMICE_NOT_FINITE : status;
        fill_with_nan(t, &job->a, member);
    }
    if (t.rank == 0)
        report_status(job->statuses, member, status);
    if (t.rank == 0 && job->x.data && status == PUMICE_NOT_FINITE)
        *index_at(&job->x, member, 0) = 0;
}

// Few matrices have a row to scale back, so one team will do for them.
TEAM_FUNCTION void conclude_cholesky(team t, const review_job *job, int64_t member) {
    int n = (int)job->a.rows;
    bool is_scaled = false, has_failed = find_failing_minor(t, job, member);
    for (int i = t.rank; i < n; i += t.size)
        is_scaled |= exponent_at(&job->exponents, member, i) != 0;
    is_scaled = team_any(t, is_scaled);
    for (int i = 0; is_scaled && !has_failed && i < n; i++) {
        int exponent = exponent_at(&job->exponents, member, i);
        for (int j = t.rank; exponent != 0 && j <= i; j += t.size)
            set_wide_entry(&job->a, member, i, j, times_power(wide_entry(&job->a, member, i, j), -exponent));
    }
    publish_triangle(t, job, member, has_failed ? PUMICE_NOT_POSITIVE_DEFINITE : PUMICE_OK);
}

// On the GPU an entry that is not finite spoils the rest of its column. On the CPU the status tells of one.
TEAM_FUNCTION void conclude_inverse(team t, const review_job *job, int64_t member) {
    int n = (int)job->a.rows;
    bool overflows = !ON_GPU && job->statuses.codes[member] != PUMICE_OK, has_zero = false;
    for (int k = t.rank; k < n; k += t.size) {
        cplx pivot = job->variant ? complex_constant(1) : wide_entry(&job->b, member, k, k);
        has_zero |= abs1(pivot) == 0;
        overflows |= !is_finite_scalar(pivot) || !is_finite_scalar(wide_entry(&job->a, member, n - 1, k));
    }
    int verdict = team_max_integer(t, has_zero ? 2 : overflows);
    publish_triangle(t, job, member, verdict == 2 ? PUMICE_SINGULAR : verdict ? PUMICE_OVERFLOW : PUMICE_OK);
}

TEAM_FUNCTION void review_member(team t, const review_job *job, int64_t member) {
    switch (job->step) {
    case START_PIVOTS:
        start_pivots(t, job, member);
        break;
    case LIFT_DIAGONAL:
        lift_diagonal(t, job, member);
        break;
    case SHUFFLE:
    case UNDO_ORDER:
        fill_indices(t, job, member);
        break;
    case JUDGE_DOMINANCE:
        judge_dominance(t, job, member);
        break;
    case FIND_FAILING_MINOR:
        find_failing_minor(t, job, member);
        break;
    case CONCLUDE_CHOLESKY:
        conclude_cholesky(t, job, member);
        break;
    case CONCLUDE_INVERSE:
        conclude_inverse(t, job, member);
        break;
    case FIND_ZERO_PIVOT:
        find_zero_pivot(t, job, member);
        break;
    case DETERMINANT:
        find_determinant(t, job, member);
        break;
    case ESTIMATE_CONDITION:
        estimate_condition(t, job, member);
        break;
    case MULTIPLY_NORMS:
        multiply_norms(t, job, member);
        break;
    case MEASURE_RESIDUAL:
        measure_residual(t, job, member);
        break;
    case WRITE_REPORT:
        fill_report(t, job, member);
        break;
    case PUBLISH:
        publish(t, job, member);
        break;
    }
}
