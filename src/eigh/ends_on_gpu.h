// The GPU's loads and stores. All are bound by memory.
#pragma once

#include <stdlib.h>

#include "eigh/load.h"
#include "eigh/on_card.h"

#define LOAD_TILE 32
#define LOAD_THREADS 256
// Eigenvectors that a warp stores together: a sector's worth of each row.
#define STORED_TOGETHER 4

typedef struct {
    triangle_load load;
    unsigned long long *largest; // the bits of a double, which order as it does
    unsigned tiles;              // along a side
} tiled_load;

// A block's tile, and the entries that this thread reads there: along the shorter stride first.
struct load_tile {
    int64_t member;
    int top, left, n;
    bool by_columns;

    __device__ explicit load_tile(const tiled_load &p)
        : member(blockIdx.x / (p.tiles * p.tiles)), top((int)(blockIdx.x % p.tiles) * LOAD_TILE),
          left((int)(blockIdx.x / p.tiles % p.tiles) * LOAD_TILE), n((int)p.load.from.rows),
          by_columns(llabs(p.load.from.row_stride) <= llabs(p.load.from.column_stride)) {}

    template <typename Visit> __device__ void read(const triangle_load &load, Visit visit) const {
        UNROLLED
        for (int k = 0; k < LOAD_TILE * LOAD_TILE; k += LOAD_THREADS) {
            int near = (int)threadIdx.x % LOAD_TILE, far = (k + (int)threadIdx.x) / LOAD_TILE;
            int i = by_columns ? near : far, j = by_columns ? far : near;
            if (top + i < n && left + j <= top + i)
                visit(i, j, entry_to_load(&load, member, top + i, left + j));
        }
    }
};

static __global__ void __launch_bounds__(LOAD_THREADS) measure_triangle(const __grid_constant__ tiled_load p) {
    load_tile tile(p);
    if (tile.left > tile.top)
        return;
    real largest = 0;
    tile.read(p.load, [&](int, int, scalar x) { largest = real_max(largest, magnitude_of(x)); });
    double wide = team_max(team_of_block(1), largest);
    unsigned long long bits;
    memcpy(&bits, &wide, sizeof bits);
    if (threadIdx.x == 0)
        atomicMax(p.largest + tile.member, bits);
}

static __global__ void __launch_bounds__(LOAD_THREADS) expand_triangle(const __grid_constant__ tiled_load p) {
    scalar(*entries)[LOAD_TILE + 1] = (scalar(*)[LOAD_TILE + 1]) dynamic_shared_memory();
    load_tile tile(p);
    if (tile.left > tile.top)
        return;
    double largest;
    memcpy(&largest, p.largest + tile.member, sizeof largest);
    member_state state = state_after_load(&p.load, (real)largest);
    if (tile.top == 0 && threadIdx.x == 0)
        p.load.states[tile.member] = state;
    tile.read(p.load, [&](int i, int j, scalar x) { entries[i][j] = scaled_entry(x, state); });
    __syncthreads();
    for (int k = (int)threadIdx.x; k < LOAD_TILE * LOAD_TILE; k += LOAD_THREADS) {
        int near = k % LOAD_TILE, far = k / LOAD_TILE;
        if (tile.top + near < tile.n && tile.left + far <= tile.top + near)
            *entry_of(p.load.to, tile.member, tile.top + near, tile.left + far) = entries[near][far];
        if (tile.top + far < tile.n && tile.left + near < tile.top + far)
            *entry_of(p.load.to, tile.member, tile.left + near, tile.top + far) =
                zero_unless(!p.load.is_factor, conjugate(entries[far][near]));
    }
}

static pumice_status load_on_gpu(pumice_context *ctx, const triangle_load *load) {
    size_t bytes = load->from.batch * sizeof(unsigned long long);
    return with_workspace(ctx, bytes, [&](void *largest) {
        tiled_load p = {*load, (unsigned long long *)largest, (unsigned)divide_up(load->from.rows, LOAD_TILE)};
        int64_t blocks = load->from.batch * p.tiles * p.tiles;
        TRY(cuda_backend.clear(ctx, largest, bytes));
        TRY(launch(ctx, measure_triangle, blocks, LOAD_THREADS, 0, p));
        return launch(ctx, expand_triangle, blocks, LOAD_THREADS, sizeof(scalar[LOAD_TILE][LOAD_TILE + 1]), p);
    });
}

static __global__ void __launch_bounds__(WARP_WIDTH) store_eigenvectors(const __grid_constant__ vector_store p) {
    team t = team_of_block(STORED_TOGETHER);
    unsigned groups = (unsigned)divide_up(p.to.columns, STORED_TOGETHER);
    int j = (int)(blockIdx.x % groups) * STORED_TOGETHER + t.seat, last = (int)p.to.columns - 1;
    members m = {blockIdx.x / groups, 1};
    store_eigenvector(t, eigenvector_to_store(&p, m.first, MIN(j, last)), (int)p.to.rows, &p.to, m, j <= last, j);
}

static pumice_status store_on_gpu(pumice_context *ctx, const vector_store *store) {
    return launch(ctx, store_eigenvectors, store->to.batch * divide_up(store->to.columns, STORED_TOGETHER), WARP_WIDTH,
                  0, *store);
}

static __global__ void combine_pencil_states(const __grid_constant__ pencil_states p) {
    int64_t member = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (member < p.batch)
        combine_states(&p, member);
}

static pumice_status combine_on_gpu(pumice_context *ctx, const pencil_states *states) {
    return launch(ctx, combine_pencil_states, divide_up(states->batch, WARP_WIDTH), WARP_WIDTH, 0, *states);
}
