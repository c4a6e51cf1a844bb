// The stages that bring a matrix into an operator, for either device.
#pragma once

#include "backend/for_each.h"
#include "operator/entries.h"

typedef struct {
    const void *starts, *indices;
    int bits;
    sparse_rows a;
    int32_t *faults;
} import_job;

TEAM_INLINE int64_t given_index(const void *array, int bits, int64_t i) {
    return bits == 32 ? ((const int32_t *)array)[i] : ((const int64_t *)array)[i];
}

TEAM_INLINE void import_row(const import_job *p, int64_t row) {
    int64_t first = given_index(p->starts, p->bits, row), previous = -1;
    int64_t end = row < p->a.rows ? given_index(p->starts, p->bits, row + 1) : p->a.entries;
    bool is_sound = 0 <= first && first <= end && end <= p->a.entries && (row > 0 || first == 0) &&
                    (row < p->a.rows || first == end);
    int32_t faults = is_sound ? 0 : BAD_STARTS;
    p->a.starts[row] = first;
    for (int64_t e = first; is_sound && e < end; e++) {
        int64_t index = given_index(p->indices, p->bits, e);
        faults |= (index < 0 || index >= p->a.columns ? BAD_INDEX : 0) | (index <= previous ? DISORDERED : 0);
        p->a.indices[e] = (int32_t)(previous = index);
    }
    if (faults)
        raise_flags(p->faults, faults);
}

static pumice_status import_indices(pumice_context *ctx, const void *starts, const void *indices, int bits,
                                    sparse_rows a, int32_t *faults) {
    SCRATCH(memory, ctx);
    import_job job = {starts, indices, bits, a};
    TRY(TAKE(&memory, job.faults, 1));
    TRY(clear_bytes(ctx, job.faults, sizeof *faults));
    TRY(for_each(ctx, a.rows + 1, 1 + a.entries / (a.rows + 1), import_row, job));
    return move_bytes(ctx, job.faults, faults, sizeof *faults);
}

typedef struct {
    sparse_rows a;
    int32_t *count; // and after it the reach
} segment_job;

TEAM_INLINE void list_row_segments(const segment_job *p, int64_t row) {
    int bits = p->a.segment_bits;
    int64_t first = divide_up(p->a.starts[row], (int64_t)1 << bits), end = p->a.starts[row + 1] >> bits;
    int32_t place = first < end ? fetch_and_add(p->count, (int32_t)(end - first)) : 0;
    for (int64_t segment = first; segment < end; segment++)
        p->a.segments[place++] = (int32_t)segment;
    if (row == p->a.rows / 2 && p->a.starts[row] < p->a.starts[row + 1])
        p->count[1] = p->a.indices[p->a.starts[row + 1] - 1] - (int32_t)row;
}

static pumice_status list_segments(pumice_context *ctx, sparse_rows *a) {
    SCRATCH(memory, ctx);
    segment_job job = {*a};
    TRY(TAKE(&memory, job.count, 2));
    TRY(clear_bytes(ctx, job.count, 2 * sizeof *job.count));
    TRY(for_each(ctx, a->rows, 1, list_row_segments, job));
    int32_t found[2];
    TRY(move_bytes(ctx, job.count, found, sizeof found));
    a->segment_count = found[0], a->reach = found[1];
    return PUMICE_OK;
}

// A survey is made in shares, which are merged in a fixed order: on the device into this many, and then on the host.
#define MERGED_SHARES 256
#define MOST_SHARES (ON_GPU ? 512 * MERGED_SHARES : MERGED_SHARES)
#define ENTRIES_PER_SHARE 64
#define LONGEST_SUMMED_ROW 1024

typedef struct {
    sparse_rows a;
    survey *shares;
    int64_t count;
} survey_job;

typedef struct {
    int64_t first, end, step;
} progression;

// GPU threads interleave; CPU threads take runs.
TEAM_INLINE progression share_of(int64_t items, int64_t share, int64_t shares) {
    int64_t each = divide_up(items, shares);
    progression interleaved = {share, items, shares}, run = {share * each, MIN(items, (share + 1) * each), 1};
    return ON_GPU ? interleaved : run;
}

TEAM_INLINE scalar diagonal_entry(const sparse_rows *a, int64_t i) {
    if (!a->starts)
        return value_at(a, i * a->columns + i);
    int64_t e = lower_bound(a->indices, a->starts[i], a->starts[i + 1], i);
    return e < a->starts[i + 1] && a->indices[e] == i ? value_at(a, e) : constant(0);
}

