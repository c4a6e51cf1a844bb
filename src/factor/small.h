// The factorisations of a matrix that one team holds whole: load and scale it, reduce it, judge it, store the result.
#pragma once

#include "core/arena.h"
#include "factor/eliminate.h"
#include "factor/factors.h"
#include "factor/small_job.h"
#if ON_GPU
#include "factor/in_registers.h"
#endif

// Up to this order, growth cannot reach the bound.
#define GROWTHLESS_ORDER 4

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

// ---- Loading ----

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

// Likewise, with no test for each lane.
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

// ---- The whole ----

TEAM_FUNCTION void conclude_small(team t, const small_job *job, members m, flag wanted, integer status, integer minor) {
    bool reports_minor = job->operation == SMALL_CHOLESKY;
    flag has_failed = wanted & (status != (int)PUMICE_OK);
    if (cohort_any(has_failed)) {
        team_sync(t);
        store_nan(t, &job->x, m, has_failed);
        if (!reports_minor && job->operation != SMALL_LU)
            store_nan(t, &job->y, m, has_failed);
    }
    for (int lane = 0; t.rank == 0 && lane < LANES && lane < m.count; lane++) {
        if (!LANE(wanted, lane))
            continue;
        report_status(job->statuses, m.first + lane, (int32_t)LANE(status, lane));
        if (reports_minor && job->y.data)
            ((int32_t *)job->y.data)[entry_index(&job->y, m.first + lane, 0, 0)] =
                LANE(status, lane) == PUMICE_NOT_POSITIVE_DEFINITE ? (int32_t)LANE(minor, lane) : 0;
    }
}

// Returns which of the wanted members grew in elimination, and were left unfinished.
TEAM_FUNCTION flag attempt(team t, const small_job *job, members m, small_work work, flag wanted, bool by_reflections) {
    augmented w = work.w;
    small_operation operation = job->operation;
    bool is_general = operation == SMALL_SOLVE || operation == SMALL_DETERMINANT || operation == SMALL_CONDITION;
    bool is_qr = operation == SMALL_QR;
    flag finite = load_system(t, job, m, w), has_grown = flag_of(false), overflows = flag_of(false);
    real norm = operation == SMALL_CONDITION ? normalise(t, w) : real_of(0);
    if (is_definite(job))
        scale_symmetrically(t, work);
    else if (operation != SMALL_TRIANGULAR_INVERSE)
        scale_rows(t, is_qr ? transposed(w.a) : w.a, w.order, w.rows, is_qr ? w.rows : w.columns, work.exponents);
    if (operation == SMALL_LU)
        scale_rows(t, transposed(w.a), w.order, w.rows, w.rows, work.exponents + slot(t, w.order));

    real sign = real_of(1);
    if (by_reflections)
        sign = triangularise(t, w, work.values);
#if ON_GPU
    else if (w.in_registers)
        eliminate_in_registers(w);
#endif
    else if (operation != SMALL_TRIANGULAR_INVERSE)
        sign = eliminate(t, w, is_definite(job));
    if (is_general && !by_reflections && w.order > GROWTHLESS_ORDER)
        has_grown = finite & wanted & upper_exceeds(t, w, (word)(HARMLESS_GROWTH * w.order));
    wanted &= unless(has_grown);

    integer minor = is_qr || operation == SMALL_DETERMINANT ? integer_of(0) : failing_minor(t, work, is_definite(job));
    if (has_right_sides(job))
        substitute_back(t, w);
    if (operation == SMALL_CONDITION) {
        store_condition(t, job, m, w, norm, minor > 0, wanted);
        minor = integer_of(0);
    } else if (has_right_sides(job)) {
        overflows = store_solution(t, job, m, work, wanted);
    } else if (operation == SMALL_CHOLESKY) {
        store_cholesky(t, job, m, work);
    } else if (operation == SMALL_LU) {
        overflows = store_lu(t, job, m, work);
    } else if (is_qr) {
        overflows = store_qr(t, job, m, work);
    } else {
        store_determinant(t, job, m, work, sign, wanted);
    }
    integer status = first_failure(integer_of(PUMICE_OK), unless(finite), PUMICE_NOT_FINITE);
    status = first_failure(status, minor > 0, is_definite(job) ? PUMICE_NOT_POSITIVE_DEFINITE : PUMICE_SINGULAR);
    conclude_small(t, job, m, wanted, first_failure(status, overflows, PUMICE_OVERFLOW), minor);
    return has_grown;
}

// The commonest job, one right-hand side, with constants in place of its options and its order.
INLINE bool is_plain_solve(const small_job *job) {
    return job->operation == SMALL_SOLVE && job->b.data && job->x.columns == 1 && !job->conjugates && !job->is_repair;
}

INLINE small_job as_plain_solve(small_job job, int order) {
    job.operation = SMALL_SOLVE;
    job.a.rows = job.a.columns = job.b.rows = job.x.rows = order;
    job.b.columns = job.x.columns = 1;
    job.conjugates = job.is_repair = false;
    job.y.data = NULL;
    return job;
}

TEAM_FUNCTION void run_small(team t, const small_job *job, members m, arena memory, bool in_registers) {
    small_work work = take_small_work(&memory, t, job);
    work.w.in_registers = in_registers;
    integer codes = integer_of(job->is_repair ? PUMICE_OK : NEEDS_REPAIR);
    for (int lane = 0; job->is_repair && lane < LANES && lane < m.count; lane++)
        LANE(codes, lane) = job->statuses.codes[m.first + lane];
    flag wanted = codes == NEEDS_REPAIR;
    NOT_UNROLLED
    for (bool by_reflections = job->is_repair || job->operation == SMALL_QR; cohort_any(wanted);
         by_reflections = true) {
        wanted = attempt(t, job, m, work, wanted, by_reflections);
        team_sync(t);
        if (job->a.rows <= GROWTHLESS_ORDER)
            break;
    }
}
