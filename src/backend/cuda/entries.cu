// The passes of entries.h on the GPU, all bound by memory. Neighbouring threads read neighbouring addresses whatever
// the layout, and each has several loads in flight.
#include <stdlib.h>

#include "backend/cuda/launch.h"
#include "backend/entry_access.h"
#include "core/arena.h"

#define PASS_THREADS 256
#define MOST_MEASURE_THREADS 1024
#define TILE 32
#define TILE_THREADS 128
#define TILE_STEP (TILE_THREADS / TILE)
#define IN_FLIGHT (TILE / TILE_STEP)
// Narrower matrices would leave most of a tile idle.
#define LEAST_TILED 12
#define BLOCKS_PER_PROCESSOR 32
// As a kernel's type, it stands for whichever narrow type the source has.
#define ANY_NARROW PUMICE_FLOAT16

typedef struct {
    entry_pass pass;
    bool writes_down;         // the destination's columns are its contiguous lines, and the source's rows
    unsigned across, down;    // the tiles of a member
    int abreast, along, rows; // a measuring block: its fastest index over rows, threads to a row, and rows in all
} pass_arguments;

template <pumice_type TYPE> TEAM_INLINE pumice_type type_of(const entry_source *s) {
    return TYPE == ANY_NARROW ? s->a.type : TYPE;
}

template <pumice_type TYPE> static __global__ void map_one_by_one(const __grid_constant__ pass_arguments p) {
    const entry_source *s = &p.pass.from;
    int64_t count = s->a.batch * s->a.rows * s->a.columns, step = (int64_t)gridDim.x * blockDim.x;
    for (int64_t e = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; e < count; e += step) {
        int64_t line = e / s->a.columns, member = line / s->a.rows, i = line % s->a.rows, j = e % s->a.columns;
        source_line row = line_at(&s->rows, member, i), column = line_at(&s->columns, member, j);
        cplx x = fetch_entry(s, type_of<TYPE>(s), member, row.index, column.index);
        note_finiteness(s, member, is_finite_entry(type_of<TYPE>(s), x));
        x = finish_entry(s, type_of<TYPE>(s), x, row.exponent + column.exponent);
        put_entry(&p.pass, p.pass.to.type, member, i, j, x);
    }
}

typedef struct {
    int64_t member, top, left;
} tile_place;

// The edge is read twice, rather than branched round.
template <tile_kind KIND>
TEAM_INLINE void read_tile(const entry_pass &given, pumice_type type, tile_place t, cplx x[IN_FLIGHT]) {
    const entry_source s = pass_for_tile(given, KIND).from;
    int64_t i = t.top + threadIdx.x / TILE, j = t.left + threadIdx.x % TILE;
    source_line column = line_at(&s.columns, t.member, KIND == MIXED_TILE ? MIN(j, s.a.columns - 1) : j);
    int exponents[IN_FLIGHT];
    UNROLLED
    for (int k = 0; k < IN_FLIGHT; k++, i += TILE_STEP) {
        source_line row = line_at(&s.rows, t.member, KIND == MIXED_TILE ? MIN(i, s.a.rows - 1) : i);
        x[k] = fetch_entry(&s, type, t.member, row.index, column.index);
        exponents[k] = row.exponent + column.exponent;
    }
    bool is_all_finite = true;
    UNROLLED
    for (int k = 0; k < IN_FLIGHT; k++) {
        is_all_finite &= is_finite_entry(type, x[k]);
        x[k] = finish_entry(&s, type, x[k], exponents[k]);
    }
    note_finiteness(&s, t.member, is_all_finite);
}

// Only the parts that the type has go through shared memory.
TEAM_INLINE void turn_tile(pumice_type type, cplx x[IN_FLIGHT]) {
    double *re = (double *)dynamic_shared_memory(), *im = re + TILE * (TILE + 1);
    int lane = threadIdx.x % TILE, warp = threadIdx.x / TILE;
    UNROLLED
    for (int k = 0; k < IN_FLIGHT; k++) {
        re[lane * (TILE + 1) + warp + k * TILE_STEP] = x[k].re;
        if (is_complex_type(type))
            im[lane * (TILE + 1) + warp + k * TILE_STEP] = x[k].im;
    }
    __syncthreads();
    UNROLLED
    for (int k = 0; k < IN_FLIGHT; k++) {
        int place = (warp + k * TILE_STEP) * (TILE + 1) + lane;
        x[k] = complex_of(re[place], is_complex_type(type) ? im[place] : 0);
    }
}

// A plain store of a type that is known here takes a few instructions.
TEAM_INLINE void write_tile(const pass_arguments &p, pumice_type type, bool adds, tile_place t,
                            const cplx x[IN_FLIGHT]) {
    const pumice_matrix *to = &p.pass.to;
    int lane = threadIdx.x % TILE, warp = threadIdx.x / TILE;
    int64_t i = t.top + (p.writes_down ? lane : warp), j = t.left + (p.writes_down ? warp : lane);
    int64_t index = entry_index(to, t.member, i, j),
            step = TILE_STEP * (p.writes_down ? to->column_stride : to->row_stride);
    int lines = i < to->rows && j < to->columns ? (int)MIN(p.writes_down ? to->columns - j : to->rows - i, TILE) : 0;
    UNROLLED
    for (int k = 0; k < IN_FLIGHT; k++, index += step)
        if (k * TILE_STEP < lines)
            store_wide(type, to->data, index, adds ? add(x[k], load_wide(type, to->data, index)) : x[k]);
}

