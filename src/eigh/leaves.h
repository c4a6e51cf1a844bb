// The leaves of divide and conquer, by the QL iteration with part of a warp to each.
#pragma once

#include "eig/work.h"
#include "eigh/divide.h"
#include "eigh/golub_kahan.h"
#include "eigh/merge.h"

#define LEAF_SEATS 4

typedef struct {
    division d;
    merge_arrays arrays;
    void *q[SIDES];
} leaf_launch;

// A tridiagonal matrix has only a right side. Without vectors, that keeps only its first and last rows.
typedef struct {
    tridiagonal_row *rows;
    rotated_side sides[SIDES];
} leaf_work;

INLINE int sides_of(const division *d) { return d->t.is_bidiagonal ? SIDES : 1; }

INLINE leaf_work take_leaf_work(arena *memory, team t, const division *d, int sides) {
    leaf_work w = {(tridiagonal_row *)take_for_team(memory, t, d->leaf, sizeof(tridiagonal_row))};
    for (int side = 0; side < sides; side++) {
        int rows = d->columns > 0 ? d->leaf : side == RIGHT_SIDE ? 2 : 0, length = d->leaf | 1;
        double *z = (double *)take_for_team(memory, t, (size_t)rows * length, sizeof(double));
        w.sides[side] = {
            {z, length * t.seats, t.seats}, rows, (rotation *)take_for_team(memory, t, d->leaf, sizeof(rotation))};
    }
    return w;
}

TEAM_INLINE void store_entry(void *to, size_t index, double x, bool is_single) {
    if (is_single)
        ((float *)to)[index] = (float)x;
    else
        ((double *)to)[index] = x;
}

// The identity, with its columns moved round by `shift`.
TEAM_INLINE void start_side(team t, rotated_side side, int size, int shift) {
    for (int i = t.rank; i < side.rows; i += t.size)
        for (int j = 0; j < size; j++)
            *at(side.z, i, j) = j == (i == side.rows - 1 ? (size - 1 + shift) % size : i + shift);
}

// A tridiagonal leaf lacks the rank-one terms that tear it from its neighbours.
TEAM_INLINE void load_leaf(team t, const division *d, leaf_work w, int64_t member, int first) {
    double unit = power_of_two(WORKING_EXPONENT);
    for (int i = t.rank; i < d->leaf; i += t.size) {
        int row = first + i;
        double above = coupling_above(d->t.beside, d->t.n, member, row);
        double below = coupling_above(d->t.beside, d->t.n, member, row + 1);
        double diagonal = row < d->t.n ? d->t.diagonal[member * d->t.n + row] : PADDING_VALUE;
        if (!d->t.is_bidiagonal)
            diagonal -= (i == 0 ? fabs(above) : 0) + (i == d->leaf - 1 ? fabs(below) : 0);
        w.rows[slot(t, i)] = {unit * diagonal, i == d->leaf - 1 ? 0 : unit * below};
    }
    start_side(t, w.sides[RIGHT_SIDE], d->leaf, 0);
    team_sync(t);
}

// Rotations from the right empty the first column of a leaf that has lost its last row. The rows then move down by one.
TEAM_INLINE void split_off_null_vector(team t, leaf_work w, int size, bool is_torn) {
    rotation g = {1, 0};
    for (int i = size - 2; t.rank == 0 && i >= 0; i--) {
        tridiagonal_row row = w.rows[slot(t, i)];
        double beside = g.sine * row.beside;
        if (is_torn)
            w.rows[slot(t, i + 1)] = {eliminate(row.diagonal, g.cosine * row.beside, &g), beside};
        w.sides[RIGHT_SIDE].log[slot(t, i)] = g;
    }
    if (t.rank == 0 && is_torn)
        w.rows[0] = {0, 0};
    start_side(t, w.sides[LEFT_SIDE], size, is_torn);
    team_sync(t);
    rotate_columns(t, w.sides[RIGHT_SIDE].z, w.sides[RIGHT_SIDE].rows, w.sides[RIGHT_SIDE].log, 0, size - 1);
}

// Leaves the squares of the singular values on the diagonal, in working units.
TEAM_INLINE bool solve_bidiagonal_leaf(team t, const division *d, leaf_work w, bool is_torn) {
    split_off_null_vector(t, w, d->leaf, is_torn);
    bool converged = diagonalise_bidiagonal(t, w.rows, d->leaf, w.sides, d->max_sweeps);
    for (int j = t.rank; j < d->leaf; j += t.size) {
        double value = w.rows[slot(t, j)].diagonal;
        for (int i = 0; value < 0 && i < w.sides[LEFT_SIDE].rows; i++)
            *at(w.sides[LEFT_SIDE].z, i, j) *= -1;
        w.rows[slot(t, j)].diagonal =
            is_torn && j == 0 ? NULL_VALUE * power_of_two(WORKING_EXPONENT) : safe_product(value, value);
    }
    team_sync(t);
    return converged;
}

template <int SIDE_COUNT>
static __global__ void __launch_bounds__(WARP_WIDTH) solve_leaves(const __grid_constant__ leaf_launch p) {
    team t = team_of_block(LEAF_SEATS);
    arena memory = {dynamic_shared_memory(), 0};
    leaf_work w = take_leaf_work(&memory, t, &p.d, SIDE_COUNT);
    rotated_side right = w.sides[RIGHT_SIDE];
    int64_t leaves = p.d.t.batch << p.d.levels, number = (int64_t)blockIdx.x * t.seats + t.seat;
    int64_t member = MIN(number, leaves - 1) >> p.d.levels;
    int size = p.d.leaf, first = (int)(number % (1 << p.d.levels)) * size;
    load_leaf(t, &p.d, w, member, first);
    bool converged = SIDE_COUNT == SIDES ? solve_bidiagonal_leaf(t, &p.d, w, first + size < p.d.t.n)
                                         : diagonalise(t, w.rows, right.log, size, right.z, right.rows, p.d.max_sweeps);
    if (number >= leaves)
        return;
    if (!converged)
        p.d.t.states[member].status = PUMICE_NO_CONVERGENCE;
    for (int j = t.rank; j < size; j += t.size) {
        int place = rank_of(t, w.rows, size, j);
        p.arrays.values[number * size + place] = w.rows[slot(t, j)].diagonal * power_of_two(-WORKING_EXPONENT);
        p.arrays.ends[number * size + place] = {*at(right.z, 0, j), *at(right.z, right.rows - 1, j)};
        UNROLLED
        for (int side = 0; side < SIDE_COUNT; side++)
            for (int i = 0; p.d.columns > 0 && i < size; i++)
                store_entry(p.q[side], (number * size + i) * size + place, *at(w.sides[side].z, i, j),
                            p.d.type == PUMICE_FLOAT32);
    }
}
