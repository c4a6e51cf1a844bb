// ParILUT's outer loop: add candidates, sweep, select a threshold, remove, sweep. Compiled for either device.
#pragma once

#include "ilu/rows.h"
#include "select/select.h"

// A sum of prefixes is made in runs of this length, and the sums of the runs likewise.
#define SCAN_RUN 64
// Each sweep carries the pivots one row further along a chain of dependencies.
#define CLOSING_SWEEPS 2

typedef struct {
    int64_t *items, *totals, count;
} scan_job;

TEAM_INLINE void add_up_run(const scan_job *p, int64_t run) {
    int64_t total = 0;
    for (int64_t i = run * SCAN_RUN; i < MIN((run + 1) * SCAN_RUN, p->count); i++)
        total += p->items[i];
    p->totals[run] = total;
}

TEAM_INLINE void scan_run(const scan_job *p, int64_t run) {
    int64_t before = p->totals ? p->totals[run] : 0;
    for (int64_t i = run * SCAN_RUN; i < MIN((run + 1) * SCAN_RUN, p->count); i++)
        before += p->items[i], p->items[i] = before - p->items[i];
}

// Replaces each item by the sum of those before it.
static pumice_status scan(pumice_context *ctx, int64_t *items, int64_t count) {
    SCRATCH(memory, ctx);
    scan_job job = {items, NULL, count};
    int64_t runs = divide_up(count, SCAN_RUN);
    if (runs > 1) {
        TRY(TAKE(&memory, job.totals, runs));
        TRY(for_each(ctx, runs, SCAN_RUN, add_up_run, job));
        TRY(scan(ctx, job.totals, runs));
    }
    return for_each(ctx, runs, SCAN_RUN, scan_run, job);
}

// The first factors are A's own triangles, with a place for every diagonal entry.
TEAM_INLINE void count_first_row(const ilu_state *s, int64_t row) {
    s->starts[row] = 0;
    if (row == s->a.rows)
        return;
    int64_t first = s->a.starts[row], end = s->a.starts[row + 1], e = lower_bound(s->a.indices, first, end, row);
    bool has_diagonal = e < end && s->a.indices[e] == row;
    s->starts[row] = end - first + !has_diagonal;
    s->diagonals[row] = (int32_t)(e - first);
    row_scale of_row = scale_of_row(s, row);
    set_pivot(s, row, add(has_diagonal ? value_at(&s->a, e) : constant(0), of_row.shift), of_row);
}

TEAM_INLINE void fill_first_row(const ilu_state *s, int64_t row) {
    int64_t e = s->a.starts[row], end = s->a.starts[row + 1];
    for (int64_t p = s->starts[row]; p < s->starts[row + 1]; p++) {
        int32_t column = s->indices[p] = p == s->starts[row] + s->diagonals[row] ? (int32_t)row : s->a.indices[e];
        scalar value = e < end && s->a.indices[e] == column ? value_at(&s->a, e++) : constant(0);
        s->values[p] = column < row ? multiply(value, s->pivots[column].inverse) : value;
    }
}

typedef enum { BOTH_FACTORS, UNIT_LOWER, UPPER_FACTOR, CHOLESKY_FACTOR } factor_part;

// Copies a part of the wide rows, without the entries at or below the threshold.
typedef struct {
    ilu_state s;
    factor_part part;
    int64_t *starts;
    int32_t *short_starts, *indices;
    scalar *values;
    real scale;
    const int32_t *order; // where each row goes
} removal;

TEAM_INLINE int64_t new_row(const removal *r, int64_t row) {
    return r->order && row < r->s.a.rows ? r->order[row] : row;
}

TEAM_INLINE bool is_kept(const removal *r, int64_t row, int64_t place) {
    int32_t column = r->s.wide_indices[place];
    return r->s.magnitudes[place] > *r->s.threshold &&
           (r->part == BOTH_FACTORS || (r->part == UPPER_FACTOR ? column >= row : column <= row));
}

TEAM_INLINE void count_kept(const removal *r, int64_t row) {
    int count = 0;
    for (int p = 0; row < r->s.a.rows && p < r->s.wide_lengths[row]; p++)
        count += is_kept(r, row, wide_start(&r->s, row) + p);
    r->starts[new_row(r, row)] = count;
}

