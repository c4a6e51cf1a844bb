// Francis's implicit double-shift QR iteration: H = Z T Z^H. Complex matrices take two shifts too, which halves the
// number of steps that must follow one another.
#pragma once

#include "eig/sweep.h"

#define SWEEPS_PER_EXCEPTIONAL_SHIFT 10

// The shifts are the roots of (s - first)(s - second) - coupling.
typedef struct {
    scalar first, second, coupling;
} shift_pair;

// A pair near `corner` that differs at every stall; `size` is that of the subdiagonal there.
TEAM_INLINE shift_pair exceptional_shifts(scalar corner, real size, integer stalled) {
    real reach = size * ((word)0.75 - to_real(stalled % 7) / 5);
    scalar centre = add(corner, from_complex(complex_of(reach, size / 3)));
    shift_pair shifts = {centre, centre, from_real((word)-0.4375 * size * size)};
    return shifts;
}

TEAM_INLINE two_by_two gather_block(packed h, integer k) {
    two_by_two m = {packed_gather(h, k, 0), packed_gather(h, k, 1), packed_gather(h, k + 1, -1),
                    packed_gather(h, k + 1, 0)};
    return m;
}

// The eigenvalues of the trailing block. Of two real ones, the one nearer the corner is taken twice, which breaks the
// symmetry that stalls the plain choice. A stalled iteration is jolted.
TEAM_FUNCTION shift_pair choose_shifts(packed h, integer high, integer stalled) {
    two_by_two m = gather_block(h, high - 1);
    shift_pair shifts = {m.a, m.d, multiply(m.b, m.c)};
    flag may_double = flag_of(!IS_COMPLEX) | (stalled > SWEEPS_PER_EXCEPTIONAL_SHIFT);
    if (any_lane(may_double)) {
        block_spectrum s = spectrum_of_block(m);
        flag doubles = may_double & unless(s.is_conjugate_pair);
        shifts.first = choose_scalar(doubles, add(m.d, s.near), m.a);
        shifts.second = choose_scalar(doubles, shifts.first, m.d);
        shifts.coupling = zero_unless(unless(doubles), shifts.coupling);
    }
    if (!any_lane(stalled >= SWEEPS_PER_EXCEPTIONAL_SHIFT))
        return shifts;

    flag jolts = (stalled > 0) & (stalled % SWEEPS_PER_EXCEPTIONAL_SHIFT == 0);
    shift_pair jolt = exceptional_shifts(m.d, abs1(m.c) + abs1(packed_gather(h, high - 1, -1)), stalled);
    shifts.first = choose_scalar(jolts, jolt.first, shifts.first);
    shifts.second = choose_scalar(jolts, jolt.second, shifts.second);
    shifts.coupling = choose_scalar(jolts, jolt.coupling, shifts.coupling);
    return shifts;
}

// The direction of the first column of the shift polynomial in H, from H's leading block and the subdiagonal entry
// after it. It is formed from differences, so that clusters survive.
TEAM_FUNCTION triple first_bulge(two_by_two m, scalar below, shift_pair shifts) {
    scalar to_first = subtract(m.a, shifts.first);
    scalar x = add_product(subtract(multiply(to_first, subtract(m.a, shifts.second)), shifts.coupling), m.b, m.c);
    scalar y = multiply(m.c, add(to_first, subtract(m.d, shifts.second))), z = multiply(m.c, below);
    real unit = unit_scale(abs1(x) + abs1(y) + abs1(z));
    triple bulge = {scale(x, unit), scale(y, unit), scale(z, unit)};
    return bulge;
}

// Tells which matrices reached Schur form within the allowed sweeps.
TEAM_FUNCTION flag iterate_to_schur_form(team t, const qr_iteration *qr, real largest, int max_sweeps) {
    integer stalled = integer_of(0), high = integer_of(qr->h.n);
    int last = qr->h.n - 1;
    NOT_UNROLLED
    for (int sweeps = 0;; sweeps++) {
        forget_padding(qr->h);
        active_block block = deflate(t, qr->h, FIXED_ORDER ? qr->h.n - 1 : last, high, stalled, largest);
        stalled = choose_integer((block.high == high) & (high > 0), stalled + 1, integer_of(0));
        high = block.high;
        last = cohort_max(high);
        if (last == 0 || sweeps == max_sweeps)
            break;
        shift_pair shifts = choose_shifts(qr->h, integer_max(high, integer_of(2)), stalled);
        triple start = first_bulge(gather_block(qr->h, block.low), packed_gather(qr->h, block.low + 2, -1), shifts);
        team_sync(t);
        sweep(t, qr, block, start, cohort_min(choose_integer(high > 0, block.low, integer_of(last))), last);
    }
    team_sync(t);
    standardise_blocks(t, qr, high == 0);
    return high == 0;
}
