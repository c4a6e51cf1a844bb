// The two kernels that work on a diagonal block: Cholesky's factorisation, and substitution. Both are bound by the
// latency of one step after another, so their operands stay in registers and shared memory.
#include <stdlib.h>

#include "core/arena.h"
#include "factor/tiles.h"

#define BLOCK_THREADS 256

// ---- Cholesky: a square of threads deals the lower half among its registers, cyclically in both directions ----

#define SIDE 16
#define ROUNDS (CHOLESKY_ORDER / SIDE)

TEAM_INLINE real inverse_root(real x) {
    const real lift = power_of_two(FRACTION_BITS + 1);
    return x < 1 ? reciprocal_sqrt(x * lift * lift) * lift : reciprocal_sqrt(x);
}

// Takes the column that is number `step` of round K out of the trailing matrix. The thread has row p and column q of
// each square.
template <int K> TEAM_INLINE void cholesky_step(scalar a[ROUNDS][ROUNDS], scalar *column, int step, int p, int q) {
    UNROLLED
    for (int r = K; r < ROUNDS; r++)
        if (q == step)
            column[r * SIDE + p] = a[r][K];
    __syncthreads();
    real factor = inverse_root(real_part(column[K * SIDE + step]));
    scalar left[ROUNDS];
    UNROLLED
    for (int r = K; r < ROUNDS; r++)
        left[r] = scale(column[r * SIDE + p], factor);
    UNROLLED
    for (int c = K; c < ROUNDS; c++) {
        scalar above = conjugate(scale(column[c * SIDE + q], factor));
        UNROLLED
        for (int r = c; r < ROUNDS; r++)
            if (c > K || q >= step)
                a[r][c] = c == K && q == step ? left[r] : subtract_product(a[r][c], left[r], above);
    }
}

template <int K> TEAM_INLINE void cholesky_rounds(scalar a[ROUNDS][ROUNDS], scalar *columns, int n, int p, int q) {
    NOT_UNROLLED
    for (int step = 0; step < MIN(SIDE, n - K * SIDE); step++)
        cholesky_step<K>(a, columns + step % 2 * CHOLESKY_ORDER, step, p, q);
    if constexpr (K + 1 < ROUNDS)
        cholesky_rounds<K + 1>(a, columns, n, p, q);
}

static __global__ void __launch_bounds__(BLOCK_THREADS) cholesky_block(const __grid_constant__ pumice_matrix view) {
    int fast = threadIdx.x % SIDE, slow = threadIdx.x / SIDE, n = (int)view.rows;
    int p = view.row_stride == 1 ? fast : slow, q = view.row_stride == 1 ? slow : fast;
    scalar *mine = (scalar *)view.data + entry_index(&view, blockIdx.x, p, q), a[ROUNDS][ROUNDS];
    UNROLLED
    for (int r = 0; r < ROUNDS; r++) {
        UNROLLED
        for (int c = 0; c <= r; c++)
            a[r][c] =
                r * SIDE + p < n && (c < r || q <= p) ? mine[entry_index(&view, 0, r * SIDE, c * SIDE)] : constant(0);
    }
    cholesky_rounds<0>(a, (scalar *)dynamic_shared_memory(), n, p, q);
    UNROLLED
    for (int r = 0; r < ROUNDS; r++) {
        UNROLLED
        for (int c = 0; c <= r; c++)
            if (r * SIDE + p < n && (c < r || q <= p))
                mine[entry_index(&view, 0, r * SIDE, c * SIDE)] =
                    c == r && p == q ? from_real(real_part(a[r][c])) : a[r][c];
    }
}

pumice_status TYPED(factor_diagonal_block)(pumice_context *ctx, pumice_matrix a) {
    return launch(ctx, cholesky_block, a.batch, BLOCK_THREADS, 2 * CHOLESKY_ORDER * sizeof(scalar), a);
}

// ---- Substitution: a block takes a strip of right-hand sides, a lane to each, and goes down it a tile at a time ----

#define STRIP WARP_WIDTH
constexpr int PER_THREAD = TILE * TILE / BLOCK_THREADS;
constexpr int ROWS_PER_WARP = TILE * WARP_WIDTH / BLOCK_THREADS;

typedef struct {
    pumice_matrix l, b; // l is lower triangular
    bool conjugates, is_unit, l_by_columns, b_by_columns;
    unsigned strips;
} substitution;

typedef struct {
    scalar of[STRIP + 1];
} strip_row;

// Place e of a rows x columns block, counted along the contiguous lines.
TEAM_INLINE void place_in_block(int e, int rows, int columns, bool by_columns, int *i, int *j) {
    *i = by_columns ? e % rows : e / columns;
    *j = by_columns ? e / rows : e % columns;
}

// This thread's share of the tiles in row d, up to the diagonal. Past the edge, l is the identity.
TEAM_INLINE void fetch_tiles(const substitution &p, int64_t member, int d,
                             scalar held[SUBSTITUTION_TILES][PER_THREAD]) {
    UNROLLED
    for (int h = 0; h < PER_THREAD; h++) {
        int i, j;
        place_in_block(threadIdx.x + h * BLOCK_THREADS, TILE, TILE, p.l_by_columns, &i, &j);
        i += d * TILE;
        const scalar *first = (const scalar *)p.l.data + entry_index(&p.l, member, i, j);
        UNROLLED
        for (int c = 0; c < SUBSTITUTION_TILES; c++)
            held[c][h] = i < p.l.rows && c * TILE + j + p.is_unit <= i ? first[c * TILE * p.l.column_stride]
                                                                       : constant(c * TILE + j == i);
    }
}