// Infinite where it would hold a thread up.
TEAM_INLINE double row_sum(const sparse_rows *a, int64_t i) {
    if (!a->starts || a->starts[i + 1] - a->starts[i] > LONGEST_SUMMED_ROW)
        return INFINITY;
    double sum = 0;
    for (int64_t e = a->starts[i]; e < a->starts[i + 1]; e++)
        sum += abs1(((const scalar *)a->values)[e]);
    return sum;
}

TEAM_INLINE void survey_share(const survey_job *p, int64_t share) {
    survey s = {0};
    progression entries = share_of(p->a.entries, share, p->count);
    UNROLLED_BY_4
    for (int64_t e = entries.first; e < entries.end; e += entries.step) {
        scalar value = ((const scalar *)p->a.values)[e];
        s.largest = MAX(s.largest, largest_part(value));
        s.squares += real_dot(value, value);
        s.nonzeros += is_nonzero(value);
        s.has_nonfinite |= !is_finite_scalar(value);
    }
    progression rows = share_of(MIN(p->a.rows, p->a.columns), share, p->count);
    scalar corner = rows.first < rows.end ? diagonal_entry(&p->a, 0) : constant(0);
    for (int64_t i = rows.first; i < rows.end; i += rows.step) {
        scalar value = diagonal_entry(&p->a, i);
        s.trace += real_part(value);
        s.diagonal_nonzeros += is_nonzero(value);
        s.diagonal_varies |= is_nonzero(subtract(value, corner));
        s.row_sum = fmax(s.row_sum, row_sum(&p->a, i));
    }
    s.corner[0] = to_complex(corner).re, s.corner[1] = to_complex(corner).im;
    p->shares[share] = s;
}

INLINE void merge_surveys(survey *shares, int64_t count, int64_t step) {
    survey s = shares[0];
    for (int64_t k = step; k < count; k += step) {
        s.largest = MAX(s.largest, shares[k].largest);
        s.row_sum = MAX(s.row_sum, shares[k].row_sum);
        s.squares += shares[k].squares;
        s.trace += shares[k].trace;
        s.nonzeros += shares[k].nonzeros;
        s.diagonal_nonzeros += shares[k].diagonal_nonzeros;
        s.has_nonfinite |= shares[k].has_nonfinite;
        s.diagonal_varies |= shares[k].diagonal_varies;
    }
    shares[0] = s;
}

TEAM_INLINE void merge_share(const survey_job *p, int64_t share) {
    merge_surveys(p->shares + share, p->count - share, MERGED_SHARES);
}

static pumice_status survey_matrix(pumice_context *ctx, sparse_rows a, survey *found) {
    SCRATCH(memory, ctx);
    survey_job job = {a, NULL, MIN(1 + (a.entries + a.rows) / ENTRIES_PER_SHARE, MOST_SHARES)};
    survey merged[MERGED_SHARES];
    int64_t count = MIN(job.count, MERGED_SHARES);
    TRY(TAKE(&memory, job.shares, job.count));
    TRY(for_each(ctx, job.count, 4 * a.entries / job.count, survey_share, job));
    TRY(for_each(ctx, count, 1, merge_share, job));
    TRY(move_bytes(ctx, job.shares, merged, count * sizeof *merged));
    merge_surveys(merged, count, 1);
    *found = merged[0];
    return PUMICE_OK;
}

typedef struct {
    word *parts;
    int exponent;
    bool conjugates;
    pumice_type format;
    void *codes;
} rescale_job;

TEAM_INLINE void rescale_part(const rescale_job *p, int64_t i) {
    wide_power power = wide_power_of_two(p->exponent);
    word x = p->parts[i] * power.first * power.second * (IS_COMPLEX && p->conjugates && i % 2 ? -1 : 1);
    if (p->codes && p->format == PUMICE_FLOAT32)
        ((float *)p->codes)[i] = (float)x;
    else if (p->codes)
        store_narrow(p->format, p->codes, i, x);
    p->parts[i] = p->codes ? x - load_part(p->format, p->codes, i) : x;
}

static pumice_status rescale(pumice_context *ctx, sparse_rows a, int exponent, bool conjugates, pumice_type format,
                             void *codes) {
    rescale_job job = {(word *)a.values, exponent, conjugates, format, codes};
    return for_each(ctx, PARTS * a.entries, 4, rescale_part, job);
}

typedef struct {
    sparse_rows a;
    int64_t first;
    scalar *wide;
} widen_job;

TEAM_INLINE void widen_entry(const widen_job *p, int64_t e) { p->wide[e] = value_at(&p->a, p->first + e); }

static pumice_status widen(pumice_context *ctx, sparse_rows a, int64_t first, int64_t count, void *wide) {
    widen_job job = {a, first, (scalar *)wide};
    return for_each(ctx, count, 4, widen_entry, job);
}
