// The GPU's solver for small matrices: one-sided Jacobi rotations make the columns of A V orthogonal, and the QR
// factorisation of those, longest first, gives a U that is orthonormal whatever the rank. A thread takes a pair of
// columns at a time, or where matrices are few, some threads of a warp share its rows.
#pragma once

#include "eigh/jacobi.h"
#include "svd/small.h"

// Entries are scaled to this power of two, so that the squares of inner products are in range.
#define JACOBI_EXPONENT (WORKING_EXPONENT / 2)

typedef struct {
    int m, n, u_columns;
    square a, v; // V lies under A, so that one loop rotates both
    tridiagonal_row *lengths;
    integer *order;
    householder *reflectors;
} jacobi_work;

INLINE jacobi_work take_jacobi_work(arena *memory, team t, int m, int n, int u_columns) {
    int height = (m + n) | 1;
    scalar *a = (scalar *)take_for_team(memory, t, (size_t)height * MAX(n, u_columns), sizeof(scalar));
    jacobi_work w = {m,
                     n,
                     u_columns,
                     {a, t.seats, height * t.seats},
                     {a ? a + m * t.seats : a, t.seats, height * t.seats},
                     (tridiagonal_row *)take_for_team(memory, t, n, sizeof(tridiagonal_row)),
                     (integer *)take_for_team(memory, t, n, sizeof(integer)),
                     (householder *)take_for_team(memory, t, n, sizeof(householder))};
    return w;
}

// For a whole cohort.
INLINE size_t jacobi_bytes(team t, const svd_job *job) {
    arena memory = {NULL, 0};
    take_jacobi_work(&memory, t, (int)job->a.rows, (int)job->a.columns, (int)job->u.columns);
    return memory.used;
}

TEAM_INLINE outcome load_columns(team t, const svd_job *job, members m, jacobi_work w) {
    outcome o = load_scaled(t, job, m, w.a, w.m, w.n, JACOBI_EXPONENT);
    for (int j = t.rank; j < w.n; j += t.size)
        for (int i = 0; i < w.n; i++)
            *at(w.v, i, j) = constant((word)(i == j));
    team_sync(t);
    return o;
}

// Rotates the first `height` entries of columns p and q, unless they are orthogonal or one is negligible.
TEAM_INLINE flag orthogonalise_pair(team sharers, jacobi_work w, int p, int q, int rows, int height, word tolerance) {
    scalar *x = at(w.a, 0, p), *y = at(w.a, 0, q), product = constant(0);
    offset step = w.a.row_stride, next = sharers.size * step;
    real of_x = real_of(0), of_y = real_of(0);
    UNROLLED_BY_4
    for (int i = sharers.rank; i < rows; i += sharers.size) {
        of_x += abs_squared(x[i * step]);
        of_y += abs_squared(y[i * step]);
        product = add_product(product, conjugate(x[i * step]), y[i * step]);
    }
    of_x = team_sum(sharers, of_x), of_y = team_sum(sharers, of_y), product = team_sum_scalar(sharers, product);
    real floor = power_of_two(integer_of(2 * JACOBI_EXPONENT - 4 * FRACTION_BITS)), size = abs_squared(product);
    flag rotates = (size > tolerance * tolerance * of_x * of_y + NEGLIGIBLE_SQUARED) & (of_x > floor) & (of_y > floor);
    if (!any_lane(rotates))
        return rotates;
    jacobi_rotation g = jacobi_rotation_of(of_x, product, of_y, rotates);
    int i = sharers.rank;
    for (; i + sharers.size < height; i += 2 * sharers.size) { // two rows' loads are in flight together
        scalar entries[4] = {x[i * step], y[i * step], x[i * step + next], y[i * step + next]};
        rotate_pair(&entries[0], &entries[1], g);
        rotate_pair(&entries[2], &entries[3], g);
        x[i * step] = entries[0], y[i * step] = entries[1];
        x[i * step + next] = entries[2], y[i * step + next] = entries[3];
    }
    if (i < height)
        rotate_pair(&x[i * step], &y[i * step], g);
    return rotates;
}

// A sweep is a round-robin tournament of the columns. Tells whether the last one rotated nothing. Threads that share
// their pairs must be enough for a whole round; any left over take no rows, but join in the sums.
TEAM_INLINE flag orthogonalise_columns(team t, team sharers, jacobi_work w, int height, int max_sweeps) {
    int circle = (w.n - 1) | 1; // the columns that move round; with an even number, the last stays
    bool is_shared = sharers.size > 1;
    int first = w.n % 2 + (is_shared ? t.rank / WARP_WIDTH * sharers.seats + sharers.seat : t.rank);
    word tolerance = EPSILON * (1 + MATH(sqrt)((word)w.m) / 2);
    flag has_rotated = flag_of(true);
    NOT_UNROLLED
    for (int sweeps = 0; sweeps <= max_sweeps && (is_shared ? team_any(t, has_rotated) : cohort_any(has_rotated));
         sweeps++) {
        has_rotated = flag_of(false);
        for (int round = 0; round < circle; round++) {
            for (int k = first; is_shared ? k == first : 2 * k <= circle; k += t.size) {
                int p = round + k - (round + k >= circle ? circle : 0), q = round - k + (round < k ? circle : 0);
                has_rotated |=
                    orthogonalise_pair(sharers, w, p, k > 0 ? q : circle, 2 * k <= circle ? w.m : 0, height, tolerance);
            }
            team_sync(t);
        }
    }
    return unless(team_any(t, has_rotated));
}

