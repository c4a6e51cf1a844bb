// Sweeps on the GPU. A group of threads owns a row of the block, 16 bytes to a thread, so that every gather is a run of
// whole sectors and the matrix is read once for all the columns. A block of threads owns a tile of rows. It first
// copies the tile's entries to shared memory, so that a row then waits for memory only once, and it leaves its part of
// the dot products for a second kernel. Bound by memory.
#include "backend/cuda/bundle.h"
#include "backend/cuda/caches.h"
#include "core/team.h"
#include "operator/prepare.h"
#include "operator/vectors.h"

#define MOST_THREADS 1024
#define GATHERS 4 // in flight at once
#define SLAB_TILES 8
#define STREAM_THREADS 256
#define STREAM_ROWS_PER_GROUP 16
// The rest of the multiprocessor's memory is left to L1.
#define STAGED_BYTES_PER_THREAD 120
// Tiles shrink until each multiprocessor has this many threads to run.
#define THREADS_PER_PROCESSOR 4096
// A block waits for its slowest warp, so where each has a row to itself and some rows are long, blocks are smaller.
#define UNEVEN_SHRINKING 4

typedef struct {
    sweep_job job;
    int lane_bits, tile_rows, capacity; // the capacity is for a tile's entries
    int64_t tiles;
    int plane_tiles, planes;
    scalar *segment_sums;
    double *partial_sums; // by column, then by tile
} gpu_sweep;

// Where a thread stands in its block.
typedef struct {
    int lane, group, groups, column;
    bool is_active;
} position;

template <int PACK> TEAM_INLINE position position_in(const gpu_sweep &p) {
    int lane = threadIdx.x & ((1 << p.lane_bits) - 1), column = ((blockIdx.y << p.lane_bits) + lane) * PACK;
    return {lane, (int)threadIdx.x >> p.lane_bits, (int)blockDim.x >> p.lane_bits, column, column < p.job.s.y.columns};
}

template <int PACK> TEAM_INLINE void add_multiple(bundle<PACK> *sum, scalar value, bundle<PACK> x) {
    UNROLLED
    for (int k = 0; k < PACK; k++)
        sum->of[k] = add_product(sum->of[k], value, x.of[k]);
}

// This thread's columns of a block.
template <int PACK> struct strip {
    char *first;
    int stride; // in bytes
    __device__ bundle<PACK> *at(int row) const { return (bundle<PACK> *)(first + (int64_t)row * stride); }
};

template <int PACK> TEAM_INLINE strip<PACK> strip_of(const pumice_matrix &block, int column) {
    return {(char *)block.data + column * sizeof(scalar), (int)(block.row_stride * sizeof(scalar))};
}

// sum += values x(indices, :). All the gathers of a round are in flight before the first is used.
template <int PACK>
TEAM_INLINE void add_gathered(strip<PACK> x, const int32_t *indices, const scalar *values, int count,
                              bundle<PACK> *sum) {
    NOT_UNROLLED
    for (; count > 0; indices += GATHERS, values += GATHERS, count -= GATHERS) {
        bundle<PACK> gathered[GATHERS];
        UNROLLED
        for (int g = 0; g < GATHERS; g++)
            gathered[g] = *x.at(indices[MIN(g, count - 1)]);
        UNROLLED
        for (int g = 0; g < GATHERS; g++)
            if (g < count)
                add_multiple(sum, values[g], gathered[g]);
    }
}

// Straight from global memory.
template <int PACK>
TEAM_INLINE void add_entries(const sparse_rows &a, strip<PACK> x, int64_t first, int count, bundle<PACK> *sum) {
    if (a.format == WORD_TYPE)
        return add_gathered(x, a.indices + first, (const scalar *)a.values + first, count, sum);
    NOT_UNROLLED
    for (int64_t e = first; e < first + count; e++)
        add_multiple(sum, widened_value(&a, e), *x.at(a.indices[e]));
}

// The segments of long rows, a group to each, ahead of the sweep.
template <int PACK> static __global__ void sum_segments(const __grid_constant__ gpu_sweep p) {
    position at = position_in<PACK>(p);
    const sparse_rows &a = p.job.matrix;
    int64_t item = (int64_t)blockIdx.x * at.groups + at.group;
    if (!at.is_active || item >= a.segment_count)
        return;
    int64_t segment = a.segments[item];
    bundle<PACK> sum = {};
    add_entries(a, strip_of<PACK>(p.job.s.x, at.column), segment << a.segment_bits, 1 << a.segment_bits, &sum);
    *(bundle<PACK> *)(p.segment_sums + segment * p.job.s.y.columns + at.column) = sum;
}