// The Cholesky factor is L √D.
TEAM_INLINE void copy_kept(const removal *r, int64_t row) {
    int64_t to = r->starts[new_row(r, row)];
    if (r->short_starts)
        r->short_starts[new_row(r, row)] = (int32_t)to;
    for (int p = 0; row < r->s.a.rows && p < r->s.wide_lengths[row]; p++) {
        int64_t place = wide_start(&r->s, row) + p;
        if (!is_kept(r, row, place))
            continue;
        int32_t column = r->indices[to] = r->s.wide_indices[place];
        scalar value = r->s.wide_values[place];
        if (r->part == BOTH_FACTORS && column == row)
            r->s.diagonals[row] = (int32_t)(to - r->starts[row]);
        if (r->part == CHOLESKY_FACTOR)
            value = scale(column == row ? constant(1) : value, r->s.pivots[column].root);
        r->values[to++] = r->part == UNIT_LOWER && column == row ? constant(1) : scale(value, r->scale);
    }
}

static pumice_status count_part(pumice_context *ctx, removal r, double row_length, int64_t *entries) {
    TRY(for_each(ctx, r.s.a.rows + 1, 2 * row_length, count_kept, r));
    TRY(scan(ctx, r.starts, r.s.a.rows + 1));
    return move_bytes(ctx, r.starts + r.s.a.rows, entries, sizeof *entries);
}

static pumice_status export_part(pumice_context *ctx, removal r, double row_length, pumice_factor *made) {
    int64_t entries, n = r.s.a.rows;
    TRY(count_part(ctx, r, row_length, &entries));
    TRY(take_lasting_block(ctx, PUMICE_INT32, n + 1, &made->starts));
    TRY(take_lasting_block(ctx, PUMICE_INT32, entries, &made->indices));
    TRY(take_lasting_block(ctx, SCALAR_TYPE, entries, &made->values));
    r.short_starts = (int32_t *)made->starts.data, r.indices = (int32_t *)made->indices.data;
    r.values = (scalar *)made->values.data;
    return for_each(ctx, n + 1, 2 * row_length, copy_kept, r);
}

// At most `budget` of the magnitudes exceed it. The diagonal's are infinite, and the budget has room for them.
static pumice_status set_threshold(pumice_context *ctx, const ilu_state *s, int64_t entries, int64_t budget) {
    int64_t places = 2 * entries + EXTRA_CANDIDATES * s->a.rows;
    if (budget >= places)
        return clear_bytes(ctx, s->threshold, sizeof *s->threshold);
    select_job job = {block_at(s->magnitudes, PUMICE_FLOAT32, ctx->device, places, 1),
                      block_at(s->threshold, PUMICE_FLOAT32, ctx->device, 1, 1), places - budget - 1};
    return run_selection(ctx, job);
}

static void swap_pivots(ilu_state *s) {
    pivot *old = s->pivots;
    s->pivots = s->new_pivots, s->new_pivots = old;
}

static pumice_status take_state(scratch *memory, int64_t most_entries, ilu_state *s) {
    int64_t n = s->a.rows, places = 2 * most_entries + EXTRA_CANDIDATES * n;
    TRY(TAKE(memory, s->starts, n + 1));
    TRY(TAKE(memory, s->indices, most_entries));
    TRY(TAKE(memory, s->diagonals, n));
    TRY(TAKE(memory, s->values, places));
    TRY(TAKE(memory, s->pivots, n));
    TRY(TAKE(memory, s->new_pivots, n));
    TRY(TAKE(memory, s->wide_lengths, n));
    TRY(TAKE(memory, s->wide_indices, places));
    TRY(TAKE(memory, s->wide_values, places));
    TRY(TAKE(memory, s->magnitudes, places));
    TRY(TAKE(memory, s->threshold, 1));
    TRY(TAKE(memory, s->streams, most_entries));
    TRY(TAKE(memory, s->best, places - most_entries));
    return TAKE(memory, s->cursors, most_entries);
}

