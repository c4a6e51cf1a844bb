// Exchanging two neighbouring diagonal blocks of a Schur form (Bai and Demmel). If A X - X B = C, then the columns of
// [-X; I] span the invariant subspace of [A C; 0 B] that belongs to B, and their QR factorisation brings it to the top.
#pragma once

#include "core/safe_range.h"
#include "eig/two_by_two.h"

// A swap is refused if what it leaves below the new diagonal is above `floor`, and above this times eps times the
// blocks' largest entry.
#define SWAP_TOLERANCE 20

// The two blocks, of orders `upper` and `lower`, padded with zeros.
typedef struct {
    scalar d[4][4];
    int upper, lower;
} block_pair;

typedef struct {
    bulge_reflector first, second; // from the pair's first and second row
} swap_reflectors;

TEAM_INLINE bulge_reflector reflector_towards(scalar x, scalar y, scalar z) {
    real unit = unit_scale(abs1(x) + abs1(y) + abs1(z));
    x = scale(x, unit), y = scale(y, unit), z = scale(z, unit);
    return bulge_reflector_of(householder_of(x, abs_squared(y) + abs_squared(z), true), y, z);
}

#if !IS_COMPLEX

// Elimination with complete pivoting on [matrix, right-hand side]; a pivot below `floor` is raised to it.
TEAM_FUNCTION void solve_small_system(real system[4][5], int order, real floor, real x[4]) {
    int unknown[4] = {0, 1, 2, 3};
    for (int k = 0; k < order; k++) {
        int row = k, place = k;
        for (int i = k; i < order; i++)
            for (int j = k; j < order; j++)
                if (real_abs(system[i][unknown[j]]) > real_abs(system[row][unknown[place]]))
                    row = i, place = j;
        int column = unknown[place];
        unknown[place] = unknown[k], unknown[k] = column;
        for (int j = 0; j < 5; j++) {
            real held = system[row][j];
            system[row][j] = system[k][j], system[k][j] = held;
        }
        system[k][column] = real_abs(system[k][column]) < floor ? floor : system[k][column];
        for (int i = k + 1; i < order; i++) {
            real factor = system[i][column] / system[k][column];
            for (int j = 0; j < 5; j++)
                system[i][j] -= factor * system[k][j];
        }
    }
    for (int k = order - 1; k >= 0; k--) {
        real sum = system[k][4];
        for (int j = k + 1; j < order; j++)
            sum -= system[k][unknown[j]] * x[unknown[j]];
        x[unknown[k]] = sum / system[k][unknown[k]];
    }
}

TEAM_FUNCTION swap_reflectors reflectors_of_real_blocks(const block_pair *pair) {
    int p = pair->upper, q = pair->lower;
    real system[4][5] = {{0}}, x[4] = {0}, largest = 0, basis[2][4] = {{0}};
    for (int e = 0; e < p * q; e++) { // X(i, j) is unknown i + p j
        int i = e % p, j = e / p;
        for (int k = 0; k < p; k++) {
            system[e][k + p * j] += pair->d[i][k];
            largest = real_max(largest, real_abs(pair->d[i][k]));
        }
        for (int k = 0; k < q; k++) {
            system[e][i + p * k] -= pair->d[p + k][p + j];
            largest = real_max(largest, real_abs(pair->d[p + k][p + j]));
        }
        system[e][4] = pair->d[i][p + j];
    }
    solve_small_system(system, p * q, real_max(EPSILON * largest, NEGLIGIBLE), x);
    for (int e = 0; e < p * q; e++) {
        basis[e / p][e % p] = -x[e];
        basis[e / p][p + e / p] = 1;
    }
    swap_reflectors r = {reflector_towards(basis[0][0], basis[0][1], basis[0][2])};
    reflect_three(r.first, false, &basis[1][0], &basis[1][1], &basis[1][2]);
    r.second = reflector_towards(basis[1][1], basis[1][2], basis[1][3]);
    return r;
}