// A long row is a head, whole segments and a tail.
template <int PACK> TEAM_INLINE bundle<PACK> multiply_long_row(const gpu_sweep &p, int column, int row) {
    const sparse_rows &a = p.job.matrix;
    int64_t first = a.starts[row];
    int bits = a.segment_bits, count = (int)(a.starts[row + 1] - first);
    bundle<PACK> sum = {};
    int head = count >> bits ? (int)(-first & ((1 << bits) - 1)) : count;
    NOT_UNROLLED
    while (true) {
        add_entries(a, strip_of<PACK>(p.job.s.x, column), first, head, &sum);
        first += head, count -= head;
        if (count == 0)
            return sum;
        const scalar *sums = p.segment_sums + (first >> bits) * p.job.s.y.columns + column;
        UNROLLED_BY_4
        for (int64_t segment = 0; segment < count >> bits; segment++)
            add_multiple(&sum, constant(1), *(const bundle<PACK> *)(sums + segment * p.job.s.y.columns));
        head = count & ((1 << bits) - 1);
        first += count - head, count = head;
    }
}

// A block's shared memory. The starts count from the tile's first entry, and stop just past the capacity.
typedef struct {
    coefficients *factors;
    double *of_warp;
    scalar *values;
    int32_t *indices, *starts;
} tile_memory;

template <int PACK> INLINE tile_memory take_tile_memory(arena *memory, const gpu_sweep &p, int threads) {
    return {(coefficients *)arena_take(memory, PACK << p.lane_bits, sizeof(coefficients), 0),
            (double *)arena_take(memory, threads / WARP_WIDTH * PACK << p.lane_bits, sizeof(double), 0),
            (scalar *)arena_take(memory, p.capacity, sizeof(scalar), 0),
            (int32_t *)arena_take(memory, p.capacity, sizeof(int32_t), 0),
            (int32_t *)arena_take(memory, p.capacity ? p.tile_rows + 1 : 0, sizeof(int32_t), 0)};
}

TEAM_INLINE void stage_entries(const gpu_sweep &p, int first_row, int rows, tile_memory tile) {
    const sparse_rows &a = p.job.matrix;
    int64_t first = a.starts[first_row];
    int count = (int)MIN(a.starts[first_row + rows] - first, p.capacity);
    for (int i = threadIdx.x; i <= rows; i += blockDim.x)
        tile.starts[i] = (int)MIN(a.starts[first_row + i] - first, p.capacity + 1);
    bool is_wide = a.format == WORD_TYPE;
    UNROLLED_BY_4
    for (int e = threadIdx.x; is_wide && e < count; e += blockDim.x) {
        tile.indices[e] = a.indices[first + e];
        tile.values[e] = ((const scalar *)a.values)[first + e];
    }
    NOT_UNROLLED
    for (int e = threadIdx.x; !is_wide && e < count; e += blockDim.x)
        tile.indices[e] = a.indices[first + e], tile.values[e] = widened_value(&a, first + e);
}

typedef enum { NO_MATRIX, PRODUCT, PRODUCT_WITH_BOTH_DOTS } sweep_kind;

// A product leaves the caches to the block that it gathers from.
template <int PACK, sweep_kind KIND>
TEAM_INLINE void finish_row(const sweep_job &job, int row, int column, bundle<PACK> product, bundle<PACK> y,
                            const coefficients *c, double dots[2][PACK]) {
    const sweep &s = job.s;
    bundle<PACK> addend = {}, other = {};
    if (job.addend)
        addend = *(const bundle<PACK> *)((const scalar *)job.addend + row * s.y.columns + column);
    if (reads_other(&job))
        other = *strip_of<PACK>(s.other, column).at(row);
    UNROLLED
    for (int k = 0; k < PACK; k++) {
        y.of[k] = combine(c[k], add(scale(product.of[k], (real)job.weight), addend.of[k]), other.of[k], y.of[k]);
        dots[0][k] += real_dot(y.of[k], s.dot == DOT_WITH_OTHER ? other.of[k] : y.of[k]);
        if (KIND == PRODUCT_WITH_BOTH_DOTS)
            dots[1][k] += real_dot(y.of[k], other.of[k]);
    }
    if (!s.discards && KIND == NO_MATRIX)
        *strip_of<PACK>(s.y, column).at(row) = y;
    else if (!s.discards)
        store_in_passing(strip_of<PACK>(s.y, column).at(row), y);
}

