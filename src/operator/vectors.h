// Random blocks, reorthogonalisation and the phases of eigenvectors, for either device.
#pragma once

#include "backend/for_each.h"
#include "core/anchor.h"
#include "core/random.h"
#include "operator/entries.h"

// The columns of one item: on the GPU one sector of memory.
#define RANDOM_RUN (ON_GPU ? 32 / (int)sizeof(scalar) : 64)

typedef struct {
    pumice_matrix x;
    distribution kind;
    uint64_t key;
    int64_t first, first_row;
    int runs; // in a row
} random_job;

// One hash gives the signs of 64 columns.
TEAM_INLINE void randomize_run(const random_job *p, int64_t item) {
    int64_t row = item / p->runs, first = item % p->runs * RANDOM_RUN;
    scalar *x = (scalar *)p->x.data + row * p->x.row_stride;
    uint64_t of_row = random_bits(p->key, p->first_row + row), signs = 0;
    for (int64_t j = first; j < MIN(first + RANDOM_RUN, p->x.columns); j++) {
        uint64_t column = p->first + j;
        if (p->kind == SIGNS) {
            signs = j == first || column % 64 == 0 ? random_bits(of_row, column / 64) : signs;
            x[j] = constant((word)(1 - 2 * (int)(signs >> column % 64 & 1)));
        } else {
            uint64_t bits = random_bits(of_row, column);
            x[j] = from_complex(complex_scale(complex_of((word)(int32_t)bits, (word)(int32_t)(bits >> 32)), 0x1p-31f));
        }
    }
}

static pumice_status randomize(workbench *bench, pumice_matrix x, distribution kind, uint64_t seed, int64_t first) {
    random_job job = {
        x, kind, random_bits(seed, kind), first, bench->spread.first_row, (int)divide_up(x.columns, RANDOM_RUN)};
    return for_each(bench->ctx, x.rows * job.runs, 4 * x.columns, randomize_run, job);
}

typedef struct {
    pumice_matrix basis, y;
    const double *norms;
    scalar *components;
} projection_job;

TEAM_INLINE void find_component(const projection_job *p, int64_t item) {
    int64_t member = item / p->y.columns, j = item % p->y.columns;
    const scalar *v = (const scalar *)p->basis.data + entry_index(&p->basis, member, 0, j);
    scalar sum = constant(0);
    UNROLLED_BY_4
    for (int64_t i = 0; i < p->y.rows; i++)
        sum = add_product(sum, conjugate(v[i * p->basis.row_stride]),
                          ((const scalar *)p->y.data)[i * p->y.row_stride + j]);
    factor over_norm = {1, NULL, p->norms};
    p->components[item] = scale(scale(sum, factor_at(over_norm, item)), factor_at(over_norm, item));
}

TEAM_INLINE void remove_components(const projection_job *p, int64_t item) {
    int64_t i = item / p->y.columns, j = item % p->y.columns;
    scalar *y = (scalar *)p->y.data + i * p->y.row_stride + j, rest = *y;
    for (int64_t member = 0; member < p->basis.batch; member++)
        rest = subtract_product(rest, ((const scalar *)p->basis.data)[entry_index(&p->basis, member, i, j)],
                                p->components[member * p->y.columns + j]);
    *y = rest;
}

static pumice_status orthogonalize(workbench *bench, pumice_matrix basis, const double *norms, pumice_matrix y) {
    pumice_context *ctx = bench->ctx;
    SCRATCH(memory, ctx);
    projection_job job = {basis, y, norms};
    TRY(TAKE(&memory, job.components, basis.batch * y.columns));
    TRY(for_each(ctx, basis.batch * y.columns, y.rows, find_component, job));
    TRY(reduce_block(bench, block_at(job.components, y.type, y.location, basis.batch, y.columns), PUMICE_REDUCE_SUM));
    return for_each(ctx, y.rows * y.columns, basis.batch, remove_components, job);
}

#define PHASE_RUN 512

