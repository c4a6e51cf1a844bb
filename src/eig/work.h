// What one matrix carries from stage to stage.
#pragma once

#include "core/arena.h"
#include "core/safe_range.h"
#include "core/square.h"
#include "eig/job.h"

// Row i of the Schur form. The two rows of a real 2 x 2 block have conjugate values, the upper one with a positive
// imaginary part, and share the rotation [cosine, i sine; i sine, cosine] that makes the block triangular.
typedef struct {
    cplx value;
    real cosine, sine;
} diagonal_entry;

// The verdict on an eigenvector of a scaled matrix.
typedef struct {
    cplx value; // in the units of `original`
    flag poor, has_conjugate;
} verdict;

// Index i during balancing.
typedef struct {
    integer in_row, in_column; // nonzeros off the diagonal among the indices that are not yet isolated
    integer key;               // sorts isolated indices to the ends; zero for the others
    integer place, source;     // the permutation and its inverse
    real scale;
    flag is_coupled; // the index now at place i was not isolated
} balance_entry;

typedef struct {
    integer status;
    integer input_exponent; // `original` is A 2^input_exponent
    integer exponent;       // t is similar to A 2^exponent
    real largest;           // the largest entry after balancing
    real tolerance_squared; // for an eigenvector's residual against `original`
    flag is_permuted, is_scaled, needs_repair;
} eig_state;

enum { RIGHT, LEFT };

// A 2^exponent = D Z T Z^H D^-1, with D = diag(scaling).
typedef struct {
    int n;
    eig_state *state;
    square t; // Hessenberg at first
    square z; // with a spare column, so that the last reflector of a sweep is like the others
    square original;
    real *scaling;
    diagonal_entry *diagonal;
    real *keys;
    integer *places; // of the eigenvalues in a sorted output
    balance_entry *balance;
    verdict *verdicts; // n for each side
    bool is_repair;    // the second, unscaled pass over matrices whose eigenvectors scaling spoiled
} eig_work;

// Columns start on a 32-byte sector on the GPU. An odd length keeps the CPU's rows out of each other's cache sets.
INLINE int leading_dimension(int n) { return ON_GPU ? (n + 3) / 4 * 4 : n | 1; }

INLINE void *take_for_team(arena *memory, team t, size_t count, size_t size) {
    return arena_take(memory, count * t.seats, size, t.seat);
}

INLINE eig_work take_padded_work(arena *memory, team t, int n, size_t rows) {
    offset near = t.seats, far = (offset)rows * t.seats;
    eig_work w = {n,
                  (eig_state *)take_for_team(memory, t, 1, sizeof(eig_state)),
                  {(scalar *)take_for_team(memory, t, rows * n, sizeof(scalar)), far, near},
                  {(scalar *)take_for_team(memory, t, rows * (n + 1), sizeof(scalar)), near, far},
                  {(scalar *)take_for_team(memory, t, rows * n, sizeof(scalar)), near, far},
                  (real *)take_for_team(memory, t, n, sizeof(real)),
                  (diagonal_entry *)take_for_team(memory, t, n, sizeof(diagonal_entry)),
                  (real *)take_for_team(memory, t, n, sizeof(real)),
                  (integer *)take_for_team(memory, t, n, sizeof(integer)),
                  (balance_entry *)take_for_team(memory, t, n, sizeof(balance_entry)),
                  (verdict *)take_for_team(memory, t, 2 * (size_t)n, sizeof(verdict))};
    return w;
}

INLINE eig_work take_work(arena *memory, team t, int n) { return take_padded_work(memory, t, n, leading_dimension(n)); }

// Hides a fixed order from code that is not worth unrolling.
TEAM_INLINE eig_work for_rare_path(const eig_job *job, eig_work w) {
    w.n = job->n;
    return w;
}

TEAM_FUNCTION verdict *verdict_on(team t, eig_work w, int side, int column) {
    return &w.verdicts[slot(t, side * w.n + column)];
}

// Where the eigenvalue in row `row` of T goes.
TEAM_INLINE integer output_place(team t, const eig_job *job, eig_work w, integer row) {
    for (int lane = 0; job->sort != PUMICE_SORT_NONE && lane < LANES; lane++)
        LANE(row, lane) = LANE(w.places[slot(t, LANE(row, lane))], lane);
    return row;
}

// Scaled matrices need their eigenvectors even when the caller does not.
TEAM_FUNCTION bool needs_vectors(const eig_job *job, eig_work w, const eig_state *state) {
    return wants_vectors(job) || w.is_repair || cohort_any(state->is_scaled);
}

// Shares a state that every thread of the team has computed alike.
TEAM_FUNCTION void save_state(team t, eig_work w, eig_state state) {
    team_sync(t);
    if (t.rank == 0)
        *w.state = state;
    team_sync(t);
}