// Over the groups of a warp, then over the warps in order.
template <int PACK> TEAM_INLINE void leave_partial_sums(const gpu_sweep &p, int which, double *dots, double *of_warp) {
    int lanes = 1 << p.lane_bits, columns = lanes * PACK, lane = threadIdx.x % WARP_WIDTH;
    UNROLLED
    for (int k = 0; k < PACK; k++) {
        for (int distance = lanes; distance < WARP_WIDTH; distance *= 2)
            dots[k] += __shfl_xor_sync(WHOLE_WARP, dots[k], distance);
        if (lane < lanes)
            of_warp[threadIdx.x / WARP_WIDTH * columns + lane * PACK + k] = dots[k];
    }
    __syncthreads();
    int64_t first = (int64_t)blockIdx.y * columns;
    for (int j = threadIdx.x; j < MIN(columns, p.job.s.y.columns - first); j += blockDim.x) {
        double sum = 0;
        for (int warp = 0; warp < (int)blockDim.x / WARP_WIDTH; warp++)
            sum += of_warp[warp * columns + j];
        p.partial_sums[(which * p.job.s.y.columns + first + j) * p.tiles + blockIdx.x] = sum;
    }
}

// A row of a large grid reaches a whole plane away, which is further than L2 remembers. So the tiles are taken in slabs
// across the planes. Without a matrix they go backwards, to start on what the last sweep left in L2.
template <sweep_kind KIND> TEAM_INLINE int tile_number(const gpu_sweep &p) {
    int block = blockIdx.x;
    if (KIND == NO_MATRIX)
        return gridDim.x - 1 - block;
    if (block >= p.planes * p.plane_tiles)
        return block;
    int before = block / p.planes / SLAB_TILES * SLAB_TILES, width = MIN(SLAB_TILES, p.plane_tiles - before);
    int within = block - before * p.planes;
    return within / width * p.plane_tiles + before + within % width;
}

// What a row is the first to read.
template <int PACK>
TEAM_INLINE void prefetch_row(const gpu_sweep &p, tile_memory tile, int column, int first_row, int i) {
    const sweep &s = p.job.s;
    int end = tile.starts[i + 1];
    if (s.keep.times != 0)
        prefetch(strip_of<PACK>(s.y, column).at(first_row + i));
    if (end > 0 && end <= p.capacity)
        prefetch(strip_of<PACK>(s.x, column).at(tile.indices[end - 1]));
}

template <int PACK, sweep_kind KIND>
static __global__ __launch_bounds__(MOST_THREADS, 1) void sweep_tiles(const __grid_constant__ gpu_sweep p) {
    position at = position_in<PACK>(p);
    arena memory = {dynamic_shared_memory(), 0};
    tile_memory tile = take_tile_memory<PACK>(&memory, p, blockDim.x);
    int first_row = tile_number<KIND>(p) * p.tile_rows;
    int rows = MIN((int)p.job.s.y.rows - first_row, p.tile_rows);
    strip<PACK> x = strip_of<PACK>(p.job.s.x, at.column);
    bool reads_old = p.job.s.keep.times != 0;
    for (int j = blockDim.x - 1 - threadIdx.x, first = blockIdx.y * PACK << p.lane_bits;
         j < MIN(PACK << p.lane_bits, p.job.s.y.columns - first); j += blockDim.x)
        tile.factors[j] = coefficients_at(&p.job, first + j);
    if (KIND != NO_MATRIX)
        stage_entries(p, first_row, rows, tile);
    __syncthreads();
    double dots[2][PACK] = {};
    NOT_UNROLLED
    for (int i = at.group; at.is_active && i < rows; i += at.groups) {
        bundle<PACK> product = {}, old = {};
        if (reads_old)
            old = load_in_passing(strip_of<PACK>(p.job.s.y, at.column).at(first_row + i));
        if constexpr (KIND != NO_MATRIX) {
            int first = tile.starts[i], end = tile.starts[i + 1];
            if (i + at.groups < rows)
                prefetch_row<PACK>(p, tile, at.column, first_row, i + at.groups);
            if (end <= p.capacity && (end - first) >> p.job.matrix.segment_bits == 0)
                add_gathered(x, tile.indices + first, tile.values + first, end - first, &product);
            else
                product = multiply_long_row<PACK>(p, at.column, first_row + i);
        }
        finish_row<PACK, KIND>(p.job, first_row + i, at.column, product, old, tile.factors + at.lane * PACK, dots);
    }
    if (p.job.s.dot != NO_DOT)
        leave_partial_sums<PACK>(p, 0, dots[0], tile.of_warp);
    if (KIND == PRODUCT_WITH_BOTH_DOTS) {
        __syncthreads();
        leave_partial_sums<PACK>(p, 1, dots[1], tile.of_warp);
    }
}

// A block to a column.
static __global__ void add_partial_sums(const __grid_constant__ gpu_sweep p) {
    __shared__ double of_warp[MOST_THREADS / WARP_WIDTH];
    double sum = 0;
    UNROLLED_BY_4
    for (int64_t tile = threadIdx.x; tile < p.tiles; tile += blockDim.x)
        sum += p.partial_sums[blockIdx.x * p.tiles + tile];
    for (int distance = 1; distance < WARP_WIDTH; distance *= 2)
        sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
    if (threadIdx.x % WARP_WIDTH == 0)
        of_warp[threadIdx.x / WARP_WIDTH] = sum;
    __syncthreads();
    if (threadIdx.x > 0)
        return;
    for (int warp = 1; warp < (int)blockDim.x / WARP_WIDTH; warp++)
        sum += of_warp[warp];
    p.job.s.sums[blockIdx.x] = sum;
    if (p.job.s.roots)
        p.job.s.roots[blockIdx.x] = sqrt(sum);
}

