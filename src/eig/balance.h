// Balancing: B = D^-1 P^T A P D. The permutation P exposes the eigenvalues that need no iteration, and the powers of
// two in D even out the norms of the remaining rows and columns (Parlett and Reinsch).
#pragma once

#include "eig/work.h"

// Scaling is tried only where a row's and its column's norms differ by more than this. Less gains no accuracy.
#define TOLERATED_IMBALANCE 8
// Any number of sweeps leaves a valid similarity, so stopping early costs no correctness.
#define MAX_SCALING_SWEEPS 200
// Keeps D, its inverse and the eigenvectors that they multiply representable.
#define MAX_SCALE_EXPONENT (EXPONENT_BIAS * 3 / 4)
// Entries that couple to isolated indices may grow, but must not push the others down to the negligible.
#define MAX_GROWN_EXPONENT (2 * WORKING_EXPONENT)

typedef struct {
    flag can_isolate, is_unbalanced;
} balance_survey;

TEAM_INLINE balance_entry *balance_at(team t, eig_work w, int i) { return &w.balance[slot(t, i)]; }

// One parallel pass, after which an ordinary dense matrix is done with balancing. Once the matrix is `permuted`, only
// the coupled indices count.
TEAM_FUNCTION balance_survey survey_balance(team t, eig_work w, square a, bool permuted) {
    balance_survey found = {flag_of(false), flag_of(false)};
    UNROLLED_IF_FIXED
    for (int i = t.rank; i < w.n; i += t.size) {
        real row = real_of(0), column = real_of(0), diagonal = abs1(*at(a, i, i));
        for (int j = 0; j < w.n; j++) {
            flag counts = flag_of(j != i);
            if (permuted)
                counts &= balance_at(t, w, i)->is_coupled & balance_at(t, w, j)->is_coupled;
            row += choose(counts, abs1(*at(a, i, j)), real_of(0));
            column += choose(counts, abs1(*at(a, j, i)), real_of(0));
        }
        found.can_isolate |= (row == 0) | (column == 0);
        found.is_unbalanced |= (row + diagonal > TOLERATED_IMBALANCE * (column + diagonal)) |
                               (column + diagonal > TOLERATED_IMBALANCE * (row + diagonal));
    }
    found.can_isolate = team_any(t, found.can_isolate);
    found.is_unbalanced = team_any(t, found.is_unbalanced);
    return found;
}

// Adds `sign` times the nonzeros of row and column j to the counts of the other indices.
TEAM_FUNCTION void count_neighbours(team t, eig_work w, square a, int j, flag wanted, int sign) {
    for (int i = t.rank; i < w.n; i += t.size) {
        flag counts = wanted & flag_of(i != j);
        balance_at(t, w, i)->in_row += sign * count_if(counts & is_nonzero(*at(a, i, j)));
        balance_at(t, w, i)->in_column += sign * count_if(counts & is_nonzero(*at(a, j, i)));
    }
}

TEAM_INLINE flag is_peeled(team t, eig_work w, int depth, int i) {
    return (balance_at(t, w, i)->key == depth) | (balance_at(t, w, i)->key == -depth);
}

// Before `end` and in any matrix of the cohort, or -1. A triangular matrix takes n / 2 rounds, so the search is shared.
TEAM_FUNCTION int last_peeled(team t, eig_work w, int depth, int end) {
    int i = end - 1 - t.rank;
    while (i >= 0 && !any_lane(is_peeled(t, w, depth, i)))
        i -= t.size;
    return cohort_max(team_max_integer(t, integer_of(MAX(i, -1))));
}

// Peels the graph of A in rounds: an index whose row is empty goes to the bottom, one whose column is empty to the top.
TEAM_FUNCTION void isolate_eigenvalues(team t, eig_work w, square a) {
    for (int i = t.rank; i < w.n; i += t.size)
        balance_at(t, w, i)->in_row = balance_at(t, w, i)->in_column = balance_at(t, w, i)->key = integer_of(0);
    for (int j = 0; j < w.n; j++)
        count_neighbours(t, w, a, j, flag_of(true), 1);

    for (int depth = w.n; depth > 0; depth--) {
        for (int i = t.rank; i < w.n; i += t.size) {
            balance_entry *e = balance_at(t, w, i);
            flag leaves = (e->key == 0) & ((e->in_row == 0) | (e->in_column == 0));
            e->key =
                choose_integer(leaves, choose_integer(e->in_row == 0, integer_of(depth), integer_of(-depth)), e->key);
        }
        team_sync(t);
        int j = last_peeled(t, w, depth, w.n);
        if (j < 0)
            break;
        for (; j >= 0; j = last_peeled(t, w, depth, j))
            count_neighbours(t, w, a, j, is_peeled(t, w, depth, j), -1);
        team_sync(t);
    }
}

