// How the blocks of tiles.cu share out the tiles, and pass finished slabs to one another.
//
// Blocks take their tiles in the order in which they start, so those that one waits for are running. Each row of tiles
// counts its finished slabs, so a tile follows only a slab behind those that it needs.
#pragma once

#include "backend/cuda/async_copy.h"
#include "backend/cuda/launch.h"
#include "factor/strips.h"

constexpr int SLABS = TILE_ORDER / SLAB;
// The slabs that are in shared memory at once.
constexpr int STAGES = sizeof(scalar) == 16 ? 2 : 3;

typedef struct {
    pumice_matrix x, l;
    pumice_matrix c, exponents; // of a factor
    bool clears;                // the other half of x
    bool inverts, is_unit;
    int tile_rows;
    unsigned *counters; // of the blocks that have started, then for each row of tiles; none if a member is one tile
} tile_job;

// A member of one tile does without the slabs of x.
typedef struct {
    unsigned ticket, finished[2];
    two_scalars square[WARP_WIDTH];
    slab of_l[STAGES], of_x[STAGES];
} tile_memory;

typedef struct {
    int member, row, column; // in tiles
    int top;                 // of this warp's rows in the tile
} tile_place;

INLINE int tiles_in_column(const tile_job &p, int column) { return p.inverts ? column + 1 : p.tile_rows - column; }

// By columns, then by members.
TEAM_INLINE tile_place take_tile(const tile_job &p, tile_memory *s) {
    // The shuffle tells the compiler that the warp does not diverge on this.
    int top = __shfl_sync(WHOLE_WARP, (int)threadIdx.x / WARP_WIDTH * TILE_HEIGHT, 0);
    if (!p.counters)
        return {(int)blockIdx.x, 0, 0, top};
    if (threadIdx.x == 0)
        s->ticket = atomicAdd(p.counters, 1);
    __syncthreads();
    int ticket = (int)s->ticket, column = 0;
    for (; ticket >= (int)p.x.batch * tiles_in_column(p, column); column++)
        ticket -= (int)p.x.batch * tiles_in_column(p, column);
    return {ticket / tiles_in_column(p, column), ticket % tiles_in_column(p, column) + (p.inverts ? 0 : column), column,
            top};
}

// The inverse has zeros before this slab.
TEAM_INLINE int first_slab(const tile_job &p, tile_place t) { return p.inverts ? t.row * SLABS : 0; }

TEAM_INLINE unsigned *counter_of(const tile_job &p, int member, int row) {
    return p.counters + 1 + member * p.tile_rows + row;
}

// After a barrier that follows the slab's stores.
TEAM_INLINE void announce_slab(const tile_job &p, tile_place t, int number) {
    if (threadIdx.x == 0 && p.counters)
        add_and_release(counter_of(p, t.member, t.row), number == first_slab(p, t) ? number + 1 : 1);
}

// Waits for a slab of L, and perhaps of X, and tells where the finished ones end. The first warp may be announcing.
TEAM_INLINE int await_slab(const tile_job &p, tile_place t, tile_memory *s, int number, bool needs_x) {
    int which = (int)(blockDim.x - 1 - threadIdx.x);
    if (which < 2) {
        unsigned finished = INT32_MAX;
        while ((which ? needs_x : !p.inverts) &&
               (finished = load_and_acquire(counter_of(p, t.member, which ? t.row : t.column))) <= (unsigned)number)
            let_others_run();
        s->finished[which] = finished;
    }
    __syncthreads();
    return (int)MIN(s->finished[0], s->finished[1]);
}

// A lane's first entry in each slab of a row of tiles, and how far the matrix goes on from there.
typedef struct {
    const scalar *first;
    int place, rows, columns;
} slab_reader;

TEAM_INLINE bool is_by_rows(const pumice_matrix &a) { return a.column_stride == 1; }

// Each warp takes 16 rows, two contiguous lines at a time.
TEAM_INLINE slab_reader reader_of(const pumice_matrix &a, tile_place t, int tile_row) {
    int lane = threadIdx.x % WARP_WIDTH, row = t.top + (is_by_rows(a) ? lane / 8 % 2 : lane % 16);
    int i = tile_row * TILE_ORDER + row, j = is_by_rows(a) ? lane % 8 + lane / 16 * 8 : lane / 16;
    return {(const scalar *)a.data + entry_index(&a, t.member, i, j), j * SLAB_PITCH + row, (int)a.rows - i,
            (int)a.columns - j};
}

// What lies outside the matrix is left as it is, and reaches no entry inside.
TEAM_INLINE void start_slab(const pumice_matrix &a, slab_reader r, int number, slab *to) {
    int columns = r.columns - number * SLAB, lines = MIN(r.rows, columns) <= 0 ? 0 : is_by_rows(a) ? r.rows : columns;
    const scalar *from = r.first + number * SLAB * a.column_stride;
    UNROLLED
    for (int k = 0; k < SLAB; k += 2, from += 2 * (is_by_rows(a) ? a.row_stride : a.column_stride))
        start_copy_if(k < lines, (scalar *)to + r.place + k * (is_by_rows(a) ? 1 : SLAB_PITCH), from);
}

// Calls use(number, stage) for each slab in turn. As many as are finished pass through the stages without a pause.
template <bool NEEDS_X, typename Use>
TEAM_INLINE void for_each_slab(const tile_job &p, tile_place t, tile_memory *s, int first, int end, Use use) {
    slab_reader of_l = reader_of(p.l, t, t.column), of_x = reader_of(p.x, t, t.row);
    for (int finished; first < end; first = finished) {
        finished = await_slab(p, t, s, first, NEEDS_X);
        finished = MIN(finished, end);
        NOT_UNROLLED
        for (int next = first; next < finished + STAGES - 1; next++) {
            int number = next - (STAGES - 1);
            if (number >= first) {
                await_copy_groups<STAGES - 2>();
                __syncthreads();
            }
            if (next < finished)
                start_slab(p.l, of_l, next, &s->of_l[next % STAGES]);
            if (next < finished && NEEDS_X)
                start_slab(p.x, of_x, next, &s->of_x[next % STAGES]);
            close_copy_group();
            if (number >= first)
                use(number, number % STAGES);
        }
    }
}
