// The solver for small matrices: a team reduces its matrix to tridiagonal form, accumulates the reflectors in place,
// and runs the QL iteration on the result.
#pragma once

#include "eig/hessenberg.h"
#include "eig/work.h"
#include "eigh/conventions.h"
#include "eigh/jacobi.h"

typedef struct {
    square a;
    tridiagonal_row *rows;
    rotation *log;
    scalar *scratch; // shares the log's memory
} small_work;

INLINE small_work take_small_work(arena *memory, team t, int n) {
    int length = reduction_row_length(n);
    small_work w = {{(scalar *)take_for_team(memory, t, (size_t)n * length, sizeof(scalar)), length * t.seats, t.seats},
                    (tridiagonal_row *)take_for_team(memory, t, n, sizeof(tridiagonal_row))};
    arena shared = *memory;
    w.scratch = (scalar *)take_for_team(&shared, t, n, sizeof(scalar));
    w.log = (rotation *)take_for_team(memory, t, n, sizeof(rotation));
    return w;
}

// For a whole cohort.
INLINE size_t small_work_bytes(team t, int n) {
    arena memory = {NULL, 0};
    take_small_work(&memory, t, n);
    return memory.used;
}

// Fills both triangles, in the safe range; a matrix that is not finite becomes zero.
TEAM_FUNCTION outcome load_hermitian(team t, const eigh_job *job, members m, square a, int n) {
    real largest = real_of(0);
    for (int j = t.rank; j < n; j += t.size) {
        UNROLLED_BY_4
        for (int i = j; i < n; i++) {
            scalar x = conjugate_if(job->is_conjugated, load_scalar(&job->a, m, integer_of(i), integer_of(j)));
            x = i == j ? hermitian_diagonal(x) : x;
            largest = real_max(largest, magnitude_of(x));
            *at(a, i, j) = x;
        }
    }
    largest = team_max(t, largest);
    flag finite = is_finite(largest);
    integer exponent = working_exponent(largest);
    wide_power power = wide_power_of_two(exponent);
    for (int j = t.rank; j < n; j += t.size) {
        for (int i = j; i < n; i++) {
            scalar x = zero_unless(finite, scale_widely(*at(a, i, j), power));
            *at(a, j, i) = conjugate(x);
            *at(a, i, j) = x;
        }
    }
    team_sync(t);
    return outcome_of(job, m, choose_integer(finite, integer_of(PUMICE_OK), integer_of(PUMICE_NOT_FINITE)), exponent);
}

// A = P A P for rows and columns k + 1 on, with P = I - tau v v^H and v in column k. A thread owns whole rows.
TEAM_INLINE void reflect_both_sides(team t, square a, int n, int k, real tau, scalar *w) {
    real weight = real_of(0);
    for (int i = k + 1 + t.rank; i < n; i += t.size) {
        scalar sum = constant(0);
        UNROLLED_BY_4
        for (int j = k + 1; j < n; j++)
            sum = add_product(sum, *at(a, i, j), *at(a, j, k));
        w[slot(t, i)] = sum = scale(sum, tau);
        weight += real_part(multiply(conjugate(*at(a, i, k)), sum));
    }
    weight = tau / 2 * team_sum(t, weight);
    for (int i = k + 1 + t.rank; i < n; i += t.size)
        w[slot(t, i)] = subtract(w[slot(t, i)], scale(*at(a, i, k), weight));
    team_sync(t);
    for (int first = k + 1 + t.rank; first < n; first += 2 * t.size) {
        int second = first + t.size < n ? first + t.size : first;
        scalar v0 = *at(a, first, k), w0 = w[slot(t, first)], v1 = *at(a, second, k), w1 = w[slot(t, second)];
        for (int j = k + 1; j < n; j++) {
            scalar vj = conjugate(*at(a, j, k)), wj = conjugate(w[slot(t, j)]);
            scalar x0 = *at(a, first, j), x1 = *at(a, second, j);
            *at(a, first, j) = subtract_product(subtract_product(x0, v0, wj), w0, vj);
            *at(a, second, j) = subtract_product(subtract_product(x1, v1, wj), w1, vj);
        }
    }
}

