// The 2 x 2 blocks that the iteration leaves on the diagonal: their eigenvalues and their standard form, which is
// triangular or, for a real block with a conjugate pair, [a b; c a] with b c < 0.
#pragma once

#include "eig/bulge.h"

typedef struct {
    scalar a, b, c, d;
} two_by_two;

// The eigenvalues are d + far and d + near, and (far, c) is an eigenvector of the first.
typedef struct {
    scalar far, near;
    flag is_conjugate_pair; // of a real block; `far` and `near` then mean nothing
} block_spectrum;

TEAM_INLINE block_spectrum spectrum_of_block(two_by_two m) {
    scalar half_gap = scale(subtract(m.a, m.d), real_of((word)0.5)), product = multiply(m.b, m.c);
    scalar discriminant = add_product(product, half_gap, half_gap), root = square_root(discriminant);
    flag opposed = real_part(multiply(conjugate(half_gap), root)) < 0;
    scalar far = add(half_gap, choose_scalar(opposed, negate(root), root));
    flag distinct = abs1(far) >= NEGLIGIBLE;
    flag is_pair = flag_of(!IS_COMPLEX) & (real_part(discriminant) < 0);
    block_spectrum s = {far, zero_unless(distinct, negate(multiply(product, inverse(far)))), is_pair};
    return s;
}

TEAM_INLINE two_by_two block_at(packed h, int k) {
    two_by_two m = {*packed_at(h, k, k), *packed_at(h, k, k + 1), *packed_at(h, k + 1, k), *packed_at(h, k + 1, k + 1)};
    return m;
}

TEAM_INLINE flag is_standard(two_by_two m) {
    return unless(is_nonzero(m.c)) |
           (flag_of(!IS_COMPLEX) & (real_part(m.a) == real_part(m.d)) & (real_part(m.b) * real_part(m.c) < 0));
}

// Turns block k by the reflector whose first column is an eigenvector, or the direction that equalises the diagonal.
TEAM_FUNCTION bulge_reflector standardise_block(team t, const qr_iteration *qr, int k, two_by_two m, flag wanted) {
    packed h = qr->h;
    block_spectrum s = spectrum_of_block(m);
    scalar x = s.far, y = m.c, upper = add(m.d, s.far), lower = add(m.d, s.near);
#if !IS_COMPLEX
    real sum = m.b + m.c, gap = m.a - m.d;
    x = choose(s.is_conjugate_pair, real_sqrt(sum * sum + gap * gap) + real_abs(sum), x);
    y = choose(s.is_conjugate_pair, with_sign(-gap, sum), y);
    upper = choose(s.is_conjugate_pair, (m.a + m.d) / 2, upper);
    lower = choose(s.is_conjugate_pair, upper, lower);
#endif
    bulge_reflector r = bulge_reflector_of(householder_of(x, abs_squared(y), wanted), y, constant(0));
    team_sync(t);
    reflect_rows(t, h, r, k, k, qr->updates_all ? h.n - 1 : k + 1);
    team_sync(t);
    reflect_columns(t, h, r, k, qr->updates_all ? 0 : k, k + 1);
    team_sync(t);
    if (t.rank == 0) {
        *packed_at(h, k, k) = choose_scalar(wanted, upper, m.a);
        *packed_at(h, k + 1, k + 1) = choose_scalar(wanted, lower, m.d);
        *packed_at(h, k + 1, k) = zero_unless(unless(wanted) | s.is_conjugate_pair, *packed_at(h, k + 1, k));
    }
    team_sync(t);
    return r;
}

// Equalising a nearly defective real block can round its eigenvalues to real ones, which a second pass separates.
TEAM_FUNCTION void standardise_blocks(team t, const qr_iteration *qr, flag converged) {
    NOT_UNROLLED
    for (int pass = 0; pass < (IS_COMPLEX ? 1 : 2); pass++) {
        bool changed = false;
        UNROLLED_IF_FIXED
        for (int k = 0; k < qr->h.n - 1; k++) {
            two_by_two m = block_at(qr->h, k);
            flag wanted = converged & unless(is_standard(m));
            bulge_reflector r = {constant(0), constant(0), real_of(0)};
            if (cohort_any(wanted)) {
                r = standardise_block(t, qr, k, m, wanted);
                changed = true;
            }
            if (t.rank == 0)
                *logged_at(qr, k) = r;
        }
        if (!changed)
            break;
        team_sync(t);
        replay_log(t, qr, 0, qr->h.n - 1);
        team_sync(t);
    }
}