static pumice_status open_fault(scratch *memory, int32_t **failed_row) {
    int32_t none = INT32_MAX;
    TRY(TAKE(memory, *failed_row, 1));
    return move_bytes(memory->ctx, &none, *failed_row, sizeof none);
}

static pumice_status read_fault(pumice_context *ctx, const int32_t *on_device, int32_t *failed_row) {
    TRY(move_bytes(ctx, on_device, failed_row, sizeof *failed_row));
    *failed_row = *failed_row == INT32_MAX ? -1 : *failed_row;
    return PUMICE_OK;
}

static pumice_status factor_matrix(pumice_context *ctx, const ilu_job *job, int32_t *failed_row) {
    SCRATCH(memory, ctx);
    ilu_state s = {job->a, job->is_cholesky, true, false, (real)job->shift};
    int64_t n = job->a.rows, budget = job->is_cholesky ? 2 * job->budget - n : job->budget, entries, *new_starts;
    double length = (double)MAX(budget, job->a.entries) / (double)MAX(n, 1);
    TRY(take_state(&memory, MAX(budget, job->a.entries + n), &s));
    TRY(TAKE(&memory, new_starts, n + 1));
    if (ON_GPU && job->order) // such matrices are too far from diagonal dominance for independent rows
        TRY(TAKE(&memory, s.is_swept, n + 1));
    TRY(open_fault(&memory, &s.failed_row));
    TRY(for_each(ctx, n + 1, length, count_first_row, s));
    TRY(scan(ctx, s.starts, n + 1));
    swap_pivots(&s);
    TRY(for_each(ctx, n, length, fill_first_row, s));
    TRY(move_bytes(ctx, s.starts + n, &entries, sizeof entries));

    for (int step = 1; step <= job->steps; step++) {
        TRY(for_each(ctx, n, 8 * length * length, widen_row, s));
        swap_pivots(&s);
        TRY(set_threshold(ctx, &s, entries, budget));
        removal r = {s, BOTH_FACTORS, new_starts, NULL, s.indices, s.values, 1};
        TRY(count_part(ctx, r, length, &entries));
        TRY(for_each(ctx, n, 2 * length, copy_kept, r));
        new_starts = s.starts, s.starts = r.starts;
        for (int sweeps = step < job->steps ? 1 : CLOSING_SWEEPS; sweeps > 0; sweeps--) {
            if (s.is_swept)
                TRY(clear_bytes(ctx, s.is_swept, (n + 1) * sizeof *s.is_swept));
            TRY(for_each(ctx, divide_up(n, SWEEP_RUN), SWEEP_RUN * length * length, sweep_rows, s));
            scalar *old = s.values;
            s.values = s.wide_values, s.wide_values = old;
            swap_pivots(&s);
        }
        TRY(poll_progress(ctx, (double)step / job->steps));
    }

    s.adds_candidates = false, s.is_last = true;
    TRY(for_each(ctx, n, length * length, widen_row, s));
    swap_pivots(&s);
    TRY(read_fault(ctx, s.failed_row, failed_row));
    if (*failed_row >= 0)
        return PUMICE_OK;
    TRY(set_threshold(ctx, &s, entries, job->budget));
    removal lower = {s, job->is_cholesky ? CHOLESKY_FACTOR : UNIT_LOWER, new_starts},
            upper = {s, UPPER_FACTOR, new_starts};
    lower.scale = job->is_cholesky ? (real)sqrt(job->scale) : 1, upper.scale = (real)job->scale;
    lower.order = job->order;
    TRY(export_part(ctx, lower, length, job->lower));
    return job->is_cholesky ? PUMICE_OK : export_part(ctx, upper, length, job->upper);
}

TEAM_INLINE void check_row(const ilu_state *s, int64_t row) {
    if (scale_of_row(s, row).largest == 0)
        lower_to(s->failed_row, (int32_t)row);
}

static pumice_status find_empty_row(pumice_context *ctx, sparse_rows a, int32_t *failed_row) {
    SCRATCH(memory, ctx);
    ilu_state s = {a};
    TRY(open_fault(&memory, &s.failed_row));
    TRY(for_each(ctx, a.rows, 8, check_row, s));
    return read_fault(ctx, s.failed_row, failed_row);
}
