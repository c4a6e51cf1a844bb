// Substitution on the GPU: many right-hand sides through one diagonal block, and a few through a whole triangle. Both
// are bound by the latency of one pair of rows after another.
#include <stdlib.h>

#include "factor/bands.h"

constexpr int ORDER = SUBSTITUTION_ORDER(SCALAR_TYPE), BANDS = ORDER / BAND;

typedef struct {
    pumice_matrix l, b; // l is lower triangular
    bool conjugates, is_unit, is_by_columns;
    int warps;         // that have right-hand sides, in a block of the first kernel
    unsigned strips;   // of a member; in the second kernel, the right-hand sides of the whole batch
    uint64_t *mailbox; // a count of the blocks that have started, then the words of the solution as they are found
} substitution;

TEAM_INLINE given_triangle block_on_diagonal(const substitution &p, int64_t member, int first) {
    return {(const scalar *)p.l.data + entry_index(&p.l, member, first, first),
            p.l.row_stride,
            p.l.column_stride,
            MIN((int)p.l.rows - first, ORDER),
            p.conjugates,
            p.is_unit,
            p.is_by_columns};
}

// ---- A block takes a strip of right-hand sides, which stay in registers ----

#define GROUP_COLUMNS 2
#define WARP_COLUMNS (GROUP_COLUMNS * WARP_GROUPS)

template <bool STORES>
TEAM_INLINE void move_strip(const pumice_matrix &b, int64_t member, int64_t left, row_pair x[GROUP_COLUMNS][BANDS]) {
    int top = 2 * pair_of_lane();
    UNROLLED
    for (int c = 0; c < GROUP_COLUMNS; c++) {
        int64_t j = left + c * WARP_GROUPS + group_of_lane();
        int rows = j < b.columns ? (int)b.rows - top : 0;
        scalar *mine = (scalar *)b.data + entry_index(&b, member, top, j);
        UNROLLED
        for (int k = 0; k < 2 * BANDS; k++) {
            int i = k / 2 * BAND + k % 2;
            if (!STORES)
                x[c][k / 2].of[k % 2] = i < rows ? mine[i * b.row_stride] : constant(0);
            else if (i < rows)
                mine[i * b.row_stride] = x[c][k / 2].of[k % 2];
        }
    }
}

static __global__ void __launch_bounds__(SQUARE_THREADS, 2) substitute_strip(const __grid_constant__ substitution p) {
    shared_triangle<BANDS> *l = (shared_triangle<BANDS> *)dynamic_shared_memory();
    int warp = threadIdx.x / WARP_WIDTH;
    int64_t member = blockIdx.x / p.strips, left = ((int64_t)(blockIdx.x % p.strips) * p.warps + warp) * WARP_COLUMNS;
    bool has_columns = warp < p.warps && left < p.b.columns;
    row_pair x[GROUP_COLUMNS][BANDS];
    load_triangle(block_on_diagonal(p, member, 0), l);
    move_strip<false>(p.b, member, has_columns ? left : p.b.columns, x);
    __syncthreads();
    if (!has_columns)
        return;
    solve_bands<true, BANDS, GROUP_COLUMNS>(l, (int)p.b.rows, x);
    move_strip<true>(p.b, member, left, x);
}

// ---- A block takes ORDER rows for one right-hand side, and waits for the blocks above it ----

constexpr int WORDS = sizeof(scalar) / sizeof(uint32_t);

typedef struct {
    shared_triangle<BANDS> l;
    scalar solved[2][ORDER], partial[BAND][ORDER + 1];
    row_pair rest[ORDER / 2];
    unsigned ticket;
} vector_block;

// A word of the solution has 1 in its upper half once it is there.
TEAM_INLINE void fetch_solved(const uint64_t *words, scalar *solved) {
    for (int w = threadIdx.x; w < ORDER * WORDS; w += SQUARE_THREADS) {
        uint64_t stamped;
        while ((stamped = load_relaxed(words + w)) == 0)
            let_others_run();
        uint32_t contents = (uint32_t)stamped;
        memcpy((uint32_t *)solved + w, &contents, sizeof contents);
    }
}

