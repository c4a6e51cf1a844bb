// C -= X Y^H where the result is Hermitian and X has few columns: half the products of a general one, and each entry is
// read once for both triangles. A block takes a square below the diagonal, and its warps share the factors through L1.
// Bound by memory.
#pragma once

#include "eigh/tensor_tile.h"

#define UPDATE_SQUARE 64
#define WARP_TILES 2 // down and across
#define UPDATE_WARPS_DOWN (UPDATE_SQUARE / (WARP_TILES * TILE_HEIGHT))
#define UPDATE_THREADS (UPDATE_WARPS_DOWN * UPDATE_SQUARE / (WARP_TILES * TILE_WIDTH) * WARP_WIDTH)

typedef struct {
    pumice_matrix c, x, y; // the columns of x are a multiple of TILE_WIDTH
} hermitian_update;

// The lane's entries of the tile whose first is (i, j) to it. Those past the end are replaced by the last.
TEAM_INLINE tensor_tile load_tile_at(const pumice_matrix &a, int i, int j) {
    two_scalars pairs[2];
    UNROLLED
    for (int k = 0; k < 4; k++)
        pairs[k % 2].entry[k / 2] =
            *entry_of(a, blockIdx.z, MIN(i + k / 2 * TILE_WIDTH, (int)a.rows - 1), MIN(j + k % 2, (int)a.columns - 1));
    return tile_of(pairs);
}

TEAM_INLINE void store_both_halves(const pumice_matrix &c, int i, int j, const tensor_tile &t) {
    UNROLLED
    for (int k = 0; k < 4; k++) {
        int row = i + k / 2 * TILE_WIDTH, column = j + k % 2;
        scalar x = tile_entry(t, k / 2, k % 2);
        if (row < c.rows && column <= row)
            *entry_of(c, blockIdx.z, row, column) = column == row ? from_real(real_part(x)) : x;
        if (row < c.rows && column < row)
            *entry_of(c, blockIdx.z, column, row) = conjugate(x);
    }
}

static __global__ void __launch_bounds__(UPDATE_THREADS, 2)
    update_hermitian(const __grid_constant__ hermitian_update p) {
    int warp = (int)threadIdx.x / WARP_WIDTH, g = (int)threadIdx.x % WARP_WIDTH / 4, q = (int)threadIdx.x % 4;
    int top = (int)blockIdx.x * UPDATE_SQUARE + warp % UPDATE_WARPS_DOWN * WARP_TILES * TILE_HEIGHT;
    int left = (int)blockIdx.y * UPDATE_SQUARE + warp / UPDATE_WARPS_DOWN * WARP_TILES * TILE_WIDTH, n = (int)p.c.rows;
    if (left >= top + WARP_TILES * TILE_HEIGHT || top >= n)
        return;
    tensor_tile sums[WARP_TILES][WARP_TILES];
    UNROLLED
    for (int k = 0; k < WARP_TILES * WARP_TILES; k++)
        sums[k / WARP_TILES][k % WARP_TILES] =
            load_tile_at(p.c, top + k / WARP_TILES * TILE_HEIGHT + g, left + k % WARP_TILES * TILE_WIDTH + 2 * q);
    NOT_UNROLLED
    for (int depth = 2 * q; depth - 2 * q < p.x.columns; depth += TILE_WIDTH) {
        two_scalars y[WARP_TILES];
        UNROLLED
        for (int k = 0; k < 2 * WARP_TILES; k++)
            y[k / 2].entry[k % 2] =
                negate(conjugate(*entry_of(p.y, blockIdx.z, MIN(left + k / 2 * TILE_WIDTH + g, n - 1), depth + k % 2)));
        UNROLLED
        for (int down = 0; down < WARP_TILES; down++) {
            tensor_tile x = load_tile_at(p.x, top + down * TILE_HEIGHT + g, depth);
            UNROLLED
            for (int across = 0; across < WARP_TILES; across++)
                add_tile_product(sums[down][across], x, y[across]);
        }
    }
    UNROLLED
    for (int k = 0; k < WARP_TILES * WARP_TILES; k++)
        store_both_halves(p.c, top + k / WARP_TILES * TILE_HEIGHT + g, left + k % WARP_TILES * TILE_WIDTH + 2 * q,
                          sums[k / WARP_TILES][k % WARP_TILES]);
}

static pumice_status subtract_hermitian_product(pumice_context *ctx, const hermitian_update &p) {
    unsigned squares = (unsigned)divide_up(p.c.rows, UPDATE_SQUARE);
    return launch(ctx, update_hermitian, dim3(squares, squares, (unsigned)p.c.batch), UPDATE_THREADS, 0, p);
}