#endif

// Two single entries need only the lower one's eigenvector.
TEAM_FUNCTION swap_reflectors reflectors_of_pair(const block_pair *pair) {
#if !IS_COMPLEX
    if (pair->upper + pair->lower > 2)
        return reflectors_of_real_blocks(pair);
#endif
    swap_reflectors r = {reflector_towards(pair->d[0][1], subtract(pair->d[1][1], pair->d[0][0]), constant(0))};
    return r;
}

// Turns the pair, and tells whether what should vanish did so.
TEAM_FUNCTION bool turn_pair(block_pair *pair, swap_reflectors r, real floor) {
    int order = pair->upper + pair->lower;
    scalar top = pair->d[0][0], bottom = pair->d[order - 1][order - 1];
    real largest = 0, left_over = 0;
    UNROLLED
    for (int k = 0; k < 2; k++) {
        UNROLLED
        for (int j = 0; j < 4; j++)
            reflect_three(k ? r.second : r.first, false, &pair->d[k][j], &pair->d[k + 1][j], &pair->d[k + 2][j]);
        UNROLLED
        for (int i = 0; i < 4; i++)
            reflect_three(k ? r.second : r.first, true, &pair->d[i][k], &pair->d[i][k + 1], &pair->d[i][k + 2]);
    }
    for (int i = 0; i < order; i++) {
        for (int j = 0; j < order; j++) {
            largest = real_max(largest, abs1(pair->d[i][j]));
            if (i >= pair->lower && j < pair->lower) {
                left_over = real_max(left_over, abs1(pair->d[i][j]));
                pair->d[i][j] = constant(0);
            }
        }
    }
    if (pair->lower == 1) // a single eigenvalue keeps its bits
        pair->d[0][0] = bottom;
    if (pair->upper == 1)
        pair->d[order - 1][order - 1] = top;
    return left_over <= real_max(SWAP_TOLERANCE * EPSILON * largest, floor);
}

// The entries of a row or column that crosses the pair.
TEAM_INLINE void turn_line(swap_reflectors r, bool is_row, int order, scalar *const x[4]) {
    scalar values[4];
    UNROLLED
    for (int k = 0; k < 4; k++)
        values[k] = k < order ? *x[k] : constant(0);
    reflect_three(r.first, is_row, &values[0], &values[1], &values[2]);
    reflect_three(r.second, is_row, &values[1], &values[2], &values[3]);
    UNROLLED
    for (int k = 0; k < 4; k++)
        if (k < order)
            *x[k] = values[k];
}

// The blocks start at row k. Each thread works out the swap for itself. False, with nothing changed, if it is refused.
TEAM_FUNCTION bool swap_blocks(team t, const qr_iteration *qr, int k, int upper, int lower, real floor) {
    packed h = qr->h;
    int order = upper + lower, last = order - 1;
    block_pair pair = {{{constant(0)}}, upper, lower};
    for (int i = 0; i < order; i++)
        for (int j = MAX(i - 1, 0); j < order; j++)
            pair.d[i][j] = *packed_at(h, k + i, k + j);
    swap_reflectors r = reflectors_of_pair(&pair);
    if (!turn_pair(&pair, r, floor))
        return false;
    team_sync(t);
    for (int i = t.rank; i < h.n; i += t.size) {
        scalar *in_h[4], *in_z[4];
        UNROLLED
        for (int e = 0; e < 4; e++) {
            in_h[e] = i < k ? packed_at(h, i, k + MIN(e, last)) : packed_at(h, k + MIN(e, last), i);
            in_z[e] = at(qr->z, i, k + MIN(e, last));
        }
        turn_line(r, true, order, in_z);
        if (i < k || i > k + last)
            turn_line(r, i < k, order, in_h);
        for (int e = 0; i >= k && i <= k + last && e < order; e++)
            *in_h[e] = pair.d[e][i - k];
    }
    team_sync(t);
    return true;
}