// Each tile of the rows is in registers before its part of the solution arrives.
TEAM_INLINE void sum_products(const substitution &p, int64_t member, int top, const uint64_t *words, vector_block *s) {
    int row, column, rows = (int)p.l.rows - top;
    place_in_square(p.is_by_columns, &row, &column);
    const scalar *mine = (const scalar *)p.l.data + entry_index(&p.l, member, top + row, column);
    scalar sums[BANDS] = {};
    NOT_UNROLLED
    for (int tile = 0; tile < top / ORDER; tile++, mine += ORDER * p.l.column_stride) {
        scalar held[BANDS][BANDS];
        UNROLLED
        for (int k = 0; k < BANDS * BANDS; k++) {
            int r = k / BANDS, c = k % BANDS;
            held[r][c] =
                r * BAND + row < rows ? mine[BAND * (r * p.l.row_stride + c * p.l.column_stride)] : constant(0);
        }
        fetch_solved(words + tile * ORDER * WORDS, s->solved[tile % 2]);
        __syncthreads();
        UNROLLED
        for (int c = 0; c < BANDS; c++) {
            scalar x = conjugate_if(p.conjugates, s->solved[tile % 2][c * BAND + column]);
            UNROLLED
            for (int r = 0; r < BANDS; r++)
                sums[r] = add_product(sums[r], held[r][c], x);
        }
    }
    UNROLLED
    for (int r = 0; r < BANDS; r++)
        s->partial[column][r * BAND + row] = conjugate_if(p.conjugates, sums[r]);
}

// The triangle becomes its inverse, diagonal included, in its own place.
TEAM_INLINE void invert_triangle(shared_triangle<BANDS> *l, int rows) {
    constexpr int GROUPS = SQUARE_THREADS / BAND_LANES, COLUMNS = ORDER / GROUPS;
    int pair = pair_of_lane(), first = (threadIdx.x / WARP_WIDTH * WARP_GROUPS + group_of_lane()) * COLUMNS;
    row_pair x[COLUMNS][BANDS];
    UNROLLED
    for (int k = 0; k < COLUMNS * BANDS; k++) {
        int below = k % BANDS * BAND + 2 * pair - first - k / BANDS;
        x[k / BANDS][k % BANDS] = {{constant(below == 0), constant(below == -1)}};
    }
    __syncthreads();
    solve_bands<true, BANDS, COLUMNS>(l, rows, x);
    __syncthreads();
    UNROLLED
    for (int k = 0; k < COLUMNS * BANDS; k++)
        if (k % BANDS >= first / BAND)
            *pair_at(l, k % BANDS, pair, first / BAND, first % BAND + k / BANDS) = x[k / BANDS][k % BANDS];
}

// The two ways from `rest` to the block's part of the solution, which they leave there.
TEAM_INLINE void solve_by_one_warp(vector_block *s, int rows) {
    if (threadIdx.x >= WARP_WIDTH)
        return;
    row_pair x[1][BANDS];
    UNROLLED
    for (int b = 0; b < BANDS; b++)
        x[0][b] = s->rest[b * BAND_LANES + pair_of_lane()];
    solve_bands<true, BANDS, 1>(&s->l, rows, x);
    __syncwarp();
    UNROLLED
    for (int b = 0; b < BANDS; b++)
        if (group_of_lane() == 0)
            s->rest[b * BAND_LANES + pair_of_lane()] = x[0][b];
}

TEAM_INLINE scalar sum_of_partials(const vector_block *s) {
    scalar sums[2] = {};
    UNROLLED
    for (int column = 0; column < BAND; column++)
        sums[column % 2] = add(sums[column % 2], s->partial[column][threadIdx.x]);
    return add(sums[0], sums[1]);
}

TEAM_INLINE void multiply_by_inverse(vector_block *s) {
    int row = threadIdx.x % BAND, column = threadIdx.x / BAND;
    scalar sums[BANDS] = {};
    UNROLLED
    for (int c = 0; c < BANDS; c++) {
        scalar x = s->rest[c * BAND_LANES + column / 2].of[column % 2];
        UNROLLED
        for (int r = c; r < BANDS; r++)
            sums[r] = add_product(sums[r], pair_at(&s->l, r, row / 2, c, column)->of[row % 2], x);
    }
    UNROLLED
    for (int r = 0; r < BANDS; r++)
        s->partial[column][r * BAND + row] = sums[r];
    __syncthreads();
    if (threadIdx.x < ORDER)
        s->rest[threadIdx.x / 2].of[threadIdx.x % 2] = sum_of_partials(s);
}