typedef struct {
    pumice_matrix x;
    real gain, *largest; // squared, in each run of rows of each column
    scalar *turns;
    double *peaks, *anchors; // of each column: the largest square, and minus the row that becomes real
    int64_t first_row;
} phase_job;

TEAM_INLINE scalar *entry_of(const phase_job *p, int64_t row, int64_t column) {
    return (scalar *)p->x.data + row * p->x.row_stride + column;
}

TEAM_INLINE void find_largest(const phase_job *p, int64_t item) {
    int64_t first = item / p->x.columns * PHASE_RUN, column = item % p->x.columns;
    real largest = 0;
    for (int64_t row = first; row < MIN(first + PHASE_RUN, p->x.rows); row++)
        largest = real_max(largest, abs_squared(*entry_of(p, row, column)));
    p->largest[item] = largest;
}

TEAM_INLINE void find_peak(const phase_job *p, int64_t column) {
    real peak = 0;
    for (int64_t run = 0; run * PHASE_RUN < p->x.rows; run++)
        peak = real_max(peak, p->largest[run * p->x.columns + column]);
    p->peaks[column] = peak;
}

TEAM_INLINE void find_anchor(const phase_job *p, int64_t column) {
    real least = anchor_threshold((real)p->peaks[column]);
    int64_t row = 0;
    while (row < p->x.rows && p->largest[row / PHASE_RUN * p->x.columns + column] < least)
        row += PHASE_RUN;
    while (row < p->x.rows && abs_squared(*entry_of(p, row, column)) < least)
        row++;
    p->anchors[column] = row < p->x.rows ? -(double)(p->first_row + row) : -INFINITY;
}

// Zero if another process has the anchor.
TEAM_INLINE void find_turn(const phase_job *p, int64_t column) {
    double row = -p->anchors[column] - (double)p->first_row;
    p->turns[column] = constant(0);
    if (row >= 0 && row < (double)p->x.rows) {
        scalar anchor = *entry_of(p, (int64_t)row, column);
        p->turns[column] = scale(conjugate(anchor), p->gain / real_sqrt(abs_squared(anchor)));
    }
}

TEAM_INLINE void turn_entry(const phase_job *p, int64_t item) {
    int64_t row = item / p->x.columns, column = item % p->x.columns;
    scalar turned = multiply(*entry_of(p, row, column), p->turns[column]);
    bool is_anchor = (double)(p->first_row + row) == -p->anchors[column];
    *entry_of(p, row, column) = is_anchor ? from_real(real_part(turned)) : turned;
}

static pumice_status fix_phases(workbench *bench, pumice_matrix x, double gain) {
    pumice_context *ctx = bench->ctx;
    SCRATCH(memory, ctx);
    phase_job job = {x, (real)gain};
    int64_t runs = divide_up(x.rows, PHASE_RUN);
    job.first_row = bench->spread.first_row;
    TRY(TAKE(&memory, job.largest, runs * x.columns));
    TRY(TAKE(&memory, job.turns, x.columns));
    TRY(TAKE(&memory, job.peaks, x.columns));
    TRY(TAKE(&memory, job.anchors, x.columns));
    TRY(for_each(ctx, runs * x.columns, PHASE_RUN, find_largest, job));
    TRY(for_each(ctx, x.columns, runs, find_peak, job));
    TRY(reduce_block(bench, block_at(job.peaks, PUMICE_FLOAT64, x.location, 1, x.columns), PUMICE_REDUCE_MAX));
    TRY(for_each(ctx, x.columns, runs + PHASE_RUN, find_anchor, job));
    TRY(reduce_block(bench, block_at(job.anchors, PUMICE_FLOAT64, x.location, 1, x.columns), PUMICE_REDUCE_MAX));
    TRY(for_each(ctx, x.columns, 1, find_turn, job));
    TRY(reduce_block(bench, block_at(job.turns, x.type, x.location, 1, x.columns), PUMICE_REDUCE_SUM));
    return for_each(ctx, x.rows * x.columns, 8, turn_entry, job);
}