// Leaves the reflectors as accumulate_reflectors() takes them, and in scratch[k] the phase of T(k + 1, k).
TEAM_FUNCTION void reduce_to_tridiagonal(team t, small_work w, int n) {
    for (int k = 0; k < n - 1; k++) {
        real tail = real_of(0);
        for (int i = k + 2 + t.rank; i < n; i += t.size)
            tail += abs_squared(*at(w.a, i, k));
        tail = team_sum(t, tail);
        flag wanted = tail >= NEGLIGIBLE_SQUARED;
        householder p = householder_of(*at(w.a, k + 1, k), tail, wanted);
        team_sync(t);
        if (t.rank == 0) {
            polar beside = polar_of(p.beta);
            tridiagonal_row row = {real_part(*at(w.a, k, k)), IS_COMPLEX ? beside.modulus : real_part(p.beta)};
            w.rows[slot(t, k)] = row;
            w.scratch[slot(t, k)] = beside.phase;
            *at(w.a, k, n) = from_real(p.tau);
        }
        for (int i = k + 1 + t.rank; i < n; i += t.size)
            *at(w.a, i, k) = i == k + 1 ? constant(1) : multiply(*at(w.a, i, k), p.tail_factor);
        team_sync(t);
        if (cohort_any(wanted))
            reflect_both_sides(t, w.a, n, k, p.tau, w.scratch);
        team_sync(t);
    }
    tridiagonal_row last = {real_part(*at(w.a, n - 1, n - 1)), real_of(0)};
    if (t.rank == 0)
        w.rows[slot(t, n - 1)] = last;
    team_sync(t);
}

// Q D, where the unitary diagonal D makes T real.
TEAM_FUNCTION void absorb_phases(team t, small_work w, int n) {
    scalar phase = constant(1);
    for (int j = 1; j < n; j++) {
        phase = polar_of(multiply(phase, w.scratch[slot(t, j - 1)])).phase;
        for (int i = t.rank; i < n; i += t.size)
            *at(w.a, i, j) = multiply(*at(w.a, i, j), phase);
    }
    team_sync(t);
}

// A thread takes an eigenpair at a time. Those that are not selected fill the places that are left over with NaN.
TEAM_FUNCTION void store_eigenpairs(team t, const eigh_job *job, members m, small_work w, int n, outcome o) {
    for (int j = t.rank; j < n; j += t.size)
        w.rows[slot(t, j)].beside = in_callers_units(w.rows[slot(t, j)].diagonal, o);
    team_sync(t);
    selection s = select_values(t, job, n, m, &w.rows->beside, 2 * slot(t, 1), o.status);
    for (int j = t.rank; j < n; j += t.size) {
        integer place = rank_of(t, w.rows, n, j) - s.first;
        place = choose_integer(place < 0, place + n, place);
        flag wanted = place < (int)job->values.rows;
        real factor = choose(place < s.count, real_of(1), real_of(NAN));
        store_value(&job->values, m, wanted, place, factor * w.rows[slot(t, j)].beside);
        eigenvector x = {at(w.a, 0, j), w.a.row_stride, false, false, factor};
        if (job->vectors.data && any_lane(wanted))
            store_eigenvector(lone_thread(), x, n, &job->vectors, m, wanted, place);
    }
}

TEAM_FUNCTION flag diagonalise_by_ql(team t, const eigh_job *job, small_work w, int n) {
    reduce_to_tridiagonal(t, w, n);
    if (job->vectors.data) {
        accumulate_reflectors(t, w.a, n);
        if (IS_COMPLEX)
            absorb_phases(t, w, n);
    }
    return diagonalise(t, w.rows, w.log, n, w.a, job->vectors.data ? n : 0, job->max_sweeps);
}

// Jacobi's method is for a team of one and n = JACOBI_ORDER.
TEAM_INLINE void solve_small(team t, const eigh_job *job, int n, bool by_jacobi, members m, arena memory) {
    small_work w = take_small_work(&memory, t, n);
    outcome o = load_hermitian(t, job, m, w.a, n);
    flag converged =
        by_jacobi ? diagonalise_by_jacobi(t, w.a, w.rows, job->max_sweeps) : diagonalise_by_ql(t, job, w, n);
    o.status = choose_integer(converged | (o.status != (int)PUMICE_OK), o.status, integer_of(PUMICE_NO_CONVERGENCE));
    store_eigenpairs(t, job, m, w, n, o);
}
