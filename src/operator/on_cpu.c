// Sweeps on the CPU. A thread takes a tile of rows, and for each row a run of columns in SIMD registers.
#include <stdlib.h>

#include "operator/prepare.h"
#include "operator/vectors.h"

#define TILE_ROWS 128
#define ROW_COST 4 // in entries
#define WIDEST_RUN 16
#define FOLDED_RUN 8
// The gathers of an irregular matrix miss the caches, so they are announced this many entries ahead.
#define PREFETCH_ENTRIES 16

// Columns as real numbers: the operations other than the product itself treat the two parts of a complex number alike.
#define RUN_WORDS (PARTS * width)
#define QUADS ((RUN_WORDS + 3) / 4)
#define MOST_QUADS (PARTS * WIDEST_RUN / 4)

// A run of one column fills only a part of its quad.
typedef word quad __attribute__((vector_size(4 * sizeof(word))));
typedef quad stored_quad __attribute__((aligned(sizeof(word))));
typedef double wide_quad __attribute__((vector_size(4 * sizeof(double))));

#define QUAD_OF(run, q)                                                                                                \
    (width > 1 ? ((const stored_quad *)(run))[q] : (quad){(run)[0], IS_COMPLEX ? (run)[1] : 0, 0, 0})

// A plain row has its entries stored as scalars, and gathers that the processor foresees by itself.
INLINE void multiply_row(const sparse_rows *a, bool is_plain, int64_t row, const word *x, int64_t stride, int width,
                         quad *sum) {
    int quads = QUADS, prefetched = width > 1 && !is_plain ? RUN_WORDS : 0;
    int64_t end = a->starts[row + 1];
    const int32_t *indices = a->indices,
                  *ahead = indices + (end + PREFETCH_ENTRIES < a->entries ? PREFETCH_ENTRIES : 0);
    quad turned[MOST_QUADS]; // the imaginary parts of the entries, times x
    UNROLLED
    for (int q = 0; q < quads; q++)
        turned[q] = (quad){0};
    for (int64_t e = a->starts[row]; e < end; e++) {
        UNROLLED
        for (int k = 0; k < prefetched; k += ARENA_ALIGNMENT / sizeof(word))
            __builtin_prefetch(x + ahead[e] * stride + k);
        cplx value = to_complex(is_plain ? ((const scalar *)a->values)[e] : value_at(a, e));
        UNROLLED
        for (int q = 0; q < quads; q++) {
            quad gathered = QUAD_OF(x + indices[e] * stride, q);
            sum[q] += value.re * gathered, turned[q] += value.im * gathered;
        }
    }
    UNROLLED
    for (int q = 0; q < quads; q++)
        if (IS_COMPLEX)
            sum[q] += (quad){-turned[q][1], turned[q][0], -turned[q][3], turned[q][2]};
}

// Whether the columns move along with the rows, to judge by two of them.
INLINE bool is_banded(const sparse_rows *a, int64_t first, int64_t last) {
    return a->starts[last] < a->entries &&
           llabs(a->indices[a->starts[last]] - a->indices[a->starts[first]]) <= 2 * TILE_ROWS;
}

typedef struct {
    const sweep_job *job;
    word *gain, *of_other, *keep; // for each real number of a row
    bool is_one_vector;           // and gapless
    double *partial_sums;         // of each tile
} cpu_sweep;

// One block's part of a run of columns. An absent block is a row of zeros.
typedef struct {
    word *first;
    int64_t stride;
} strip;

INLINE strip strip_of(const void *data, int64_t stride, int64_t row, int64_t column) {
    static word zeros[PARTS * WIDEST_RUN];
    return data ? (strip){(word *)data + PARTS * (row * stride + column), PARTS * stride} : (strip){zeros, 0};
}

// With `folds`, a vector's tile is taken as rows of `width` entries, whose products are given.
INLINE void sweep_run(const cpu_sweep *p, int64_t tile, int64_t column, int width, bool folds, const scalar *products) {
    const sweep_job *job = p->job;
    const sweep *s = &job->s;
    int quads = QUADS, fold = folds ? width : 1;
    int64_t first = tile * TILE_ROWS / fold, rows = MIN(TILE_ROWS, s->y.rows - tile * TILE_ROWS) / fold;
    const sparse_rows a = job->matrix;
    const word *gain = p->gain + PARTS * column, *of_other = p->of_other + PARTS * column,
               *keep = p->keep + PARTS * column;
    strip x = strip_of(s->x.data, s->x.row_stride, 0, column),
          y = strip_of(s->y.data, fold * s->y.row_stride, first, column);
    strip addend = strip_of(job->addend, fold * s->y.columns, first, column), given = strip_of(products, width, 0, 0);
    strip other = strip_of(reads_other(job) ? s->other.data : NULL, fold * s->other.row_stride, first, column);
    strip old = s->keep.times != 0 ? y : strip_of(NULL, 0, 0, 0);
    bool stores = !s->discards, has_dot = s->dot != NO_DOT, pairs = s->dot == DOT_WITH_OTHER;
    bool is_plain = !folds && a.starts && a.format == WORD_TYPE && is_banded(&a, first, first + rows - 1);
    word weight = (word)job->weight;
    wide_quad dots[MOST_QUADS] = {0};
    for (int64_t i = 0; i < rows; i++) {
        quad sum[MOST_QUADS];
        UNROLLED
        for (int q = 0; q < quads; q++)
            sum[q] = folds ? QUAD_OF(given.first + i * given.stride, q) : (quad){0};
        if (is_plain)
            multiply_row(&a, true, first + i, x.first, x.stride, width, sum);
        else if (!folds && a.starts)
            multiply_row(&a, false, first + i, x.first, x.stride, width, sum);
        UNROLLED
        for (int q = 0; q < quads; q++) {
            quad beside = QUAD_OF(other.first + i * other.stride, q);
            quad result = (weight * sum[q] + QUAD_OF(addend.first + i * addend.stride, q)) * QUAD_OF(gain, q) +
                          QUAD_OF(old.first + i * old.stride, q) * QUAD_OF(keep, q) + beside * QUAD_OF(of_other, q);
            if (has_dot)
                dots[q] += __builtin_convertvector(result, wide_quad) *
                           __builtin_convertvector(pairs ? beside : result, wide_quad);
            word *to = y.first + i * y.stride;
            if (stores && width > 1)
                ((stored_quad *)to)[q] = result;
            else if (stores)
                to[IS_COMPLEX] = result[IS_COMPLEX], to[0] = result[0];
        }
    }
    double *partial_sums = p->partial_sums + tile * s->y.columns + column;
    memset(partial_sums, 0, width / fold * sizeof *partial_sums);
    for (int k = 0; k < RUN_WORDS; k++)
        partial_sums[k / PARTS / fold] += dots[k / 4][k % 4];
}