// Blocks take their rows in the order in which they start, so those that one waits for are running. A ROUGH one inverts
// its triangle while it waits.
template <bool ROUGH>
static __global__ void __launch_bounds__(SQUARE_THREADS, sizeof(scalar) == 4 ? 2 : 1)
    substitute_vector(const __grid_constant__ substitution p) {
    vector_block *s = (vector_block *)dynamic_shared_memory();
    int thread = threadIdx.x;
    if (thread == 0)
        s->ticket = atomicAdd((unsigned *)p.mailbox, 1);
    __syncthreads();
    int64_t system = s->ticket % p.strips, member = system / p.b.columns;
    int top = (int)(s->ticket / p.strips) * ORDER, rows = MIN((int)p.l.rows - top, ORDER);
    uint64_t *words = p.mailbox + 1 + system * p.l.rows * WORDS;
    scalar *mine = (scalar *)p.b.data + entry_index(&p.b, member, top + thread, system % p.b.columns);
    scalar rest = thread < rows ? *mine : constant(0);
    load_triangle(block_on_diagonal(p, member, top), &s->l);
    if (ROUGH)
        invert_triangle(&s->l, rows);
    sum_products(p, member, top, words, s);
    __syncthreads();
    if (thread < ORDER)
        s->rest[thread / 2].of[thread % 2] = subtract(rest, sum_of_partials(s));
    __syncthreads();
    if (ROUGH)
        multiply_by_inverse(s);
    else
        solve_by_one_warp(s, rows);
    __syncthreads();
    for (int w = thread; w < rows * WORDS; w += SQUARE_THREADS) {
        uint32_t contents;
        memcpy(&contents, (const uint32_t *)s->rest + w, sizeof contents);
        store_relaxed(words + (int64_t)top * WORDS + w, (uint64_t)1 << 32 | contents);
    }
    if (thread < rows)
        *mine = s->rest[thread / 2].of[thread % 2];
}

static pumice_status launch_vectors(pumice_context *ctx, substitution p, bool is_rough) {
    void (*const kernels[])(substitution) = {substitute_vector<false>, substitute_vector<REAL_BITS == 32>};
    p.strips = (unsigned)(p.b.batch * p.b.columns);
    size_t bytes = (1 + (size_t)p.strips * p.b.rows * WORDS) * sizeof *p.mailbox;
    TRY(acquire_workspace(ctx, p.b.location, bytes, (void **)&p.mailbox));
    pumice_status status = cuda_backend.clear(ctx, p.mailbox, bytes);
    if (status == PUMICE_OK)
        status = launch(ctx, kernels[is_rough], p.strips * divide_up(p.b.rows, ORDER), SQUARE_THREADS,
                        sizeof(vector_block), p);
    release_workspace(ctx, p.b.location, p.mailbox);
    return status;
}

static pumice_matrix upside_down(pumice_matrix a) {
    a = block_of(a, a.rows - 1, 0, a.rows, a.columns);
    a.row_stride = -a.row_stride;
    return a;
}

// An upper triangle is a lower one with its rows and columns reversed. Strips are as narrow as fills the GPU.
pumice_status TYPED(substitute_in_one_launch)(pumice_context *ctx, triangle t, pumice_matrix b, bool is_rough) {
    substitution p = {t.form == PLAIN ? t.a : transpose(t.a), b, t.form == ADJOINT, t.is_unit};
    if ((t.half == LOWER_HALF) != (t.form == PLAIN)) {
        p.l = transpose(upside_down(transpose(upside_down(p.l))));
        p.b = upside_down(b);
    }
    p.is_by_columns = llabs(p.l.row_stride) < llabs(p.l.column_stride);
    if (b.rows > ORDER)
        return launch_vectors(ctx, p, is_rough);
    int64_t warps = b.batch * divide_up(b.columns, WARP_COLUMNS);
    p.warps = (int)MIN(divide_up(warps, ctx->gpu->processors), SQUARE_THREADS / WARP_WIDTH);
    p.strips = (unsigned)divide_up(b.columns, p.warps * WARP_COLUMNS);
    return launch(ctx, substitute_strip, b.batch * p.strips, SQUARE_THREADS, sizeof(shared_triangle<BANDS>), p);
}
