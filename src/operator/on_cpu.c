// Sweeps on the CPU. A thread takes a tile of rows, and for each row a run of columns in SIMD registers.
#include "operator/prepare.h"
#include "operator/vectors.h"

#define TILE_ROWS 128
#define WIDEST_RUN 16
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

INLINE void multiply_row(const sparse_rows *a, int64_t row, const word *x, int64_t stride, int width, quad *sum) {
    int quads = QUADS, prefetched = width > 1 ? RUN_WORDS : 0;
    quad turned[MOST_QUADS]; // the imaginary parts of the entries, times x
    UNROLLED
    for (int q = 0; q < quads; q++)
        turned[q] = (quad){0};
    for (int64_t e = a->starts[row], end = a->starts[row + 1]; e < end; e++) {
        const word *ahead = x + a->indices[MIN(e + PREFETCH_ENTRIES, a->entries - 1)] * stride;
        UNROLLED
        for (int k = 0; k < prefetched; k += ARENA_ALIGNMENT / sizeof(word))
            __builtin_prefetch(ahead + k);
        cplx value = to_complex(value_at(a, e));
        UNROLLED
        for (int q = 0; q < quads; q++) {
            quad gathered = QUAD_OF(x + a->indices[e] * stride, q);
            sum[q] += value.re * gathered, turned[q] += value.im * gathered;
        }
    }
    UNROLLED
    for (int q = 0; q < quads; q++)
        if (IS_COMPLEX)
            sum[q] += (quad){-turned[q][1], turned[q][0], -turned[q][3], turned[q][2]};
}

INLINE word *run_at(const pumice_matrix *block, int64_t row, int64_t column) {
    return (word *)block->data + PARTS * (row * block->row_stride + column);
}

INLINE void sweep_run(const sweep_job *job, int64_t tile, int64_t column, int width, double *partial_sums) {
    static const word zeros[PARTS * WIDEST_RUN];
    const sweep *s = &job->s;
    int quads = QUADS;
    quad gain[MOST_QUADS] = {0}, of_other[MOST_QUADS] = {0}, keep[MOST_QUADS] = {0};
    wide_quad dots[MOST_QUADS] = {0};
    for (int k = 0; k < RUN_WORDS; k++) {
        coefficients c = coefficients_at(job, column + k / PARTS);
        gain[k / 4][k % 4] = c.gain, of_other[k / 4][k % 4] = c.of_other, keep[k / 4][k % 4] = c.keep;
    }
    bool has_other = reads_other(job), has_old = s->keep.times != 0;
    for (int64_t row = tile * TILE_ROWS; row < MIN((tile + 1) * TILE_ROWS, s->y.rows); row++) {
        quad sum[MOST_QUADS];
        UNROLLED
        for (int q = 0; q < quads; q++)
            sum[q] = (quad){0};
        if (job->matrix.starts)
            multiply_row(&job->matrix, row, run_at(&s->x, 0, column), PARTS * s->x.row_stride, width, sum);
        word *y = run_at(&s->y, row, column), weight = (word)job->weight;
        const word *addends = job->addend ? (const word *)job->addend + PARTS * (row * s->y.columns + column) : zeros;
        const word *others = has_other ? run_at(&s->other, row, column) : zeros, *olds = has_old ? y : zeros;
        bool stores = !s->discards, pairs = s->dot == DOT_WITH_OTHER;
        UNROLLED
        for (int q = 0; q < quads; q++) {
            quad addend = QUAD_OF(addends, q), other = QUAD_OF(others, q), old = QUAD_OF(olds, q);
            quad result = (weight * sum[q] + addend) * gain[q] + old * keep[q] + other * of_other[q];
            if (!pairs)
                other = result;
            dots[q] += __builtin_convertvector(result, wide_quad) * __builtin_convertvector(other, wide_quad);
            if (stores && width > 1)
                ((stored_quad *)y)[q] = result;
            else if (stores)
                y[IS_COMPLEX] = result[IS_COMPLEX], y[0] = result[0];
        }
    }
    for (int k = 0; k < RUN_WORDS; k += PARTS)
        partial_sums[column + k / PARTS] = dots[k / 4][k % 4] + (IS_COMPLEX ? dots[k / 4][k % 4 + 1] : 0);
}

typedef struct {
    const sweep_job *job;
    double *partial_sums; // of each tile
} cpu_sweep;

FOR_EACH_VECTOR_UNIT static void sweep_tile(const cpu_sweep *p, int64_t tile) {
    int64_t columns = p->job->s.y.columns, column = 0;
    double *partial_sums = p->partial_sums + tile * columns;
    for (; column + WIDEST_RUN <= columns; column += WIDEST_RUN)
        sweep_run(p->job, tile, column, WIDEST_RUN, partial_sums);
    for (; column + 4 <= columns; column += 4)
        sweep_run(p->job, tile, column, 4, partial_sums);
    for (; column < columns; column++)
        sweep_run(p->job, tile, column, 1, partial_sums);
}

static pumice_status run_sweep(workbench *bench, const sweep_job *job) {
    const sweep *s = &job->s;
    int64_t tiles = divide_up(s->y.rows, TILE_ROWS), columns = s->y.columns;
    cpu_sweep run = {job};
    TRY(reserve(bench, PARTIAL_SUMS, tiles * columns * sizeof(double), &run.partial_sums));
    int64_t cost = (TILE_ROWS + job->matrix.entries / MAX(tiles, 1)) * (2 + columns / 2);
    TRY(for_each(bench->ctx, tiles, cost, sweep_tile, run));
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