template <int PACK> static pumice_status launch_sweep(workbench *bench, const sweep_job *job) {
    pumice_context *ctx = bench->ctx;
    const sparse_rows &a = job->matrix;
    int64_t rows = job->s.y.rows, columns = job->s.y.columns;
    gpu_sweep p = {*job};
    while (1 << p.lane_bits < WARP_WIDTH && PACK << p.lane_bits < columns)
        p.lane_bits++;
    int64_t threads_in_all = rows << p.lane_bits, across = divide_up(columns, PACK << p.lane_bits);
    int shrinking = a.segment_count > 0 && 1 << p.lane_bits == WARP_WIDTH ? UNEVEN_SHRINKING : 1;
    int64_t wanted =
        a.starts ? MIN(tuned(ctx, OPERATOR_GPU_THREADS, SCALAR_TYPE) / shrinking, MOST_THREADS) : STREAM_THREADS;
    int threads = (int)round_up(MAX(MIN(wanted, threads_in_all), 1), WARP_WIDTH), groups = threads >> p.lane_bits;
    int64_t each =
        MIN(a.starts ? tuned(ctx, OPERATOR_GPU_TILE_ROWS, SCALAR_TYPE) / shrinking / groups : STREAM_ROWS_PER_GROUP,
            threads_in_all / THREADS_PER_PROCESSOR / ctx->gpu->processors);
    // A tile has room for a quarter more than the mean.
    double for_each_row = 1.25 * (double)a.entries / (double)MAX(rows, 1) + 1;
    double room = (double)MIN(STAGED_BYTES_PER_THREAD * (size_t)threads, max_shared_bytes(ctx) / 2) /
                  (sizeof(scalar) + sizeof(int32_t));
    p.tile_rows = groups * (int)MAX(1, a.starts ? MIN(each, (int64_t)(room / for_each_row / groups)) : each);
    p.capacity = a.starts ? (int)MAX(MIN(room, for_each_row * p.tile_rows), 1) : 0;
    p.tiles = MAX(divide_up(rows, p.tile_rows), 1);
    p.plane_tiles = (int)MAX((a.reach + p.tile_rows / 2) / p.tile_rows, 1), p.planes = (int)(p.tiles / p.plane_tiles);
    int64_t sums = job->s.dot == BOTH_DOTS ? 2 * columns : columns;
    TRY(reserve(bench, PARTIAL_SUMS, p.tiles * sums * sizeof(double), &p.partial_sums));
    if (a.segment_count > 0) {
        TRY(reserve(bench, SEGMENT_SUMS, (a.entries >> a.segment_bits) * columns * sizeof(scalar), &p.segment_sums));
        TRY(launch(ctx, sum_segments<PACK>, dim3(divide_up(a.segment_count, STREAM_THREADS >> p.lane_bits), across),
                   STREAM_THREADS, 0, p));
    }
    arena shared = {};
    take_tile_memory<PACK>(&shared, p, threads);
    auto kernel = job->s.dot == BOTH_DOTS ? sweep_tiles<WIDE_ENTRIES, PRODUCT_WITH_BOTH_DOTS>
                  : a.starts              ? sweep_tiles<PACK, PRODUCT>
                                          : sweep_tiles<PACK, NO_MATRIX>;
    TRY(launch(ctx, kernel, dim3(p.tiles, across), threads, shared.used, p));
    if (job->s.dot == NO_DOT)
        return PUMICE_OK;
    return launch(ctx, add_partial_sums, sums, (int)MIN(round_up(divide_up(p.tiles, 2), WARP_WIDTH), MOST_THREADS), 0,
                  p);
}

static bool is_packed(pumice_matrix block) {
    return (uintptr_t)block.data % sizeof(wide_bundle) == 0 && block.row_stride % WIDE_ENTRIES == 0 &&
           block.columns % WIDE_ENTRIES == 0;
}

static pumice_status run_sweep(workbench *bench, const sweep_job *job) {
    bool has_packs = is_packed(job->s.x) && is_packed(job->s.y) && is_packed(job->s.other);
    return has_packs ? launch_sweep<WIDE_ENTRIES>(bench, job) : launch_sweep<1>(bench, job);
}

const operator_kernels TYPED(operator_on_gpu) = {
    run_sweep, randomize, orthogonalize, fix_phases, import_indices, list_segments, survey_matrix, rescale, widen};
