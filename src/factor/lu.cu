// The two launches of a leaf of LU: its elimination, and the exchange of rows in all the other columns.
#include "core/arena.h"
#include "factor/bands.h"
#include "factor/leaf.h"

// ---- The exchange: a block takes a strip of columns, and within the panel goes on to U12 = L11⁻¹ A12 ----

constexpr int ROWS_PER_WARP = TILE * WARP_WIDTH / SQUARE_THREADS, LEAF_BANDS = TILE / BAND;

typedef struct {
    shared_triangle<LEAF_BANDS> l;
    scalar strip[TILE][WARP_WIDTH + 2];
} exchange_block;

typedef struct {
    lu_leaf leaf;
    unsigned strips; // of a member; the last is its row order
} exchange_arguments;

// Moves the displaced rows of one column down, and returns the pivot rows' entries.
template <typename Entry>
TEAM_INLINE void lift_pivots(Entry *column, int64_t stride, int width, const row_moves *moves,
                             Entry lifted[ROWS_PER_WARP]) {
    Entry displaced[ROWS_PER_WARP] = {};
    int first = threadIdx.x / WARP_WIDTH * ROWS_PER_WARP, targets[ROWS_PER_WARP];
    UNROLLED
    for (int r = 0; r < ROWS_PER_WARP; r++) {
        targets[r] = first + r < width ? moves->target[first + r] : -1;
        if (first + r < width) {
            displaced[r] = column[(first + r) * stride];
            lifted[r] = column[moves->source[first + r] * stride];
        }
    }
    __syncthreads();
    UNROLLED
    for (int r = 0; r < ROWS_PER_WARP; r++)
        if (targets[r] >= 0)
            column[targets[r] * stride] = displaced[r];
}

template <typename Entry>
TEAM_INLINE void store_pivots(Entry *column, int64_t stride, int width, const Entry lifted[ROWS_PER_WARP]) {
    int first = threadIdx.x / WARP_WIDTH * ROWS_PER_WARP;
    UNROLLED
    for (int r = 0; r < ROWS_PER_WARP; r++)
        if (first + r < width)
            column[(first + r) * stride] = lifted[r];
}

static __global__ void __launch_bounds__(SQUARE_THREADS, 4)
    exchange_rows(const __grid_constant__ exchange_arguments p) {
    const lu_leaf &leaf = p.leaf;
    int64_t member = blockIdx.x / p.strips, stride = leaf.a.row_stride;
    int lane = threadIdx.x % WARP_WIDTH, first = threadIdx.x / WARP_WIDTH * ROWS_PER_WARP;
    if (blockIdx.x % p.strips == p.strips - 1) {
        int32_t *order = (int32_t *)leaf.order.data + entry_index(&leaf.order, member, leaf.first, 0);
        int32_t lifted[ROWS_PER_WARP] = {};
        lift_pivots(order, leaf.order.row_stride, lane == 0 ? leaf.width : 0, leaf.moves + member, lifted);
        store_pivots(order, leaf.order.row_stride, lane == 0 ? leaf.width : 0, lifted);
        return;
    }
    // Strips start after the leaf and wrap round, so that those with more to do come first.
    int left = leaf.first + leaf.width + (int)(blockIdx.x % p.strips) * WARP_WIDTH, j = left + lane,
        n = (int)leaf.a.rows;
    int height = j < n + leaf.first ? leaf.width : 0;
    scalar *top = (scalar *)leaf.a.data + entry_index(&leaf.a, member, leaf.first, 0),
           *column = top + (j < n ? j : j - n);
    exchange_block *s = (exchange_block *)dynamic_shared_memory();
    scalar lifted[ROWS_PER_WARP] = {};
    if (left < leaf.panel_end)
        load_triangle({top + leaf.first, stride, 1, leaf.width, false, true, false}, &s->l);
    lift_pivots(column, stride, height, leaf.moves + member, lifted);
    if (j >= leaf.panel_end)
        store_pivots(column, stride, height, lifted);
    if (left >= leaf.panel_end)
        return;
    UNROLLED
    for (int r = 0; r < ROWS_PER_WARP; r++)
        s->strip[first + r][lane] = lifted[r];
    __syncthreads();
    int mine = threadIdx.x / WARP_WIDTH * WARP_GROUPS + group_of_lane();
    row_pair x[1][LEAF_BANDS];
    UNROLLED
    for (int k = 0; k < 2 * LEAF_BANDS; k++)
        x[0][k / 2].of[k % 2] = s->strip[k / 2 * BAND + 2 * pair_of_lane() + k % 2][mine];
    solve_bands<false, LEAF_BANDS, 1>(&s->l, leaf.width, x);
    UNROLLED
    for (int k = 0; k < 2 * LEAF_BANDS; k++) {
        int i = k / 2 * BAND + 2 * pair_of_lane() + k % 2;
        if (i < leaf.width && left + mine < leaf.panel_end)
            top[i * stride + left + mine] = x[0][k / 2].of[k % 2];
    }
}