TEAM_INLINE real column_norm(square a, int rows, int j) {
    real squared = real_of(0);
    UNROLLED_BY_4
    for (int i = 0; i < rows; i++)
        squared += abs_squared(*at(a, i, j));
    return real_sqrt(squared);
}

// Stores s, V^H and the status, and sets the columns' order and phases. Returns 1, or NaN for a matrix that has failed.
TEAM_INLINE real store_values_and_v(team t, const svd_job *job, members m, jacobi_work w, outcome o, flag converged) {
    real largest = real_of(0);
    for (int j = t.rank; j < w.n; j += t.size) {
        real length = column_norm(w.a, w.m, j);
        w.lengths[slot(t, j)].diagonal = -length;
        largest = real_max(largest, length);
    }
    team_sync(t);
    real factor = report_outcome(t, job, m, o, converged, team_max(t, largest));
    pumice_matrix conjugate_v = vh_transposed(job);
    for (int j = t.rank; j < w.n; j += t.size) {
        integer place = rank_of(t, w.lengths, w.n, j);
        w.order[slot(t, place)] = j;
        store_value(&job->s, m, flag_of(true), place, factor * in_callers_units(-w.lengths[slot(t, j)].diagonal, o));
        if (!needs_right_vectors(job))
            continue;
        eigenvector x = {at(w.v, 0, j), w.v.row_stride, true, false, factor};
        scalar phase = store_eigenvector(lone_thread(), x, w.n, &conjugate_v, m, flag_of(job->vh.data), place);
        for (int i = 0; i < w.m; i++)
            *at(w.a, i, j) = multiply(*at(w.a, i, j), phase);
    }
    team_sync(t);
    return factor;
}

// A row at a time, through the room that V has left.
TEAM_INLINE void sort_columns(team t, jacobi_work w) {
    for (int i = t.rank; t.rank < w.n && i < w.m; i += MIN(t.size, w.n)) {
        for (int j = 0; j < w.n; j++)
            *at(w.v, t.rank, j) = *at(w.a, i, w.order[slot(t, j)]);
        for (int j = 0; j < w.n; j++)
            *at(w.a, i, j) = *at(w.v, t.rank, j);
    }
    team_sync(t);
}

TEAM_INLINE void reflect_later_columns(team t, jacobi_work w, int k, int end, real tau) {
    for (int j = k + 1 + t.rank; j < end; j += t.size)
        reflect(at(w.a, k, j), w.a.row_stride, at(w.a, k, k), w.a.row_stride, w.m - k, tau, false);
    team_sync(t);
}

// Replaces A by the Q of its QR factorisation with a positive diagonal.
TEAM_INLINE void form_left_vectors(team t, jacobi_work w) {
    for (int k = 0; k < w.n; k++) {
        real tail = real_of(0);
        for (int i = k + 1 + t.rank; i < w.m; i += t.size)
            tail += abs_squared(*at(w.a, i, k));
        tail = team_sum(t, tail);
        householder p = householder_of(*at(w.a, k, k), tail, tail >= NEGLIGIBLE_SQUARED);
        team_sync(t);
        if (t.rank == 0)
            w.reflectors[slot(t, k)] = p;
        for (int i = k + t.rank; i < w.m; i += t.size)
            *at(w.a, i, k) = i == k ? constant(1) : multiply(*at(w.a, i, k), p.tail_factor);
        team_sync(t);
        reflect_later_columns(t, w, k, w.n, p.tau);
    }
    for (int j = t.rank; j < MAX(w.n, w.u_columns); j += t.size)
        for (int i = 0; i < (j < w.n ? j : w.m); i++)
            *at(w.a, i, j) = constant((word)(i == j));
    team_sync(t);
    for (int k = w.n - 1; k >= 0; k--) {
        householder p = w.reflectors[slot(t, k)];
        scalar phase = polar_of(p.beta).phase;
        reflect_later_columns(t, w, k, w.u_columns, p.tau);
        for (int i = k + t.rank; i < w.m; i += t.size)
            *at(w.a, i, k) = multiply(subtract(constant((word)(i == k)), scale(*at(w.a, i, k), p.tau)), phase);
        team_sync(t);
    }
}

TEAM_INLINE void solve_by_jacobi(team t, team sharers, const svd_job *job, members m, jacobi_work w) {
    outcome o = load_columns(t, job, m, w);
    flag converged = orthogonalise_columns(t, sharers, w, w.m + (needs_right_vectors(job) ? w.n : 0), job->max_sweeps);
    real factor = store_values_and_v(t, job, m, w, o, converged);
    if (!job->u.data)
        return;
    sort_columns(t, w);
    form_left_vectors(t, w);
    for (int j = t.rank; j < w.u_columns; j += t.size)
        for (int i = 0; i < w.m; i++)
            store_scalar(&job->u, m, flag_of(true), i, j, scale(*at(w.a, i, j), factor));
}
