// Cholesky's factor, or the inverse of a triangle, in one launch.
//
// Both solve X L^H = C from left to right: for the factor X is L and C is A, and for the inverse X is L⁻ᴴ, which is
// stored conjugated, and C is I. A block keeps one tile of X in its registers. It subtracts the products of the tiles
// to its left on the FP64 tensor cores, and then substitutes with L's diagonal tile, or if it is that tile, factors it.
//
// Up to a few thousand rows it is bound by the latency of one pivot after another, and above that by the products.
#include "backend/scratch.h"
#include "factor/kernels.h"
#include "factor/tile_entries.h"

constexpr int TILE_THREADS = TILE_ORDER / TILE_HEIGHT * WARP_WIDTH;
// As many share a multiprocessor as their entries leave registers for.
#define RESIDENT_TILES (IS_COMPLEX ? 2 : 3)

TEAM_INLINE int strips_in_tile(const tile_job &p, tile_place t) {
    return MIN(STRIPS, ((int)p.x.columns - t.column * TILE_ORDER + STRIP - 1) / STRIP);
}

// On the diagonal of an inverse, a warp's rows are zero before this strip.
TEAM_INLINE int first_strip(const tile_job &p, tile_place t) {
    return p.inverts && t.row == t.column ? t.top / STRIP : 0;
}

TEAM_INLINE bool has_rows(const tile_job &p, tile_place t) { return t.row * TILE_ORDER + t.top < p.x.rows; }

TEAM_INLINE void substitute_tile(const tile_job &p, tile_place t, tile_memory *s, warp_rows &c) {
    int strips = strips_in_tile(p, t), first = t.column * SLABS;
    lane_entries mine = entries_of(p, p.x, t);
    for_each_slab<false>(p, t, s, first, first + (strips + 1) / 2, [&](int number, int stage) {
        int begin = 2 * (number - first);
        NOT_UNROLLED
        for (int k = MAX(begin, first_strip(p, t)); has_rows(p, t) && k < MIN(begin + 2, strips); k++) {
            int top = k * STRIP, left = top % SLAB;
            strip x = solve_strip(strip_of(c.strips[0]), &s->of_l[stage], top, left, p.is_unit);
            move_strip<true>(p, mine, k, x);
            advance(c, x, strips - 1 - k, &s->of_l[stage], top + STRIP, left);
        }
        __syncthreads();
        announce_slab(p, t, number);
    });
}

// The first warp has finished its rows by the time that there is a slab to announce.
TEAM_INLINE void factor_tile(const tile_job &p, tile_place t, tile_memory *s, warp_rows &c) {
    int strips = strips_in_tile(p, t), own = t.top / STRIP, lane = threadIdx.x % WARP_WIDTH;
    lane_entries mine = entries_of(p, p.x, t);
    NOT_UNROLLED
    for (int k = 0; k < strips; k++) {
        strip x = strip_of(c.strips[0]);
        if (k == own || k == own + 1)
            s->square[lane] = k == own ? two_scalars{{x.of[0][0], x.of[0][1]}} : two_scalars{{x.of[1][0], x.of[1][1]}};
        __syncthreads();
        if (k > 0 && k % 2 == 0)
            announce_slab(p, t, t.column * SLABS + k / 2 - 1);
        if (k <= own + 1) {
            real roots[2];
            x = eliminate_strip(x, s->square[lane], roots);
            UNROLLED
            for (int entry = 0; entry < 4; entry++) {
                int h = entry / 2, e = entry % 2, row = t.top + 8 * h + row_of_lane();
                s->of_l[0].columns[column_of_lane() + e][row] = x.of[h][e];
                x.of[h][e] = choose_scalar(row == k * STRIP + column_of_lane() + e, from_real(roots[e]), x.of[h][e]);
            }
            move_strip<true>(p, mine, k, x);
        }
        __syncthreads();
        advance(c, x, MIN(own + 2, strips) - 1 - k, &s->of_l[0], (k + 1) * STRIP, 0);
    }
    announce_slab(p, t, t.column * SLABS + (strips - 1) / 2);
}

static __global__ void __launch_bounds__(TILE_THREADS, RESIDENT_TILES) solve_tiles(const __grid_constant__ tile_job p) {
    tile_memory *s = (tile_memory *)dynamic_shared_memory();
    tile_place t = take_tile(p, s);
    if (p.clears)
        clear_image(p, t);
    warp_rows c;
    load_rows(p, t, c);
    for_each_slab<true>(p, t, s, first_slab(p, t), t.column * SLABS, [&](int, int stage) {
        if (has_rows(p, t))
            subtract_slabs(c, &s->of_x[stage], t.top, &s->of_l[stage], p.inverts);
    });
    if (!p.inverts && t.row == t.column)
        factor_tile(p, t, s, c);
    else
        substitute_tile(p, t, s, c);
}

static pumice_status launch_tiles(pumice_context *ctx, tile_job p) {
    p.tile_rows = (int)divide_up(p.x.rows, TILE_ORDER);
    if (p.tile_rows == 1)
        return launch(ctx, solve_tiles, p.x.batch, (int)divide_up(p.x.rows, TILE_HEIGHT) * WARP_WIDTH,
                      offsetof(tile_memory, of_x), p);
    int64_t tiles = 0;
    for (int column = 0; column < divide_up(p.x.columns, TILE_ORDER); column++)
        tiles += tiles_in_column(p, column);
    size_t bytes = (1 + p.x.batch * p.tile_rows) * sizeof *p.counters;
    SCRATCH(memory, ctx);
    TRY(take_bytes(&memory, p.x.location, bytes, &p.counters));
    TRY(cuda_backend.clear(ctx, p.counters, bytes));
    return launch(ctx, solve_tiles, p.x.batch * tiles, TILE_THREADS, sizeof(tile_memory), p);
}

pumice_status TYPED(factor_in_tiles)(pumice_context *ctx, pumice_matrix a, pumice_matrix exponents, pumice_matrix l) {
    return launch_tiles(ctx, {l, l, a, exponents, a.data != l.data});
}

pumice_status TYPED(invert_in_tiles)(pumice_context *ctx, pumice_matrix l, bool is_unit, pumice_matrix inverse) {
    return launch_tiles(ctx, {transpose(inverse), l, {}, {}, true, true, is_unit});
}
