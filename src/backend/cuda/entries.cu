// The passes of entries.h on the GPU, all bound by memory. Neighbouring threads read neighbouring addresses whatever
// the layout, and each has several loads in flight.
#include <stdlib.h>

#include "backend/cuda/launch.h"
#include "backend/entry_access.h"
#include "core/arena.h"

#define PASS_THREADS 256
#define MOST_MEASURE_THREADS 1024
#define IN_FLIGHT 4
#define TILE 32
#define TILE_STEP (PASS_THREADS / TILE)
// Narrower matrices would leave most of a tile idle.
#define LEAST_TILED 12
#define BLOCKS_PER_PROCESSOR 32
// As a kernel's type, it stands for whichever narrow type the source has.
#define ANY_NARROW PUMICE_FLOAT16

typedef struct {
    entry_pass pass;
    bool reads_down;          // the source's columns are the contiguous lines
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
        x = finish_entry(s, type_of<TYPE>(s), member, x, row.exponent + column.exponent);
        put_entry(&p.pass, p.pass.to.type, member, i, j, x);
    }
}

// A block takes a tile, and turns it in shared memory if it is read down and written across.
template <pumice_type TYPE>
static __global__ void __launch_bounds__(PASS_THREADS) map_tiles(const __grid_constant__ pass_arguments p) {
    const entry_source *s = &p.pass.from;
    int64_t member = blockIdx.x / p.across / p.down;
    int64_t top = blockIdx.x / p.across % p.down * (int64_t)TILE, left = blockIdx.x % p.across * (int64_t)TILE;
    int lane = threadIdx.x % TILE, warp = threadIdx.x / TILE, exponents[IN_FLIGHT];
    cplx x[IN_FLIGHT];
    UNROLLED
    for (int k = 0; k < IN_FLIGHT; k++) { // the edge is read twice, rather than branched round
        int64_t i = top + (p.reads_down ? lane : warp + k * TILE_STEP);
        int64_t j = left + (p.reads_down ? warp + k * TILE_STEP : lane);
        source_line row = line_at(&s->rows, member, MIN(i, s->a.rows - 1));
        source_line column = line_at(&s->columns, member, MIN(j, s->a.columns - 1));
        x[k] = fetch_entry(s, type_of<TYPE>(s), member, row.index, column.index);
        exponents[k] = row.exponent + column.exponent;
    }
    UNROLLED
    for (int k = 0; k < IN_FLIGHT; k++)
        x[k] = finish_entry(s, type_of<TYPE>(s), member, x[k], exponents[k]);
    if (p.reads_down) {
        cplx *tile = (cplx *)dynamic_shared_memory();
        UNROLLED
        for (int k = 0; k < IN_FLIGHT; k++)
            tile[lane * (TILE + 1) + warp + k * TILE_STEP] = x[k];
        __syncthreads();
        UNROLLED
        for (int k = 0; k < IN_FLIGHT; k++)
            x[k] = tile[(warp + k * TILE_STEP) * (TILE + 1) + lane];
    }
    UNROLLED
    for (int k = 0; k < IN_FLIGHT; k++)
        if (top + warp + k * TILE_STEP < s->a.rows && left + lane < s->a.columns)
            put_entry(&p.pass, p.pass.to.type, member, top + warp + k * TILE_STEP, left + lane, x[k]);
}

template <pumice_type TYPE>
TEAM_INLINE row_totals measure_share(const entry_pass *pass, int64_t member, int64_t i, int rank, int size) {
    const entry_source *s = &pass->from;
    source_line row = line_at(&s->rows, member, i);
    bool is_half = s->part != WHOLE_MATRIX && s->part != MIRRORED_HALF && !s->columns.order.data;
    int64_t first = is_half && s->half == UPPER_HALF ? row.index : 0;
    int64_t end = is_half && s->half == LOWER_HALF ? MIN(row.index + 1, s->a.columns) : s->a.columns;
    row_totals totals = {0, 0, 0, 0};
    for (int64_t j = first + rank; j < end; j += IN_FLIGHT * size) {
        cplx x[IN_FLIGHT];
        int exponents[IN_FLIGHT];
        UNROLLED
        for (int k = 0; k < IN_FLIGHT; k++) {
            source_line column = line_at(&s->columns, member, MIN(j + k * size, end - 1));
            x[k] = fetch_entry(s, TYPE, member, row.index, column.index);
            exponents[k] = row.exponent + column.exponent;
        }
        UNROLLED
        for (int k = 0; k < IN_FLIGHT; k++)
            if (j + k * size < end)
                count_entry(&totals, TYPE, finish_entry(s, TYPE, member, x[k], exponents[k]), pass->sizes != NULL);
    }
    return totals;
}

