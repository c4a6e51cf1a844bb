// C -= X Y^H where the result is Hermitian and X has few columns: half the products of a general one, and each entry is
// read once for both triangles. A block takes a square below the diagonal, and its warps share the factors in shared
// memory.
#pragma once

#include "backend/cuda/tensor_tile.h"
#include "eigh/on_card.h"

#define UPDATE_SQUARE 64
#define UPDATE_DEPTH 32
#define WARP_TILES 2 // down and across
#define UPDATE_WARPS_DOWN (UPDATE_SQUARE / (WARP_TILES * TILE_HEIGHT))
#define UPDATE_THREADS (UPDATE_WARPS_DOWN * UPDATE_SQUARE / (WARP_TILES * TILE_WIDTH) * WARP_WIDTH)

typedef struct {
    pumice_matrix c, x, y; // the columns of x are a multiple of UPDATE_DEPTH
} hermitian_update;

// A square's rows of X and of -conj(Y), for some columns. The padding spreads a tile over the banks.
typedef struct {
    scalar x[UPDATE_DEPTH][UPDATE_SQUARE + 16 / sizeof(scalar)], y[UPDATE_DEPTH][UPDATE_SQUARE + 16 / sizeof(scalar)];
} update_factors;

// The lane's entries of the tile whose first is (i, j) to it.
template <typename Entry> TEAM_INLINE tensor_tile load_tile_at(Entry entry, int i, int j) {
    two_scalars pairs[2];
    UNROLLED
    for (int k = 0; k < 4; k++)
        pairs[k % 2].entry[k / 2] = entry(i + k / 2 * TILE_WIDTH, j + k % 2);
    return tile_of(pairs);
}

// Rows past the end are replaced by the last.
TEAM_INLINE void stage_factors(const hermitian_update &p, update_factors &s, int first) {
    constexpr int STEP = UPDATE_THREADS / UPDATE_SQUARE;
    int i = (int)threadIdx.x % UPDATE_SQUARE, k = (int)threadIdx.x / UPDATE_SQUARE, last = (int)p.c.rows - 1;
    const scalar *x = entry_of(p.x, blockIdx.z, MIN((int)blockIdx.x * UPDATE_SQUARE + i, last), first + k);
    const scalar *y = entry_of(p.y, blockIdx.z, MIN((int)blockIdx.y * UPDATE_SQUARE + i, last), first + k);
    constexpr int AT_ONCE = MIN(UPDATE_DEPTH / STEP, 64 / sizeof(scalar));
    NOT_UNROLLED
    for (int done = 0; done < UPDATE_DEPTH; done += AT_ONCE * STEP) {
        two_scalars loaded[AT_ONCE];
        UNROLLED
        for (int b = 0; b < AT_ONCE; b++)
            loaded[b] = {{x[(done + b * STEP) * p.x.column_stride], y[(done + b * STEP) * p.y.column_stride]}};
        UNROLLED
        for (int b = 0; b < AT_ONCE; b++) {
            s.x[k + done + b * STEP][i] = loaded[b].entry[0];
            s.y[k + done + b * STEP][i] = negate(conjugate(loaded[b].entry[1]));
        }
    }
}

// From the lane's row i of X and row j of Y within the square.
TEAM_INLINE void add_staged_products(const update_factors &s, int i, int j, tensor_tile (*sums)[WARP_TILES]) {
    NOT_UNROLLED
    for (int done = 0; done < UPDATE_DEPTH; done += TILE_WIDTH) {
        int depth = done + (int)threadIdx.x % 4 * 2;
        UNROLLED
        for (int down = 0; down < WARP_TILES; down++) {
            tensor_tile x = load_tile_at([&](int row, int k) { return s.x[k][row]; }, i + down * TILE_HEIGHT, depth);
            UNROLLED
            for (int across = 0; across < WARP_TILES; across++)
                add_tile_product(sums[down][across], x,
                                 {{s.y[depth][j + across * TILE_WIDTH], s.y[depth + 1][j + across * TILE_WIDTH]}});
        }
    }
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
    if (blockIdx.y > blockIdx.x)
        return;
    update_factors &s = *(update_factors *)dynamic_shared_memory();
    auto of_c = [&](int i, int j) { return i < n && j <= i ? *entry_of(p.c, blockIdx.z, i, j) : constant(0); };
    tensor_tile sums[WARP_TILES][WARP_TILES];
    UNROLLED
    for (int k = 0; k < WARP_TILES * WARP_TILES; k++)
        sums[k / WARP_TILES][k % WARP_TILES] =
            load_tile_at(of_c, top + k / WARP_TILES * TILE_HEIGHT + g, left + k % WARP_TILES * TILE_WIDTH + 2 * q);
    NOT_UNROLLED
    for (int first = 0; first < p.x.columns; first += UPDATE_DEPTH) {
        stage_factors(p, s, first);
        __syncthreads();
        add_staged_products(s, top % UPDATE_SQUARE + g, left % UPDATE_SQUARE + g, sums);
        __syncthreads();
    }
    UNROLLED
    for (int k = 0; k < WARP_TILES * WARP_TILES; k++)
        store_both_halves(p.c, top + k / WARP_TILES * TILE_HEIGHT + g, left + k % WARP_TILES * TILE_WIDTH + 2 * q,
                          sums[k / WARP_TILES][k % WARP_TILES]);
}

static pumice_status subtract_hermitian_product(pumice_context *ctx, const hermitian_update &p) {
    unsigned squares = (unsigned)divide_up(p.c.rows, UPDATE_SQUARE);
    return launch(ctx, update_hermitian, dim3(squares, squares, (unsigned)p.c.batch), UPDATE_THREADS,
                  sizeof(update_factors), p);
}
