// Sweeps on the CPU. A thread takes a tile of rows, and for each row a run of columns in SIMD registers.
#include "operator/prepare.h"
#include "operator/vectors.h"

#define TILE_ROWS 128
#define WIDEST_RUN 16
// The gathers of an irregular matrix miss the caches, so they are announced this many entries ahead.
#define PREFETCH_ENTRIES 16

// Columns as real numbers: the operations other than the product itself treat the two parts of a complex number alike.
#define RUN_WORDS (PARTS * width)

INLINE void multiply_row(const sparse_rows *a, int64_t row, const word *x, int64_t stride, int width, word *sum) {
    word turned[PARTS * WIDEST_RUN] = {0}; // the imaginary parts of the entries, times x
    for (int64_t e = a->starts[row]; e < a->starts[row + 1]; e++) {
        const word *ahead = x + a->indices[MIN(e + PREFETCH_ENTRIES, a->entries - 1)] * stride;
        for (int k = 0; width > 1 && k < RUN_WORDS; k += ARENA_ALIGNMENT / sizeof(word))
            __builtin_prefetch(ahead + k);
        cplx value = to_complex(value_at(a, e));
        const word *gathered = x + a->indices[e] * stride;
        _Pragma("GCC unroll 4") for (int k = 0; k < RUN_WORDS; k++) {
            sum[k] += value.re * gathered[k];
            if (IS_COMPLEX)
                turned[k] += value.im * gathered[k];
        }
    }
    for (int k = 0; IS_COMPLEX && k < RUN_WORDS; k += 2)
        sum[k] -= turned[k + 1], sum[k + 1] += turned[k];
}

INLINE word *run_at(const pumice_matrix *block, int64_t row, int64_t column) {
    return (word *)block->data + PARTS * (row * block->row_stride + column);
}

INLINE void sweep_run(const sweep_job *job, int64_t tile, int64_t column, int width, double *partial_sums) {
    static const word zeros[PARTS * WIDEST_RUN];
    const sweep *s = &job->s;
    word gain[PARTS * WIDEST_RUN], of_other[PARTS * WIDEST_RUN], keep[PARTS * WIDEST_RUN], weight = (word)job->weight;
    double dots[PARTS * WIDEST_RUN] = {0};
    for (int k = 0; k < RUN_WORDS; k++) {
        coefficients c = coefficients_at(job, column + k / PARTS);
        gain[k] = c.gain, of_other[k] = c.of_other, keep[k] = c.keep;
    }
    bool has_other = reads_other(job), has_old = s->keep.times != 0;
    for (int64_t row = tile * TILE_ROWS; row < MIN((tile + 1) * TILE_ROWS, s->y.rows); row++) {
        word sum[PARTS * WIDEST_RUN] = {0}, *y = run_at(&s->y, row, column);
        if (job->matrix.starts)
            multiply_row(&job->matrix, row, run_at(&s->x, 0, column), PARTS * s->x.row_stride, width, sum);
        const word *addend = job->addend ? (const word *)job->addend + PARTS * (row * s->y.columns + column) : zeros;
        const word *other = has_other ? run_at(&s->other, row, column) : zeros, *old = has_old ? y : zeros;
        _Pragma("GCC unroll 4") for (int k = 0; k < RUN_WORDS; k++) sum[k] =
            (weight * sum[k] + addend[k]) * gain[k] + old[k] * keep[k] + other[k] * of_other[k];
        if (s->dot == DOT_WITH_OTHER)
            _Pragma("GCC unroll 4") for (int k = 0; k < RUN_WORDS; k++) dots[k] += (double)sum[k] * other[k];
        else
            _Pragma("GCC unroll 4") for (int k = 0; k < RUN_WORDS; k++) dots[k] += (double)sum[k] * sum[k];
        if (!s->discards)
            memcpy(y, sum, RUN_WORDS * sizeof *sum);
    }
    for (int k = 0; k < width; k++)
        partial_sums[column + k] = IS_COMPLEX ? dots[2 * k] + dots[2 * k + 1] : dots[k];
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
