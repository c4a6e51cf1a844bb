// Where a reduction on the GPU leaves its result.
#pragma once

#include "eigh/divide.h"
#include "eigh/on_card.h"

// T is made real: phases[k] is that of T(k, k - 1) at first.
typedef struct {
    tridiagonal_batch t;
    scalar *phases;
} tridiagonal_sink;

TEAM_INLINE double out_of_working_range(real x) { return x * power_of_two(-WORKING_EXPONENT); }

TEAM_INLINE void put_diagonal(const tridiagonal_sink &to, int64_t member, int k, scalar x) {
    to.t.diagonal[member * to.t.n + k] = out_of_working_range(real_part(x));
    if (IS_COMPLEX && k == 0)
        to.phases[member * to.t.n] = constant(1);
}

// T(k + 1, k).
TEAM_INLINE void put_beside(const tridiagonal_sink &to, int64_t member, int k, scalar x) {
    polar p = polar_of(x);
    to.t.beside[member * to.t.n + k] = out_of_working_range(IS_COMPLEX ? p.modulus : real_part(x));
    if (IS_COMPLEX)
        to.phases[member * to.t.n + k + 1] = p.phase;
}