// ---- Choosing a leaf ----

typedef struct {
    void (*kernel)(leaf_arguments);
    int width, rows;
} leaf_shape;

// From the least work for a thread to the most rows: the last is narrow, for a GPU that the others do not fit.
constexpr int MOST_ROWS = 512 / (TILE * sizeof(scalar));
static const leaf_shape shapes[] = {{leaf_kernel<TILE, 1>, TILE, 1},
                                    {leaf_kernel<TILE, 2>, TILE, 2},
                                    {leaf_kernel<TILE, MOST_ROWS>, TILE, MOST_ROWS},
                                    {leaf_kernel<TILE / 4, 2 * MOST_ROWS>, TILE / 4, 2 * MOST_ROWS}};
#define WIDE_SHAPES 3

static size_t leaf_bytes(leaf_shape shape, int threads) {
    return sizeof(ballot_boxes) + sizeof(scalar) * threads * shape.rows * (shape.width + 1);
}

// The first shape that needs at most `most_blocks`; for a batch, the widest with the fewest blocks.
static const leaf_shape *find_shape(const pumice_context *ctx, int height, int threads, int most_blocks, int count,
                                    bool spares_blocks) {
    const leaf_shape *found = NULL;
    for (const leaf_shape *shape = shapes; shape < shapes + count; shape++)
        if (divide_up(height, threads * shape->rows) <= most_blocks &&
            leaf_bytes(*shape, threads) <= (size_t)(ctx->gpu->shared_bytes - STATIC_SHARED_BYTES) &&
            (!found || (spares_blocks && shape->width == TILE)))
            found = shape;
    return found;
}

static pumice_status launch_leaf(pumice_context *ctx, lu_leaf *leaf, leaf_shape shape, int threads, bool by_mail) {
    int height = (int)leaf->a.rows - leaf->first, blocks = (int)divide_up(height, threads * shape.rows);
    threads = (int)round_up(divide_up(height, blocks * shape.rows), WARP_WIDTH);
    leaf->width = MIN(shape.width, leaf->panel_end - leaf->first);
    leaf_arguments p = {*leaf, blocks, by_mail};
    int64_t batch = leaf->a.batch, together = ctx->gpu->processors / blocks;
    if (!by_mail)
        return blocks == 1
                   ? launch(ctx, shape.kernel, batch, threads, leaf_bytes(shape, threads), p)
                   : launch_clusters(ctx, shape.kernel, batch * blocks, blocks, threads, leaf_bytes(shape, threads), p);
    for (; p.member < batch; p.member += together, p.leaf.stamp += TILE)
        TRY(launch_resident(ctx, shape.kernel, MIN(together, batch - p.member) * blocks, threads,
                            leaf_bytes(shape, threads), p));
    leaf->stamp = p.leaf.stamp;
    return PUMICE_OK;
}

// One block is the fastest, then a cluster, then a grid. A device may refuse the larger clusters.
static pumice_status eliminate_leaf(pumice_context *ctx, lu_leaf *leaf) {
    int height = (int)leaf->a.rows - leaf->first;
    int threads = (int)MIN(round_up(MAX(tuned(ctx, LU_LEAF_THREADS, SCALAR_TYPE), 1), WARP_WIDTH), MOST_LEAF_THREADS);
    int cluster =
        ctx->gpu->has_clusters ? (int)MIN(tuned(ctx, LU_CLUSTER_BLOCKS, SCALAR_TYPE), MOST_CLUSTER_BLOCKS) : 1;
    const leaf_shape *shape = find_shape(ctx, height, threads, 1, WIDE_SHAPES, false);
    if (shape)
        return launch_leaf(ctx, leaf, *shape, threads, false);
    bool is_crowded = leaf->a.batch * divide_up(height, threads) > ctx->gpu->processors / 2;
    shape = find_shape(ctx, height, threads, cluster, WIDE_SHAPES, is_crowded && leaf->a.batch > 1);
    if (shape && launch_leaf(ctx, leaf, *shape, threads, false) == PUMICE_OK)
        return PUMICE_OK;
    shape = find_shape(ctx, height, threads, MIN(resident_blocks(ctx), ctx->gpu->processors), LENGTH(shapes), true);
    if (!shape)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "a column of %d rows is too long for this GPU's registers", height);
    return launch_leaf(ctx, leaf, *shape, threads, true);
}

pumice_status TYPED(factor_leaf)(pumice_context *ctx, lu_leaf *leaf) {
    TRY(eliminate_leaf(ctx, leaf));
    exchange_arguments p = {*leaf, (unsigned)divide_up(leaf->a.rows - leaf->width, WARP_WIDTH) + 1};
    return launch(ctx, exchange_rows, leaf->a.batch * p.strips, SQUARE_THREADS, sizeof(exchange_block), p);
}
