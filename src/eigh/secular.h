// The roots of the secular equation 1 + sum_i weight_i / (pole_i - x) = 0, for distinct ascending poles and positive
// weights. A team finds one root, and shares the sums; the teams of a warp iterate in lockstep.
#pragma once

#include "core/subteams.h"

// Interpolation takes about four steps. After this many, every other step halves the bracket.
#define TRUSTED_STEPS 12
#define MAX_SECULAR_STEPS 160
// Deflation keeps a root much further than this from its pole, relative to the gap.
#define NEAREST_TO_POLE 0x1p-300

typedef struct PAIR_ALIGNED {
    double value, weight;
} pole;

// origin + offset, where the origin is the nearer pole: differences from poles then have full relative accuracy.
typedef struct PAIR_ALIGNED {
    double origin, offset;
} secular_root;

TEAM_INLINE double distance_to_pole(secular_root x, double pole_value) { return (pole_value - x.origin) - x.offset; }

// Some terms of the secular function, and their derivative.
typedef struct {
    double value, slope;
} secular_sum;

TEAM_INLINE void add_term(secular_sum *sum, pole p, secular_root x) {
    double inverse = reciprocal(distance_to_pole(x, p.value)), term = p.weight * inverse;
    sum->value += term;
    sum->slope += term * inverse;
}

TEAM_INLINE secular_sum sum_terms(team t, const pole *poles, int first, int end, secular_root x) {
    secular_sum sum = {0, 0};
    UNROLLED_BY_4
    for (int i = first + t.rank; i < end; i += t.size)
        add_term(&sum, poles[i], x);
    return {team_sum(t, sum.value), team_sum(t, sum.slope)};
}

// The function at an offset, split into the origin's term, those behind it, and those from the other pole on.
typedef struct {
    double offset, weight, gap; // the origin's weight, and how far the other pole is from it
    secular_sum behind, beyond;
} secular_point;

// The root of c + p / (0 - x) + q / (gap - x), fitted to the value and the slope. The slope of the terms behind the
// origin goes to p in Li's "middle way", else to q. Every coefficient is arranged so that it does not cancel.
TEAM_INLINE double interpolate_root(secular_point s, bool takes_middle_way, bool is_last) {
    double near_slope = takes_middle_way ? s.behind.slope : 0;
    double far_slope = s.beyond.slope + (takes_middle_way ? 0 : s.behind.slope), far = s.gap - s.offset;
    double rest = 1 + s.behind.value + s.beyond.value + s.offset * near_slope;
    double p = s.weight + s.offset * s.offset * near_slope, q = far * far * far_slope;
    double a = rest * s.gap + p - far * far_slope * s.offset, b = p * s.gap, c = rest - far * far_slope;
    double squared = (a - 2 * p) * (a - 2 * p) + 4 * p * q, root = squared * reciprocal_sqrt(squared);
    root = is_last ? -root : root;
    return (a < 0) == is_last ? 2 * b * reciprocal(a + root) : (a - root) * reciprocal(2 * c);
}

// Root j of `count`, until the function is within `accuracy` of the size of its terms. A team with no root passes
// count = 0. `total` is at least the sum of the weights.
TEAM_FUNCTION secular_root solve_secular(team t, const pole *poles, int count, int j, double total, double accuracy) {
    bool is_done = count <= 1, is_last = j == count - 1;
    int pair = is_done ? 0 : MIN(j, count - 2); // the root lies between these two poles, or above both
    pole left = poles[pair], right = poles[pair + !is_done];
    bool from_right = is_last, takes_middle_way = false;
    double gap = right.value - left.value, reach = is_last ? total : gap / 2, previous = 0;
    double nearest = reach * NEAREST_TO_POLE, furthest = reach; // the bracket on |offset|
    secular_root x = {from_right ? right.value : left.value, is_done ? left.weight : is_last ? reach / 2 : reach};
    for (int step = 0; step < MAX_SECULAR_STEPS && cohort_any(!is_done); step++) {
        secular_sum below = sum_terms(t, poles, 0, is_done ? 0 : pair, x);
        secular_sum above = sum_terms(t, poles, pair + 2, is_done ? 0 : count, x);
        if (is_done)
            continue;
        if (step == 0 && !is_last && 1 + below.value + above.value + (right.weight - left.weight) / reach < 0) {
            from_right = true;
            x = {right.value, -reach};
        }
        secular_point s = {x.offset, from_right ? right.weight : left.weight, from_right ? -gap : gap,
                           from_right ? above : below, from_right ? below : above};
        add_term(&s.beyond, from_right ? left : right, x);
        if (is_last) // the other terms are modelled by one pole where their weight lies
            s.gap = fmin(s.gap, x.offset + s.beyond.value * reciprocal(s.beyond.slope));
        double own = -s.weight * reciprocal(x.offset), f = 1 + s.behind.value + s.beyond.value + own;
        is_done = fabs(f) <= accuracy * (1 + fabs(s.behind.value) + fabs(s.beyond.value) + fabs(own));
        if ((f > 0) == (x.offset > 0))
            furthest = fabs(x.offset);
        else
            nearest = fabs(x.offset);
        takes_middle_way ^= f * previous > 0 && fabs(f) > fabs(previous) / 10;
        previous = f;
        double sign = x.offset > 0 ? 1 : -1, next = sign * interpolate_root(s, takes_middle_way, is_last);
        is_done |=
            fabs(next - fabs(x.offset)) <= EPSILON * fabs(x.offset) || furthest - nearest <= 2 * EPSILON * nearest;
        if (!(next > nearest && next < furthest) || (step >= TRUSTED_STEPS && step % 2))
            next = sqrt(nearest) * sqrt(furthest);
        x.offset = is_done ? x.offset : sign * next;
    }
    return x;
}

TEAM_INLINE double team_product(team t, double x) {
    for (int distance = t.seats; distance < WARP_WIDTH; distance *= 2)
        x *= __shfl_xor_sync(WHOLE_WARP, x, distance);
    return x;
}

// The weight of pole i for which the computed roots are exact (Löwner). Vectors made from these are orthogonal however
// close the roots are (Gu and Eisenstat).
TEAM_INLINE double exact_weight(team t, const pole *poles, const secular_root *roots, int count, int i) {
    double own = poles[i].value, product = 1;
    UNROLLED_BY_4
    for (int j = t.rank; j < count; j += t.size)
        product *= distance_to_pole(roots[j], own) * reciprocal(j == i ? 1 : own - poles[j].value);
    return fabs(team_product(t, product));
}