INLINE void sweep_vector(const cpu_sweep *p, int64_t tile) {
    const sparse_rows a = p->job->matrix;
    const scalar *x = p->job->s.x.data, *values = a.values;
    scalar products[TILE_ROWS];
    for (int64_t i = 0, row = tile * TILE_ROWS; a.starts && i < TILE_ROWS; i++, row++) {
        scalar sum = constant(0);
        for (int64_t e = a.starts[row]; e < a.starts[row + 1]; e++)
            sum = add_product(sum, values[e], x[a.indices[e]]);
        products[i] = sum;
    }
    sweep_run(p, tile, 0, FOLDED_RUN, true, a.starts ? products : NULL);
}

#ifdef __x86_64__
__attribute__((target_clones("fma", "default")))
#endif
static void
sweep_tile(const cpu_sweep *p, int64_t tile) {
    int64_t columns = p->job->s.y.columns, column = 0;
    if (p->is_one_vector && (tile + 1) * TILE_ROWS <= p->job->s.y.rows) {
        sweep_vector(p, tile);
        return;
    }
    for (; column + WIDEST_RUN <= columns; column += WIDEST_RUN)
        sweep_run(p, tile, column, WIDEST_RUN, false, NULL);
    for (; column + 8 <= columns; column += 8)
        sweep_run(p, tile, column, 8, false, NULL);
    for (; column + 4 <= columns; column += 4)
        sweep_run(p, tile, column, 4, false, NULL);
    for (; column < columns; column++)
        sweep_run(p, tile, column, 1, false, NULL);
}

static pumice_status plan_sweep(workbench *bench, int64_t tiles, cpu_sweep *p) {
    const sweep_job *job = p->job;
    const sweep *s = &job->s;
    p->is_one_vector = s->y.columns == 1 && s->y.row_stride == 1 && (!reads_other(job) || s->other.row_stride == 1) &&
                       (!job->matrix.starts || (s->x.row_stride == 1 && job->matrix.format == WORD_TYPE));
    int64_t words = PARTS * (p->is_one_vector ? FOLDED_RUN : s->y.columns), sums = tiles * s->y.columns;
    TRY(reserve(bench, PARTIAL_SUMS, sums * sizeof(double) + 3 * words * sizeof(word), &p->partial_sums));
    p->gain = (word *)(p->partial_sums + sums), p->of_other = p->gain + words, p->keep = p->of_other + words;
    for (int64_t k = 0; k < words; k++) {
        coefficients c = coefficients_at(job, k / PARTS % s->y.columns);
        p->gain[k] = c.gain, p->of_other[k] = c.of_other, p->keep[k] = c.keep;
    }
    return PUMICE_OK;
}

// Where a thread's share of the work begins. Each keeps its rows from sweep to sweep, and so in its caches.
static int64_t first_tile(const sweep_job *job, int64_t tiles, int thread, int threads) {
    const int64_t *starts = job->matrix.starts;
    int64_t low = 0, high = tiles, before = (tiles * TILE_ROWS * ROW_COST + job->matrix.entries) * thread / threads;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (middle * TILE_ROWS * ROW_COST + (starts ? starts[middle * TILE_ROWS] : 0) < before)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static pumice_status run_sweep(workbench *bench, const sweep_job *job) {
    const sweep *s = &job->s;
    int64_t tiles = divide_up(s->y.rows, TILE_ROWS), columns = s->y.columns;
    cpu_sweep run = {job};
    TRY(plan_sweep(bench, tiles, &run));
    int64_t cost = (TILE_ROWS + job->matrix.entries / MAX(tiles, 1)) * (2 + columns / 2);
    int threads = threads_for_work(tiles, cost);
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int thread = 0; thread < threads; thread++)
        for (int64_t tile = first_tile(job, tiles, thread, threads), end = first_tile(job, tiles, thread + 1, threads);
             tile < end; tile++)
            sweep_tile(&run, tile);
    if (s->dot == NO_DOT)
        return PUMICE_OK;
    memset(s->sums, 0, columns * sizeof *s->sums);
    for (int64_t tile = 0; tile < tiles; tile++)
        for (int64_t j = 0; j < columns; j++)
            s->sums[j] += run.partial_sums[tile * columns + j];
    for (int64_t j = 0; s->roots && j < columns; j++)
        s->roots[j] = sqrt(s->sums[j]);
    return PUMICE_OK;
}

const operator_kernels TYPED(operator_on_cpu) = {
    run_sweep, randomize, orthogonalize, fix_phases, import_indices, list_segments, survey_matrix, rescale, widen};