// A stable sort of the indices by key.
TEAM_FUNCTION void order_by_key(team t, eig_work w) {
    for (int i = t.rank; i < w.n; i += t.size) {
        integer key = balance_at(t, w, i)->key, place = integer_of(0);
        for (int j = 0; j < w.n; j++)
            place += count_if(balance_at(t, w, j)->key < key + (j < i));
        balance_at(t, w, i)->place = place;
        for (int lane = 0; lane < LANES; lane++) {
            balance_entry *target = balance_at(t, w, (int)LANE(place, lane));
            LANE(target->source, lane) = i;
            LANE(target->is_coupled, lane) = LANE(key == 0, lane);
        }
    }
    team_sync(t);
}

TEAM_FUNCTION void keep_order(team t, eig_work w) {
    for (int i = t.rank; i < w.n; i += t.size) {
        balance_at(t, w, i)->place = balance_at(t, w, i)->source = integer_of(i);
        balance_at(t, w, i)->is_coupled = flag_of(true);
    }
    team_sync(t);
}

// The power of two by which to multiply column i and divide row i, or 1. The diagonal counts in both norms, which
// stops the scaling once the rest is no larger than it (James, Langou and Lowery).
TEAM_FUNCTION real balancing_factor(team t, eig_work w, square a, int i, flag wanted) {
    real row = real_of(0), column = real_of(0), whole_row = real_of(0), whole_column = real_of(0);
    for (int j = t.rank; j < w.n; j += t.size) {
        flag is_coupled = balance_at(t, w, j)->is_coupled;
        real across = abs1(*at(a, i, j)), down = abs1(*at(a, j, i));
        row += choose(is_coupled, across, real_of(0));
        column += choose(is_coupled, down, real_of(0));
        whole_row += across;
        whole_column += down;
    }
    row = team_sum(t, row);
    column = team_sum(t, column);
    integer scaled = exponent_of(balance_at(t, w, i)->scale);
    integer most =
        integer_min(MAX_SCALE_EXPONENT - scaled, MAX_GROWN_EXPONENT - exponent_of(team_sum(t, whole_column)));
    integer least = integer_max(-MAX_SCALE_EXPONENT - scaled, exponent_of(team_sum(t, whole_row)) - MAX_GROWN_EXPONENT);
    wanted = wanted & balance_at(t, w, i)->is_coupled & (row > 0) & (column > 0);
    integer ideal = exponent_of(real_sqrt(2 * row) / real_sqrt(choose(wanted, column, real_of(1))));
    integer allowed = choose_integer(ideal > 0, integer_max(integer_min(ideal, most), integer_of(0)),
                                     integer_min(integer_max(ideal, least), integer_of(0)));
    real factor =
        power_of_two(integer_max(integer_min(allowed, integer_of(WORKING_EXPONENT)), integer_of(-WORKING_EXPONENT)));
    flag pays = column * factor + row / factor < (word)0.95 * (column + row);
    return choose(wanted & pays, factor, real_of(1));
}

// Sweeps until no index needs more than a factor of two, and tells which matrices changed.
TEAM_FUNCTION flag even_out_norms(team t, eig_work w, square a, flag wanted) {
    flag is_scaled = flag_of(false);
    for (int i = t.rank; i < w.n; i += t.size)
        balance_at(t, w, i)->scale = real_of(1);
    team_sync(t);
    for (int sweep = 0; sweep < MAX_SCALING_SWEEPS && cohort_any(wanted); sweep++) {
        flag was_unbalanced = flag_of(false);
        for (int i = 0; i < w.n; i++) {
            real factor = balancing_factor(t, w, a, i, wanted);
            if (!cohort_any(factor != 1))
                continue;
            is_scaled |= factor != 1;
            was_unbalanced |= (factor > 2) | (factor < (word)0.5);
            team_sync(t);
            for (int j = t.rank; j < w.n; j += t.size) {
                if (j == i) {
                    balance_at(t, w, i)->scale *= factor;
                } else {
                    *at(a, i, j) = scale(*at(a, i, j), 1 / factor);
                    *at(a, j, i) = scale(*at(a, j, i), factor);
                }
            }
            team_sync(t);
        }
        wanted = was_unbalanced;
    }
    for (int i = t.rank; i < w.n; i += t.size)
        for (int lane = 0; lane < LANES; lane++)
            LANE(w.scaling[slot(t, LANE(balance_at(t, w, i)->source, lane))], lane) =
                LANE(balance_at(t, w, i)->scale, lane);
    return is_scaled;
}
