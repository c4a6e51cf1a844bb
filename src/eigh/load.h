// Loading a triangle, entry by entry: what the CPU's loops and the GPU's tiles share.
#pragma once

#include "eigh/conventions.h"
#include "eigh/ends.h"

// For i >= j.
TEAM_INLINE scalar entry_to_load(const triangle_load *p, int64_t member, int i, int j) {
    scalar x = conjugate_if(p->is_conjugated, ((const scalar *)p->from.data)[entry_index(&p->from, member, i, j)]);
    return i == j && !p->is_factor ? hermitian_diagonal(x) : x;
}

TEAM_INLINE member_state state_after_load(const triangle_load *p, real largest) {
    member_state state = {is_finite(largest) ? PUMICE_OK : PUMICE_NOT_FINITE, p->target - exponent_of(largest)};
    state.exponent &= p->has_even_exponent ? ~1 : ~0;
    return state;
}

TEAM_INLINE scalar scaled_entry(scalar x, member_state state) {
    return zero_unless(state.status == PUMICE_OK, scale_widely(x, wide_power_of_two(state.exponent)));
}

TEAM_INLINE eigenvector eigenvector_to_store(const vector_store *p, int64_t member, int j) {
    eigenvector x = {(const scalar *)p->x.data + entry_index(&p->x, member, 0, j), (offset)p->x.row_stride,
                     p->is_conjugated, p->exponents != NULL,
                     p->counts && j >= p->counts[member] ? NAN
                     : p->exponents                      ? power_of_two(p->exponents[member])
                                                         : 1};
    return x;
}

TEAM_INLINE void combine_states(const pencil_states *p, int64_t member) {
    member_state *a = &p->of_a[member], b = p->of_b[member];
    int of_factor = p->b_is_cholesky ? b.exponent : b.exponent / 2;
    int32_t factoring = p->of_factor[member] == PUMICE_SINGULAR ? PUMICE_NOT_POSITIVE_DEFINITE : p->of_factor[member];
    a->status = a->status != PUMICE_OK ? a->status : b.status != PUMICE_OK ? b.status : factoring;
    a->exponent += p->kind == PUMICE_AX_LAMBDA_BX ? -2 * of_factor : 2 * of_factor;
    p->vector_exponents[member] = p->kind == PUMICE_BAX_LAMBDA_X ? -of_factor : of_factor;
}
