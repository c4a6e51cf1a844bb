// The vectors of Householder tridiagonalisation (Golub and Van Loan 8.3.1), one entry to a thread.
//
// A turn eliminates column first - 1. Its pass over the matrix applies the last update A -= v w^H + w v^H and
// multiplies by the tail x of that column as it stands, so the pass need not wait for the norm. Turn 0 only fetches
// column 0.
#pragma once

#include "eigh/tridiagonal.h"

#define REDUCTION_THREADS 512
#define REDUCTION_WARPS (REDUCTION_THREADS / WARP_WIDTH)

// The first `steps` columns of the trailing matrix from (start, start), which has `order` rows and both its triangles.
typedef struct {
    pumice_matrix a, reflectors;
    tridiagonal_sink to;
    int start, order, steps;
    void *mail;
    int blocks, columns; // for each matrix, and for each block
    int spilled;         // rows that stay in global memory
} reduction_stage;

typedef struct __attribute__((aligned(MIN(2 * sizeof(scalar), 16)))) {
    scalar v, w;
} update_entry;

// An entry of A x and of column `first`.
typedef struct {
    scalar product, next;
} pass_result;

// All are zero above row `first`.
typedef struct {
    update_entry update;
    scalar x;
} vector_entry;

// What the threads of a block tell one another.
typedef struct __attribute__((aligned(16))) {
    real squares[REDUCTION_WARPS], dots[REDUCTION_WARPS];
    scalar diagonal, head; // the two entries of the column above its tail
    scalar leading_product;
} turn_scalars;

TEAM_INLINE void clear_sums(turn_scalars *s) {
    if (threadIdx.x < REDUCTION_WARPS)
        s->squares[threadIdx.x] = s->dots[threadIdx.x] = 0;
}

TEAM_INLINE scalar updated(scalar a, update_entry of_row, update_entry of_column) {
    return subtract_product(subtract_product(a, of_row.v, conjugate(of_column.w)), of_row.w, conjugate(of_column.v));
}

TEAM_INLINE householder reflector_of_turn(const turn_scalars *s, int first) {
    return first > 0 ? reflector_of(s->head, sum_of_warps<REDUCTION_WARPS>(s->squares)) : householder{};
}

// Leaves v, tau A v in place of w, and the next column in x. Returns this entry's part of v^H (tau A v).
TEAM_INLINE real begin_update(vector_entry *e, int i, int first, pass_result got, householder h, turn_scalars *s) {
    e->update.v = i == first ? constant(1) : multiply(e->x, h.tail_factor);
    e->update.w = scale(add_product(got.next, got.product, h.tail_factor), h.tau);
    e->x = got.next;
    if (i == first)
        s->leading_product = e->update.w;
    return real_part(multiply(conjugate(e->update.v), e->update.w));
}

// Finishes w, given weight = tau v^H (tau A v) / 2, and updates the next column by it.
TEAM_INLINE void finish_update(vector_entry *e, int i, int first, real weight, scalar leading_product,
                               turn_scalars *s) {
    e->update.w = subtract(e->update.w, scale(e->update.v, weight));
    scalar x = updated(e->x, e->update, {constant(1), subtract(leading_product, from_real(weight))});
    if (i == first)
        s->diagonal = x;
    if (i == first + 1)
        s->head = x;
    e->x = zero_unless(i > first + 1, x);
}

// What turn `first` has found, for one thread of one block to keep; the reflector's entries are kept by their threads.
TEAM_INLINE void keep_diagonal(const reduction_stage &p, int64_t member, int first, const turn_scalars *s) {
    put_diagonal(p.to, member, p.start + first, s->diagonal);
}

TEAM_INLINE void keep_reflector(const reduction_stage &p, int64_t member, int first, int i, scalar v) {
    if (first > 0 && i > first && i < p.order)
        *entry_of(p.reflectors, member, p.start + i, p.start + first - 1) = v;
}
