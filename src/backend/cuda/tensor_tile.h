// Products of any type on the FP64 tensor cores.
#pragma once

#include "core/team.h"

#define TILE_HEIGHT 16
#define TILE_WIDTH 8
#define PARTS (1 + IS_COMPLEX)

typedef struct __attribute__((aligned(MIN(2 * sizeof(scalar), 16)))) {
    scalar entry[2];
} two_scalars;

// As multiply_tile() accumulates it: with g = lane / 4 and q = lane % 4, a lane has the entries (g + 8 h, 2 q + e).
typedef struct {
    double part[PARTS][4];
} tensor_tile;

// c += a b, where the lane holds entries 2 q and 2 q + 1 of its column of b: an accumulator serves as a factor as it
// is.
TEAM_INLINE void add_tile_product(tensor_tile &c, const tensor_tile &a, two_scalars b) {
    UNROLLED
    for (int e = 0; e < 2; e++) {
        cplx factor = to_complex(b.entry[e]);
        double re[2] = {a.part[0][e], a.part[0][2 + e]}, im[2] = {a.part[PARTS - 1][e], a.part[PARTS - 1][2 + e]};
        multiply_tile(c.part[0], re, factor.re);
        if (IS_COMPLEX) {
            multiply_tile(c.part[PARTS - 1], re, factor.im);
            multiply_tile(c.part[0], im, -factor.im);
            multiply_tile(c.part[PARTS - 1], im, factor.re);
        }
    }
}

// From pairs[e].entry[h].
TEAM_INLINE tensor_tile tile_of(const two_scalars *pairs) {
    tensor_tile t;
    UNROLLED
    for (int k = 0; k < 4; k++) {
        cplx entry = to_complex(pairs[k % 2].entry[k / 2]);
        t.part[PARTS - 1][k] = entry.im;
        t.part[0][k] = entry.re;
    }
    return t;
}

TEAM_INLINE scalar tile_entry(const tensor_tile &t, int h, int e) {
    return from_complex(complex_of((real)t.part[0][2 * h + e], (real)t.part[PARTS - 1][2 * h + e]));
}
