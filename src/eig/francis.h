// Francis's implicit double-shift QR iteration: H = Z T Z^H. Complex matrices take two shifts too, which halves the
// number of steps that must follow one another.
#pragma once

#include "eig/deflate.h"

#define SWEEPS_PER_EXCEPTIONAL_SHIFT 10

// The shifts are the roots of (s - first)(s - second) - coupling.
typedef struct {
    scalar first, second, coupling;
} shift_pair;

// The eigenvalues of the trailing block. Of two real ones, the one nearer the corner is taken twice, which breaks the
// symmetry that stalls the plain choice. A stalled iteration is jolted by a pair that differs every time.
TEAM_FUNCTION shift_pair choose_shifts(packed h, integer high, integer stalled) {
    two_by_two m = {packed_gather(h, high - 1, high - 1), packed_gather(h, high - 1, high),
                    packed_gather(h, high, high - 1), packed_gather(h, high, high)};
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
    real size = abs1(m.c) + abs1(packed_gather(h, high - 1, high - 2));
    real reach = size * ((word)0.75 - to_real(stalled % 7) / 5);
    scalar centre = add(m.d, from_complex(complex_of(reach, size / 3)));
    shifts.first = choose_scalar(jolts, centre, shifts.first);
    shifts.second = choose_scalar(jolts, centre, shifts.second);
    shifts.coupling = choose_scalar(jolts, from_real((word)-0.4375 * size * size), shifts.coupling);
    return shifts;
}

typedef struct {
    scalar x, y, z;
} bulge;

// The direction of the first column of the shift polynomial in H, formed from differences so that clusters survive.
TEAM_FUNCTION bulge first_bulge(packed h, integer low, shift_pair shifts) {
    scalar corner = packed_gather(h, low, low), below = packed_gather(h, low + 1, low);
    scalar to_first = subtract(corner, shifts.first);
    scalar x = subtract(multiply(to_first, subtract(corner, shifts.second)), shifts.coupling);
    x = add_product(x, packed_gather(h, low, low + 1), below);
    scalar y = multiply(below, add(to_first, subtract(packed_gather(h, low + 1, low + 1), shifts.second)));
    scalar z = multiply(below, packed_gather(h, low + 2, low + 1));
    real unit = unit_scale(abs1(x) + abs1(y) + abs1(z));
    bulge b = {scale(x, unit), scale(y, unit), scale(z, unit)};
    return b;
}

// Chases each matrix's bulge down its block, while the cohort runs through rows first .. last together.
TEAM_FUNCTION void sweep(team t, const qr_iteration *qr, active_block block, bulge start, int first, int last) {
    packed h = qr->h;
    int top = qr->updates_all ? 0 : first, right = qr->updates_all ? h.n - 1 : last;
    NOT_UNROLLED
    for (int k = first; k < last; k++) {
        scalar *x = packed_at(h, k, k - 1), *y = x + packed_row_gap(h, k), *z = y + packed_row_gap(h, k + 1);
        flag starts = block.low == k, inside = (block.low <= k) & (block.high > k);
        bulge b = {choose_scalar(starts, start.x, *x), choose_scalar(starts, start.y, *y),
                   choose_scalar(starts, start.z, *z)};
        householder p = householder_of(b.x, abs_squared(b.y) + abs_squared(b.z), inside);
        bulge_reflector r = bulge_reflector_of(p, b.y, b.z);
        reflect_rows(t, h, r, k, right);
        team_sync(t);
        if (t.rank == 0) {
            *x = zero_unless(unless(starts), p.beta);
            *y = *z = constant(0);
            qr->log[slot(t, k)] = r;
        }
        reflect_columns(t, h, r, k, top, MIN(k + 3, last));
        team_sync(t);
    }
    replay_log(t, qr, first, last);
}

// Tells which matrices reached Schur form within the allowed sweeps.
TEAM_FUNCTION flag iterate_to_schur_form(team t, const qr_iteration *qr, real largest, int max_sweeps) {
    integer stalled = integer_of(0), high = integer_of(qr->h.n);
    int last = qr->h.n - 1;
    NOT_UNROLLED
    for (int sweeps = 0;; sweeps++) {
        active_block block = deflate(t, qr->h, last, stalled, largest);
        stalled = choose_integer((block.high == high) & (high > 0), stalled + 1, integer_of(0));
        high = block.high;
        last = cohort_max(high);
        if (last == 0 || sweeps == max_sweeps)
            break;
        shift_pair shifts = choose_shifts(qr->h, integer_max(high, integer_of(2)), stalled);
        bulge start = first_bulge(qr->h, block.low, shifts);
        team_sync(t);
        sweep(t, qr, block, start, cohort_min(choose_integer(high > 0, block.low, integer_of(last))), last);
    }
    team_sync(t);
    standardise_blocks(t, qr, high == 0);
    return high == 0;
}