// A block takes a tile.
template <pumice_type TYPE>
static __global__ void __launch_bounds__(TILE_THREADS) map_tiles(const __grid_constant__ pass_arguments p) {
    constexpr pumice_type SINGLE =
        TYPE == PUMICE_COMPLEX64 || TYPE == PUMICE_COMPLEX128 ? PUMICE_COMPLEX64 : PUMICE_FLOAT32;
    pumice_type type = type_of<TYPE>(&p.pass.from);
    unsigned row = blockIdx.x / p.across;
    tile_place t = {row / p.down, row % p.down * (int64_t)TILE, blockIdx.x % p.across * (int64_t)TILE};
    tile_kind kind = kind_of_tile(&p.pass.from, t.top, t.left, TILE);
    cplx x[IN_FLIGHT] = {};
    if (kind == STORED_TILE)
        read_tile<STORED_TILE>(p.pass, type, t, x);
    else if (kind == MIXED_TILE)
        read_tile<MIXED_TILE>(p.pass, type, t, x);
    if (p.writes_down && kind != ZERO_TILE)
        turn_tile(TYPE, x);
    if (p.pass.to.type == TYPE && !p.pass.adds)
        write_tile(p, TYPE, false, t, x);
    else if (p.pass.to.type == SINGLE && !p.pass.adds)
        write_tile(p, SINGLE, false, t, x);
    else
        write_tile(p, p.pass.to.type, p.pass.adds, t, x);
}

template <pumice_type TYPE>
static __global__ void __launch_bounds__(MOST_MEASURE_THREADS) measure(const __grid_constant__ pass_arguments p) {
    const pumice_matrix *a = &p.pass.from.a;
    int thread = threadIdx.x, rank = thread / p.abreast % p.along;
    int64_t line = (int64_t)blockIdx.x * p.rows + thread % p.abreast + thread / (p.abreast * p.along) * p.abreast;
    int64_t member = line / a->rows, i = line % a->rows;
    row_totals *totals = (row_totals *)dynamic_shared_memory(), share = {0, 0, 0, 0};
    source_line row = line_at(&p.pass.from.rows, MIN(member, a->batch - 1), i);
    if (member < a->batch)
        count_columns(&share, &p.pass, TYPE, member, (int)row.index, 0, (int)a->columns, rank, p.along);
    totals[thread] = share;
    for (int distance = p.along / 2; distance > 0; distance /= 2) {
        __syncthreads();
        if (rank < distance)
            totals[thread] = combine_totals(totals[thread], totals[thread + distance * p.abreast]);
    }
    if (rank == 0 && member < a->batch)
        put_totals(&p.pass, member, i, row.exponent, totals[thread]);
}

typedef void (*pass_kernel)(pass_arguments);
#define OF_FLOATING_TYPES(kernel)                                                                                      \
    kernel<PUMICE_FLOAT32>, kernel<PUMICE_FLOAT64>, kernel<PUMICE_COMPLEX64>, kernel<PUMICE_COMPLEX128>

static bool is_by_columns(pumice_matrix a) { return a.rows > 1 && llabs(a.row_stride) < llabs(a.column_stride); }

pumice_status map_entries_on_gpu(pumice_context *ctx, const entry_pass *pass) {
    static const pass_kernel one_by_one[] = {OF_FLOATING_TYPES(map_one_by_one), map_one_by_one<ANY_NARROW>};
    static const pass_kernel tiled[] = {OF_FLOATING_TYPES(map_tiles), map_tiles<ANY_NARROW>};
    pass_arguments p = {*pass, is_by_columns(pass->from.a)};
    pumice_matrix a = pass->from.a;
    int kind = MIN((int)a.type, FLOATING_TYPES);
    if (MIN(a.rows, a.columns) >= LEAST_TILED) {
        if (p.writes_down)
            p.pass = {transposed_source(pass->from), transpose(pass->to), NULL, pass->adds};
        p.across = (unsigned)divide_up(p.pass.to.columns, TILE);
        p.down = (unsigned)divide_up(p.pass.to.rows, TILE);
        size_t bytes = (is_complex_type(a.type) ? 2 : 1) * sizeof(double) * TILE * (TILE + 1);
        return launch(ctx, tiled[kind], a.batch * p.across * p.down, TILE_THREADS, p.writes_down ? bytes : 0, p);
    }
    int64_t blocks = divide_up(a.batch * a.rows * a.columns, PASS_THREADS);
    return launch(ctx, one_by_one[kind], MIN(blocks, (int64_t)BLOCKS_PER_PROCESSOR * ctx->gpu->processors),
                  PASS_THREADS, 0, p);
}

// The shape of a block depends only on a member's, so that sums do not depend on the batch. A mirrored half is read
// both ways, so a warp takes a few rows and a few columns.
pumice_status measure_rows_on_gpu(pumice_context *ctx, const entry_pass *pass) {
    static const pass_kernel kernels[] = {OF_FLOATING_TYPES(measure)};
    const int entries_per_thread = 2 * SPAN_BATCH, mirrored_abreast = 4, columns_abreast = 16;
    pumice_matrix a = pass->from.a;
    pass_arguments p = {*pass};
    p.abreast = pass->from.part == MIRRORED_HALF ? mirrored_abreast : is_by_columns(a) ? columns_abreast : 1;
    while (p.abreast > a.rows)
        p.abreast /= 2;
    int most = a.rows < LEAST_TILED ? MOST_MEASURE_THREADS
               : p.abreast > 1      ? MOST_MEASURE_THREADS / 2
                                    : PASS_THREADS / 2;
    for (p.along = 1; p.along * entries_per_thread < a.columns && p.along * p.abreast < most;)
        p.along *= 2;
    int threads = MAX(p.along * p.abreast, PASS_THREADS);
    p.rows = threads / p.along;
    return launch(ctx, kernels[a.type], divide_up(a.batch * a.rows, p.rows), threads, threads * sizeof(row_totals), p);
}
