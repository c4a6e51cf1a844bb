// Cuppen's divide and conquer, level by level for the whole batch and with no word to the host.
//
// Leaves are solved by the QL iteration. A merge's eigenvectors U, with its sorting and deflation folded in, are
// written out whole, so that the level's Q = diag(Q1, Q2) U is one batched product of fixed size. Everything but the
// stored vectors is in double precision, so this file is built once.
#define REAL_BITS 64
#define IS_COMPLEX 0

#include "eigh/divide.h"

#include "backend/cuda/launch.h"
#include "backend/gemm.h"
#include "eigh/leaves.h"
#include "eigh/on_card.h"

#define MAX_LEAF 64
#define ITEM_THREADS 128
// Teams are widened until a level has this many threads for each multiprocessor.
#define ITEM_THREADS_PER_PROCESSOR 1024
#define ROWS_PER_THREAD 8
// From this depth the last level saves memory by taking its vectors in two parts.
#define HALVING_LEVELS 6

// Q and U are stored by rows, one gapless block after another. The levels take turns with two Qs.
typedef struct {
    merge_arrays arrays;
    void *q[SIDES]; // which the last level reads
} division_work;

typedef struct {
    void *u, *q[SIDES];
} level_scratch;

template <typename T> static T *take(arena *memory, size_t count) {
    return (T *)arena_take(memory, count, sizeof(T), 0);
}

// Of one entry for each padded row of the batch.
static size_t column_bytes(const division *d) {
    return d->columns > 0 ? (size_t)d->t.batch * d->padded * pumice_type_size(d->type) : 0;
}

size_t last_level_bytes(const division *d) { return round_up(column_bytes(d) * (d->padded / 2), ARENA_ALIGNMENT); }

static division_work take_division_work(arena *memory, const division *d) {
    size_t rows = (size_t)d->t.batch * d->padded;
    division_work w = {{take<double>(memory, rows), take<vector_ends>(memory, rows), take<int>(memory, rows),
                        take<pole>(memory, rows), take<vector_ends>(memory, rows), take<double>(memory, rows),
                        take<double>(memory, rows), take<deflated_pair>(memory, rows), take<merged_row>(memory, rows),
                        take<secular_root>(memory, rows), take<merged_column>(memory, rows),
                        take<int>(memory, rows / d->leaf)}};
    for (int side = sides_of(d) - 1; side >= RIGHT_SIDE; side--)
        w.q[side] = take<char>(memory, last_level_bytes(d));
    return w;
}

static level_scratch take_level_scratch(arena *memory, const division *d) {
    level_scratch s = {take<char>(memory, column_bytes(d) * (d->padded / 2))};
    for (int side = 0; side < sides_of(d); side++)
        s.q[side] = take<char>(memory, column_bytes(d) * (d->padded / 4));
    return s;
}

static size_t level_scratch_bytes(const division *d) {
    arena memory = {NULL, 0};
    take_level_scratch(&memory, d);
    return memory.used;
}

static division_work work_of(const division *d) {
    arena memory = {(char *)d->memory, 0};
    return take_division_work(&memory, d);
}

division plan_division(const pumice_context *ctx, tridiagonal_batch t, pumice_type type, int columns, int max_sweeps) {
    division d = {t, type, 0, 1, 0, (int)round_up(columns, 4), max_sweeps, NULL};
    int64_t largest_leaf = MAX(1, MIN(tuned(ctx, EIGH_GPU_LEAF, type), MAX_LEAF));
    while (divide_up(t.n, 1 << d.levels) > largest_leaf)
        d.levels++;
    d.leaf = (int)divide_up(t.n, 1 << d.levels);
    d.padded = d.leaf << d.levels;
    return d;
}

size_t division_bytes(const division *d) {
    arena memory = {NULL, 0};
    take_division_work(&memory, d);
    return memory.used;
}

