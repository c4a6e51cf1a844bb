// Hermitian Householder reflectors P = I - tau v v^H with v[0] = 1, for entries in the safe range.
#pragma once

#include "core/safe_range.h"
#include "core/team.h"

// P x = beta e1, where v = x * tail_factor below its first entry.
typedef struct {
    real tau;
    scalar beta, tail_factor;
} householder;

typedef struct {
    real modulus;
    scalar phase;
} polar;

// A complex number too small to square counts as zero.
TEAM_INLINE polar polar_of(scalar x) {
#if IS_COMPLEX
    real squared = abs_squared(x);
    flag has_phase = squared >= NEGLIGIBLE_SQUARED;
    real inverse_modulus = choose(has_phase, reciprocal_sqrt(squared), real_of(0));
    polar p = {squared * inverse_modulus, choose_scalar(has_phase, scale(x, inverse_modulus), constant(1))};
#else
    polar p = {real_abs(x), with_sign(real_of(1), x)};
#endif
    return p;
}

// From x[0] and the squared norm of the rest. The identity where not `wanted`, or where x is negligible.
//
// tau and beta are formed from excess = ||x|| - |x[0]|, so their rounding errors vanish with the tail: the many
// reflectors of a nearly converged iteration then do no harm.
TEAM_INLINE householder householder_of(scalar head, real tail_squared, flag wanted) {
    real head_squared = abs_squared(head);
    if (IS_COMPLEX)
        head_squared = choose(head_squared >= NEGLIGIBLE_SQUARED, head_squared, real_of(0));
    real norm_squared = head_squared + tail_squared, inverse_norm = reciprocal_sqrt(norm_squared);
    polar h = polar_of(head);
    wanted = wanted & (norm_squared >= NEGLIGIBLE_SQUARED);
    real inverse_pivot = choose(wanted, reciprocal(h.modulus + norm_squared * inverse_norm), real_of(0));
    real excess = tail_squared * inverse_pivot;
    householder p = {choose(wanted, 2 - (tail_squared * inverse_norm) * inverse_pivot, real_of(0)),
                     choose_scalar(wanted, negate(add(head, scale(h.phase, excess))), head),
                     scale(conjugate(h.phase), inverse_pivot)};
    return p;
}

// Loads are issued this many at a time, so that their latencies overlap.
#define REFLECT_BATCH 4

// x -= u tau (u^H x) by one thread, for u = v or its conjugate.
TEAM_INLINE void reflect(scalar *x, offset x_stride, const scalar *v, offset v_stride, int length, real tau,
                         bool conjugated) {
    int whole = length - length % REFLECT_BATCH;
    scalar sums[2] = {constant(0), constant(0)};
    UNROLLED_IF_FIXED
    for (int i = 0; i < whole; i += REFLECT_BATCH) {
        UNROLLED
        for (int b = 0; b < REFLECT_BATCH; b++)
            sums[b % 2] =
                add_product(sums[b % 2], conjugate_if(!conjugated, v[(i + b) * v_stride]), x[(i + b) * x_stride]);
    }
    UNROLLED_IF_FIXED
    for (int i = whole; i < length; i++)
        sums[0] = add_product(sums[0], conjugate_if(!conjugated, v[i * v_stride]), x[i * x_stride]);

    scalar weight = scale(add(sums[0], sums[1]), tau);
    UNROLLED_IF_FIXED
    for (int i = 0; i < whole; i += REFLECT_BATCH) {
        scalar updated[REFLECT_BATCH];
        UNROLLED
        for (int b = 0; b < REFLECT_BATCH; b++)
            updated[b] =
                subtract_product(x[(i + b) * x_stride], conjugate_if(conjugated, v[(i + b) * v_stride]), weight);
        UNROLLED
        for (int b = 0; b < REFLECT_BATCH; b++)
            x[(i + b) * x_stride] = updated[b];
    }
    UNROLLED_IF_FIXED
    for (int i = whole; i < length; i++)
        x[i * x_stride] = subtract_product(x[i * x_stride], conjugate_if(conjugated, v[i * v_stride]), weight);
}