template <pumice_type TYPE>
static __global__ void __launch_bounds__(MOST_MEASURE_THREADS) measure(const __grid_constant__ pass_arguments p) {
    const pumice_matrix *a = &p.pass.from.a;
    int thread = threadIdx.x, rank = thread / p.abreast % p.along;
    int64_t line = (int64_t)blockIdx.x * p.rows + thread % p.abreast + thread / (p.abreast * p.along) * p.abreast;
    int64_t member = line / a->rows, i = line % a->rows;
    row_totals *totals = (row_totals *)dynamic_shared_memory(), nothing = {0, 0, 0, 0};
    totals[thread] = member < a->batch ? measure_share<TYPE>(&p.pass, member, i, rank, p.along) : nothing;
    for (int distance = p.along / 2; distance > 0; distance /= 2) {
        __syncthreads();
        if (rank < distance)
            totals[thread] = combine_totals(totals[thread], totals[thread + distance * p.abreast]);
    }
    if (rank == 0 && member < a->batch)
        put_totals(&p.pass, member, i, totals[thread]);
}

typedef void (*pass_kernel)(pass_arguments);
#define OF_FLOATING_TYPES(kernel)                                                                                      \
    kernel<PUMICE_FLOAT32>, kernel<PUMICE_FLOAT64>, kernel<PUMICE_COMPLEX64>, kernel<PUMICE_COMPLEX128>

static bool is_by_columns(pumice_matrix a) { return a.rows > 1 && llabs(a.row_stride) < llabs(a.column_stride); }

pumice_status map_entries_on_gpu(pumice_context *ctx, const entry_pass *pass) {
    static const pass_kernel one_by_one[] = {OF_FLOATING_TYPES(map_one_by_one), map_one_by_one<ANY_NARROW>};
    static const pass_kernel tiled[] = {OF_FLOATING_TYPES(map_tiles), map_tiles<ANY_NARROW>};
    pumice_matrix a = pass->from.a;
    int kind = MIN((int)a.type, FLOATING_TYPES);
    pass_arguments p = {*pass, is_by_columns(a), (unsigned)divide_up(a.columns, TILE),
                        (unsigned)divide_up(a.rows, TILE)};
    if (MIN(a.rows, a.columns) >= LEAST_TILED)
        return launch(ctx, tiled[kind], a.batch * p.across * p.down, PASS_THREADS,
                      p.reads_down ? sizeof(cplx) * TILE * (TILE + 1) : 0, p);
    int64_t blocks = divide_up(a.batch * a.rows * a.columns, PASS_THREADS);
    return launch(ctx, one_by_one[kind], MIN(blocks, (int64_t)BLOCKS_PER_PROCESSOR * ctx->gpu->processors),
                  PASS_THREADS, 0, p);
}

// The shape of a block depends only on a member's, so that sums do not depend on the batch. A mirrored half is read
// both ways, so a warp takes a few rows and a few columns.
pumice_status measure_rows_on_gpu(pumice_context *ctx, const entry_pass *pass) {
    static const pass_kernel kernels[] = {OF_FLOATING_TYPES(measure)};
    const int entries_per_thread = 2 * IN_FLIGHT, mirrored_abreast = 4, columns_abreast = 16;
    pumice_matrix a = pass->from.a;
    pass_arguments p = {*pass};
    p.abreast = pass->from.part == MIRRORED_HALF ? mirrored_abreast : is_by_columns(a) ? columns_abreast : 1;
    while (p.abreast > a.rows)
        p.abreast /= 2;
    int most = p.abreast > 1 || a.rows < LEAST_TILED ? MOST_MEASURE_THREADS : PASS_THREADS / 2;
    for (p.along = 1; p.along * entries_per_thread < a.columns && p.along * p.abreast < most;)
        p.along *= 2;
    int threads = MAX(p.along * p.abreast, PASS_THREADS);
    p.rows = threads / p.along;
    return launch(ctx, kernels[a.type], divide_up(a.batch * a.rows, p.rows), threads, threads * sizeof(row_totals), p);
}
