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
#include "eig/work.h"
#include "eigh/merge.h"
#include "eigh/ql.h"

#define LEAF_SEATS 4
#define MAX_LEAF 64
#define ITEM_THREADS 128
// Teams are widened until a level has this many threads for each multiprocessor.
#define ITEM_THREADS_PER_PROCESSOR 1024
#define ROWS_PER_THREAD 8

// Q and U are stored by rows, one gapless block after another.
typedef struct {
    merge_arrays arrays;
    void *u, *q[2]; // the last level reads q[0]
} division_work;

template <typename T> static T *take(arena *memory, size_t count) {
    return (T *)arena_take(memory, count, sizeof(T), 0);
}

static division_work take_division_work(arena *memory, const division *d) {
    size_t rows = (size_t)d->t.batch * d->padded, row_bytes = d->columns > 0 ? rows * pumice_type_size(d->type) : 0;
    division_work w = {{take<double>(memory, rows), take<vector_ends>(memory, rows), take<int>(memory, rows),
                        take<pole>(memory, rows), take<vector_ends>(memory, rows), take<double>(memory, rows),
                        take<deflated_pair>(memory, rows), take<merged_row>(memory, rows),
                        take<secular_root>(memory, rows), take<merged_column>(memory, rows),
                        take<int>(memory, rows / d->leaf)}};
    w.q[0] = take<char>(memory, row_bytes * (d->padded / 2));
    arena last_level = *memory; // its U takes the place of the other Q too
    take<char>(&last_level, row_bytes * d->columns);
    w.u = take<char>(memory, row_bytes * (d->padded / 2));
    w.q[1] = take<char>(memory, row_bytes * (d->padded / 4));
    memory->used = MAX(memory->used, last_level.used);
    return w;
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

TEAM_INLINE void store_entry(void *to, size_t index, double x, bool is_single) {
    if (is_single)
        ((float *)to)[index] = (float)x;
    else
        ((double *)to)[index] = x;
}

typedef struct {
    division d;
    merge_arrays arrays;
    void *q;
} leaf_arguments;

typedef struct {
    tridiagonal_row *rows;
    rotation *log;
    square z; // without vectors, only its first and last rows
    int z_rows;
} leaf_work;

INLINE leaf_work take_leaf_work(arena *memory, team t, const division *d) {
    int z_rows = d->columns > 0 ? d->leaf : 2, length = d->leaf | 1;
    return {(tridiagonal_row *)take_for_team(memory, t, d->leaf, sizeof(tridiagonal_row)),
            (rotation *)take_for_team(memory, t, d->leaf, sizeof(rotation)),
            {(double *)take_for_team(memory, t, (size_t)z_rows * length, sizeof(double)), length * t.seats, t.seats},
            z_rows};
}

// The leaf's rows, less the rank-one terms that tear it from its neighbours.
TEAM_INLINE void load_leaf(team t, const division *d, leaf_work w, int64_t member, int first) {
    double unit = power_of_two(WORKING_EXPONENT);
    for (int i = t.rank; i < d->leaf; i += t.size) {
        int row = first + i;
        double above = coupling_above(d->t.beside, d->t.n, member, row);
        double below = coupling_above(d->t.beside, d->t.n, member, row + 1);
        double diagonal = row < d->t.n ? d->t.diagonal[member * d->t.n + row] : PADDING_VALUE;
        diagonal -= (i == 0 ? fabs(above) : 0) + (i == d->leaf - 1 ? fabs(below) : 0);
        w.rows[slot(t, i)] = {unit * diagonal, i == d->leaf - 1 ? 0 : unit * below};
    }
    for (int i = t.rank; i < w.z_rows; i += t.size)
        for (int j = 0; j < d->leaf; j++)
            *at(w.z, i, j) = j == (i == w.z_rows - 1 ? d->leaf - 1 : i);
    team_sync(t);
}

static __global__ void __launch_bounds__(WARP_WIDTH) solve_leaves(const __grid_constant__ leaf_arguments p) {
    team t = team_of_block(LEAF_SEATS);
    arena memory = {dynamic_shared_memory(), 0};
    leaf_work w = take_leaf_work(&memory, t, &p.d);
    int64_t leaves = p.d.t.batch << p.d.levels, number = (int64_t)blockIdx.x * t.seats + t.seat;
    int64_t member = MIN(number, leaves - 1) >> p.d.levels;
    int size = p.d.leaf;
    load_leaf(t, &p.d, w, member, (int)(number % (1 << p.d.levels)) * size);
    bool converged = diagonalise(t, w.rows, w.log, size, w.z, w.z_rows, p.d.max_sweeps);
    if (number >= leaves)
        return;
    if (!converged)
        p.d.t.states[member].status = PUMICE_NO_CONVERGENCE;
    for (int j = t.rank; j < size; j += t.size) {
        int place = rank_of(t, w.rows, size, j);
        p.arrays.values[number * size + place] = w.rows[slot(t, j)].diagonal * power_of_two(-WORKING_EXPONENT);
        p.arrays.ends[number * size + place] = {*at(w.z, 0, j), *at(w.z, w.z_rows - 1, j)};
        for (int i = 0; p.d.columns > 0 && i < size; i++)
            store_entry(p.q, (number * size + i) * size + place, *at(w.z, i, j), p.d.type == PUMICE_FLOAT32);
    }
}

typedef struct {
    merge_level level;
    const int *firsts; // or NULL for all the columns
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
    merged_column column = m.columns[MIN((int)j + (p.firsts ? p.firsts[merge] : 0), size - 1)];
    double entries[ROWS_PER_THREAD];
    UNROLLED
    for (int r = 0; r < ROWS_PER_THREAD; r++)
        entries[r] = merged_entry(m, MIN(first_row + r, size - 1), column);
    UNROLLED
    for (int r = 0; r < ROWS_PER_THREAD; r++)
        if (first_row + r < size)
            store_entry(p.u, ((size_t)merge * size + first_row + r) * p.columns + j, entries[r], p.is_single);
}

static merge_level level_of(const pumice_context *ctx, const division *d, int number) {
    merge_level level = {work_of(d).arrays,
                         d->t.beside,
                         d->t.n,
                         d->padded,
                         d->leaf << number,
                         WARP_WIDTH,
                         (unsigned)(d->t.batch * d->padded),
                         d->type == PUMICE_FLOAT32 ? FLT_EPSILON : DBL_EPSILON};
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

static pumice_status merge_vectors(pumice_context *ctx, const division *d, const merge_level &level, const int *firsts,
                                   int columns, void *halves, void *merged) {
    merged_vectors vectors = {level,
                              firsts,
                              work_of(d).u,
                              (unsigned)columns,
                              (unsigned)divide_up(level.size, ROWS_PER_THREAD),
                              d->type == PUMICE_FLOAT32};
    int64_t half = level.size / 2, count = level.items / half;
    TRY(launch(ctx, write_merged_vectors, divide_up(count / 2 * vectors.strips * columns, ITEM_THREADS), ITEM_THREADS,
               0, vectors));
    pumice_matrix q = pumice_row_major(halves, d->type, half, half, count);
    pumice_matrix u = pumice_row_major(vectors.u, d->type, half, columns, count);
    q.location = u.location = ctx->device;
    pumice_matrix product = u;
    product.data = merged;
    return multiply_blocks(ctx, 1, q, PLAIN, u, PLAIN, 0, product);
}

pumice_status conquer_values(pumice_context *ctx, const division *d, const double **values) {
    division_work w = work_of(d);
    arena shared = {NULL, 0};
    take_leaf_work(&shared, team{0, WARP_WIDTH / LEAF_SEATS, 0, LEAF_SEATS}, d);
    TRY(launch(ctx, solve_leaves, divide_up(d->t.batch << d->levels, LEAF_SEATS), WARP_WIDTH, shared.used,
               leaf_arguments{*d, w.arrays, w.q[(d->levels - 1) % 2]}));
    for (int number = 1; number <= d->levels; number++) {
        merge_level level = level_of(ctx, d, number);
        int from = (d->levels - number) % 2;
        TRY(merge_values(ctx, level));
        if (d->columns > 0 && number < d->levels)
            TRY(merge_vectors(ctx, d, level, NULL, level.size, w.q[from], w.q[1 - from]));
    }
    *values = w.arrays.values;
    return PUMICE_OK;
}

pumice_status conquer_vectors(pumice_context *ctx, const division *d, const int *firsts, void *x) {
    return merge_vectors(ctx, d, level_of(ctx, d, d->levels), firsts, d->columns, work_of(d).q[0], x);
}