TEAM_INLINE void share_tiles(const substitution &p, int d, const scalar held[SUBSTITUTION_TILES][PER_THREAD],
                             tile_column *l) {
    UNROLLED
    for (int h = 0; h < PER_THREAD; h++) {
        int i, j;
        place_in_block(threadIdx.x + h * BLOCK_THREADS, TILE, TILE, p.l_by_columns, &i, &j);
        UNROLLED
        for (int c = 0; c < SUBSTITUTION_TILES; c++)
            if (c <= d)
                *in_column(&l[c * TILE + j], i) = conjugate_if(p.conjugates, held[c][h]);
    }
}

template <bool STORES> TEAM_INLINE void move_strip(const substitution &p, int64_t member, int tiles, strip_row *x) {
    int64_t left = (int64_t)(blockIdx.x % p.strips) * STRIP;
    scalar held[SUBSTITUTION_TILES][ROWS_PER_WARP];
    UNROLLED
    for (int pass = STORES; pass < 2; pass++) { // all the loads come before their first use
        UNROLLED
        for (int h = 0; h < ROWS_PER_WARP; h++) {
            int i, j;
            place_in_block(threadIdx.x + h * BLOCK_THREADS, TILE, STRIP, p.b_by_columns, &i, &j);
            scalar *first = (scalar *)p.b.data + entry_index(&p.b, member, i, left + j);
            UNROLLED
            for (int d = 0; d < SUBSTITUTION_TILES; d++) {
                bool is_inside = d * TILE + i < p.b.rows && left + j < p.b.columns;
                if (pass == 0)
                    held[d][h] = is_inside ? first[d * TILE * p.b.row_stride] : constant(0);
                else if (!STORES && d < tiles)
                    x[d * TILE + i].of[j] = held[d][h];
                else if (STORES && is_inside)
                    first[d * TILE * p.b.row_stride] = x[d * TILE + i].of[j];
            }
        }
    }
}

// Takes the rows solved so far out of tile d; each warp has a few of its rows.
TEAM_INLINE void subtract_solved(const tile_column *l, int d, strip_row *x) {
    int lane = threadIdx.x % WARP_WIDTH, first = threadIdx.x / WARP_WIDTH * ROWS_PER_WARP;
    scalar sums[ROWS_PER_WARP];
    UNROLLED
    for (int r = 0; r < ROWS_PER_WARP; r++)
        sums[r] = x[d * TILE + first + r].of[lane];
    UNROLLED_BY_4
    for (int k = 0; k < d * TILE; k++) {
        scalar solved = x[k].of[lane];
        UNROLLED
        for (int r = 0; r < ROWS_PER_WARP; r += PER_PACKET) {
            packet entries = l[k].packets[(first + r) / PER_PACKET];
            UNROLLED
            for (int e = 0; e < PER_PACKET; e++)
                sums[r + e] = subtract_product(sums[r + e], entries.of[e], solved);
        }
    }
    UNROLLED
    for (int r = 0; r < ROWS_PER_WARP; r++)
        x[d * TILE + first + r].of[lane] = sums[r];
}

static __global__ void __launch_bounds__(BLOCK_THREADS, 2) substitute_strip(const __grid_constant__ substitution p) {
    int tiles = (int)divide_up(p.l.rows, TILE), thread = threadIdx.x;
    int64_t member = blockIdx.x / p.strips;
    tile_column *l = (tile_column *)dynamic_shared_memory();
    divisor *divisors = (divisor *)(l + tiles * TILE);
    strip_row *x = (strip_row *)(divisors + TILE);
    scalar held[SUBSTITUTION_TILES][PER_THREAD];
    fetch_tiles(p, member, 0, held);
    move_strip<false>(p, member, tiles, x);
    NOT_UNROLLED
    for (int d = 0; d < tiles; d++) {
        share_tiles(p, d, held, l);
        __syncthreads();
        fetch_tiles(p, member, d + 1, held);
        if (thread < TILE)
            divisors[thread] = divisor_of(*in_column(&l[d * TILE + thread], thread));
        subtract_solved(l, d, x);
        __syncthreads();
        if (thread < STRIP) {
            scalar column[TILE];
            UNROLLED
            for (int i = 0; i < TILE; i++)
                column[i] = x[d * TILE + i].of[thread];
            solve_tile<true>(column, l + d * TILE, divisors);
            UNROLLED
            for (int i = 0; i < TILE; i++)
                x[d * TILE + i].of[thread] = column[i];
        }
        __syncthreads();
    }
    move_strip<true>(p, member, tiles, x);
}

static pumice_matrix upside_down(pumice_matrix a) {
    a = block_of(a, a.rows - 1, 0, a.rows, a.columns);
    a.row_stride = -a.row_stride;
    return a;
}

// An upper triangle is a lower one with its rows and columns reversed.
pumice_status TYPED(substitute_in_block)(pumice_context *ctx, triangle t, pumice_matrix b) {
    substitution p = {t.form == PLAIN ? t.a : transpose(t.a), b, t.form == ADJOINT, t.is_unit};
    if ((t.half == LOWER_HALF) != (t.form == PLAIN)) {
        p.l = transpose(upside_down(transpose(upside_down(p.l))));
        p.b = upside_down(b);
    }
    p.l_by_columns = llabs(p.l.row_stride) < llabs(p.l.column_stride);
    p.b_by_columns = b.columns == 1 || llabs(b.row_stride) < llabs(b.column_stride);
    p.strips = (unsigned)divide_up(b.columns, STRIP);
    size_t bytes = round_up(b.rows, TILE) * (sizeof(tile_column) + sizeof(strip_row)) + TILE * sizeof(divisor);
    return launch(ctx, substitute_strip, b.batch * p.strips, BLOCK_THREADS, bytes, p);
}