// Of the last level's U.
static int columns_at_once(const division *d) {
    return d->levels >= HALVING_LEVELS && 2 * d->columns > d->padded ? (int)round_up(d->columns / 2, 4) : d->columns;
}

size_t division_scratch_bytes(const division *d) {
    return MAX(level_scratch_bytes(d), column_bytes(d) * columns_at_once(d));
}

typedef struct {
    merge_level level;
    wanted_vectors wanted; // by the last level
    int skipped;           // of those, as done already
    void *u;
    unsigned columns, strips; // strips of rows in a merge
    bool is_single;
} merged_vectors;

// A thread writes a strip of one column of U, and its neighbours the next columns. Bound by memory.
static __global__ void write_merged_vectors(const __grid_constant__ merged_vectors p) {
    uint64_t thread = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x;
    unsigned strip = (unsigned)(thread / p.columns), j = (unsigned)(thread - (uint64_t)strip * p.columns);
    unsigned merge = strip / p.strips;
    int size = p.level.size, first_row = (int)(strip % p.strips) * ROWS_PER_THREAD;
    if (merge >= p.level.items / size)
        return;
    merge_arrays m = arrays_of_merge(&p.level, merge);
    bool descends = p.level.t.is_bidiagonal && size == p.level.padded;
    int number = p.skipped + (int)j;
    int place = descends ? p.level.t.n - 1 - number : number + (p.wanted.firsts ? p.wanted.firsts[merge] : 0);
    merged_column column = m.columns[MAX(0, MIN(place, size - 1))];
    double entries[ROWS_PER_THREAD], leading = p.wanted.is_left ? turn_to_left(&m, &column) : 0;
    UNROLLED
    for (int r = 0; r < ROWS_PER_THREAD; r++)
        entries[r] = merged_entry(m, MIN(first_row + r, size - 1), column);
    entries[0] += first_row == 0 ? leading : 0;
    UNROLLED
    for (int r = 0; r < ROWS_PER_THREAD; r++)
        if (first_row + r < size)
            store_entry(p.u, ((size_t)merge * size + first_row + r) * p.columns + j, place < 0 ? 0 : entries[r],
                        p.is_single);
}

static merge_level level_of(const pumice_context *ctx, const division *d, int number) {
    merge_level level = {work_of(d).arrays,  d->t,       d->padded,
                         d->leaf << number,  WARP_WIDTH, (unsigned)(d->t.batch * d->padded),
                         epsilon_of(d->type)};
    int64_t wanted = (int64_t)ITEM_THREADS_PER_PROCESSOR * ctx->gpu->processors;
    for (int width = 1; level.seats > 1 && d->t.call_batch * d->padded * width < wanted && 8 * width <= level.size;
         width *= 2)
        level.seats /= 2;
    return level;
}

static pumice_status merge_values(pumice_context *ctx, const merge_level &level) {
    int64_t blocks = divide_up(level.items, ITEM_THREADS / WARP_WIDTH * level.seats);
    TRY(launch(ctx, deflate, level.items / level.size, MIN(round_up(level.size, WARP_WIDTH), MAX_DEFLATION_THREADS), 0,
               level));
    TRY(launch(ctx, find_roots, blocks, ITEM_THREADS, 0, level));
    TRY(launch(ctx, refit_weights, blocks, ITEM_THREADS, 0, level));
    return launch(ctx, order_pairs, blocks, ITEM_THREADS, 0, level);
}

// `count` blocks of Q or U.
static pumice_matrix blocks_of(const pumice_context *ctx, const division *d, void *data, int64_t rows, int64_t columns,
                               int64_t count) {
    pumice_matrix a = pumice_row_major(data, d->type, rows, columns, count);
    a.location = ctx->device;
    return a;
}

// The upper or the lower half of each member.
static pumice_matrix half_of(pumice_matrix a, int number) {
    return block_of(a, number * a.rows / 2, 0, a.rows / 2, a.columns);
}

// Member by member, merged = diag(halves) U.
static pumice_status merge_vectors(pumice_context *ctx, const division *d, const merge_level &level,
                                   wanted_vectors wanted, int skipped, void *halves, void *room, pumice_matrix merged) {
    merged_vectors vectors = {level,
                              wanted,
                              skipped,
                              room,
                              (unsigned)merged.columns,
                              (unsigned)divide_up(level.size, ROWS_PER_THREAD),
                              d->type == PUMICE_FLOAT32};
    TRY(launch(ctx, write_merged_vectors, divide_up(merged.batch * vectors.strips * merged.columns, ITEM_THREADS),
               ITEM_THREADS, 0, vectors));
    int half = level.size / 2;
    if (merged.batch == 1 || merged.batch_stride == level.size * merged.row_stride) {
        merged.rows = half;
        merged.batch *= 2;
        merged.batch_stride = half * merged.row_stride;
        return multiply_blocks(ctx, 1, blocks_of(ctx, d, halves, half, half, merged.batch), PLAIN,
                               blocks_of(ctx, d, room, half, merged.columns, merged.batch), PLAIN, 0, merged);
    }
    pumice_matrix q = blocks_of(ctx, d, halves, level.size, half, merged.batch);
    pumice_matrix u = blocks_of(ctx, d, room, level.size, merged.columns, merged.batch);
    TRY(multiply_blocks(ctx, 1, half_of(q, 0), PLAIN, half_of(u, 0), PLAIN, 0, half_of(merged, 0)));
    return multiply_blocks(ctx, 1, half_of(q, 1), PLAIN, half_of(u, 1), PLAIN, 0, half_of(merged, 1));
}

static pumice_status conquer_levels(pumice_context *ctx, const division *d, division_work w, level_scratch scratch) {
    void **q[2] = {w.q, scratch.q}, **leaves = q[(d->levels - 1) % 2];
    arena shared = {NULL, 0};
    take_leaf_work(&shared, team{0, WARP_WIDTH / LEAF_SEATS, 0, LEAF_SEATS}, d, sides_of(d));
    TRY(launch(ctx, d->t.is_bidiagonal ? solve_leaves<SIDES> : solve_leaves<1>,
               divide_up(d->t.batch << d->levels, LEAF_SEATS), WARP_WIDTH, shared.used,
               leaf_launch{*d, w.arrays, {leaves[RIGHT_SIDE], leaves[LEFT_SIDE]}}));
    for (int number = 1; number <= d->levels; number++) {
        merge_level level = level_of(ctx, d, number);
        int from = (d->levels - number) % 2;
        TRY(merge_values(ctx, level));
        for (int side = 0; d->columns > 0 && number < d->levels && side < sides_of(d); side++)
            TRY(merge_vectors(ctx, d, level, {NULL, side == LEFT_SIDE}, 0, q[from][side], scratch.u,
                              blocks_of(ctx, d, q[1 - from][side], level.size, level.size, level.items / level.size)));
    }
    return PUMICE_OK;
}

pumice_status conquer_values(pumice_context *ctx, const division *d, const double **values) {
    *values = work_of(d).arrays.values;
    return with_workspace(ctx, level_scratch_bytes(d), [&](void *base) {
        arena memory = {(char *)base, 0};
        return conquer_levels(ctx, d, work_of(d), take_level_scratch(&memory, d));
    });
}

pumice_status conquer_vectors(pumice_context *ctx, const division *d, wanted_vectors wanted, pumice_matrix x) {
    int step = columns_at_once(d);
    void *halves = work_of(d).q[wanted.is_left ? LEFT_SIDE : RIGHT_SIDE];
    return with_workspace(ctx, column_bytes(d) * step, [&](void *room) {
        for (int done = 0; done < d->columns; done += step)
            TRY(merge_vectors(ctx, d, level_of(ctx, d, d->levels), wanted, done, halves, room,
                              transpose(block_of(x, done, 0, MIN(step, d->columns - done), x.columns))));
        return PUMICE_OK;
    });
}
