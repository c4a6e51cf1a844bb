// Selection on the CPU: short rows go one to a thread, and the threads share the pass over a long one.
#include "backend/for_each.h"
#include "select/keys.h"

#define RUN 256
#define PIECE (64 * RUN)

// Once the keys in range fit in `room`, only they are kept, in `spare`; that may be where they already are.
static key find_key(key_source s, key_range r, key *spare, int64_t room) {
    while (r.low < r.high) {
        int digit_bits = MIN(64 - __builtin_clzll(s.count | 7), DIGIT_BITS), shift = shift_for(r, digit_bits), bin = 0;
        int64_t counts[BINS + 1], before = 0, kept = 0;
        memset(counts, 0, sizeof *counts << digit_bits);
        counts[BINS] = 0;
        for (int64_t i = 0; i < s.count; i++) {
            key above = key_at(s, i) - r.low;
            counts[above <= r.high - r.low ? above >> shift : BINS]++;
        }
        while (before + counts[bin] <= r.rank)
            before += counts[bin++];
        r = narrowed(r, shift, bin, before);
        if (counts[bin] >= room)
            continue;
        for (int64_t i = 0; i < s.count; i++) {
            key k = spare[kept] = key_at(s, i);
            kept += k - r.low <= r.high - r.low;
        }
        s = stored_keys(spare, kept);
        r.low = LAST_KEY, r.high = 0;
        for (int64_t i = 0; i < kept; i++)
            r.low = MIN(r.low, spare[i]), r.high = MAX(r.high, spare[i]);
    }
    return r.low;
}

typedef struct {
    const select_job *job;
    key *keys;
    key_source row;
    census *found;
} cpu_run;

static void select_short_row(int64_t row, int thread, void *argument) {
    const cpu_run *run = argument;
    int64_t room = run->job->x.rows + 1;
    key_range all = {0, LAST_KEY, run->job->rank};
    store_result(run->job, row, find_key(row_source(run->job, row), all, run->keys + thread * room, room));
}

// The loops over a whole run have a constant length, and are vectorised.
FOR_EACH_VECTOR_UNIT static void split_piece(const cpu_run *run, int64_t piece) {
    key low = run->found->splitters[0], high = run->found->splitters[1], kept[PIECE + 1], keys[RUN];
    key_source s = run->row;
    key below = 0, at_most_low = 0, at_most_high = 0, count = 0;
    for (int64_t first = piece * PIECE; first < MIN((piece + 1) * PIECE, s.count); first += RUN) {
        key length = (key)MIN(RUN, s.count - first);
        uint8_t is_between[RUN];
        if (length == RUN && s.stride == 1)
            for (int i = 0; i < RUN; i++)
                keys[i] = key_of(s.values[first + i], s.magnitude);
        else
            for (key i = 0; i < RUN; i++)
                keys[i] = i < length ? key_at(s, first + (int64_t)i) : LAST_KEY;
        for (int i = 0; i < RUN; i++) {
            below += keys[i] < low, at_most_low += keys[i] <= low, at_most_high += keys[i] <= high;
            is_between[i] = (keys[i] > low) & (keys[i] < high);
        }
        at_most_low -= low == LAST_KEY ? RUN - length : 0, at_most_high -= high == LAST_KEY ? RUN - length : 0;
        for (int i = 0; i < RUN; i += 64) {
            uint64_t marks = 0;
            for (int byte = 0; byte < 8; byte++) { // the product gathers the low bits of eight bytes
                uint64_t eight;
                memcpy(&eight, is_between + i + 8 * byte, sizeof eight);
                marks |= (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? eight : __builtin_bswap64(eight)) *
                             0x0102040810204080u >>
                         56 << 8 * byte;
            }
            for (; marks; marks &= marks - 1)
                kept[count++] = keys[i + __builtin_ctzll(marks)];
        }
    }
    __atomic_fetch_add(&run->found->below, below, __ATOMIC_RELAXED);
    __atomic_fetch_add(&run->found->at_most_low, at_most_low, __ATOMIC_RELAXED);
    __atomic_fetch_add(&run->found->at_most_high, at_most_high, __ATOMIC_RELAXED);
    int64_t place = (int64_t)__atomic_fetch_add(&run->found->between, count, __ATOMIC_RELAXED);
    if (place + (int64_t)count <= run->job->capacity)
        memcpy(run->keys + place, kept, count * sizeof *kept);
}

static key select_long_row(pumice_context *ctx, const select_job *job, key_source row, key *keys) {
    key *sample = keys + job->capacity + 1, *spare = sample + job->samples;
    for (int64_t i = 0; i < job->samples; i++)
        sample[i] = sampled_key(row, i, job->samples);
    census found = {{0, LAST_KEY}};
    for (int side = 0; side < 2; side++) {
        key_range r = {0, LAST_KEY, splitter_rank(job, job->approximate ? 0 : 2 * side - 1)};
        if (r.rank >= 0 && r.rank < job->samples)
            found.splitters[side] = find_key(stored_keys(sample, job->samples), r, spare, job->samples + 1);
    }
    if (job->approximate)
        return found.splitters[0];
    cpu_run run = {job, keys, row, &found};
    (void)for_each(ctx, divide_up(row.count, PIECE), PIECE, split_piece, run);
    key_range r;
    bool is_kept = range_after(found, job->rank, job->capacity, &r);
    return find_key(is_kept ? stored_keys(keys, (int64_t)found.between) : row, r, keys, job->capacity + 1);
}

pumice_status TYPED(select_on_cpu)(pumice_context *ctx, const select_job *job) {
    SCRATCH(memory, ctx);
    cpu_run run = {job};
    int threads = threads_for_work(job->x.batch, 4 * (double)job->x.rows);
    TRY(TAKE(&memory, run.keys, job->samples ? job->capacity + 2 * (job->samples + 1) : threads * (job->x.rows + 1)));
    if (!job->samples)
        parallel_for(job->x.batch, threads, select_short_row, &run);
    for (int64_t row = 0; job->samples && row < job->x.batch; row++)
        store_result(job, row, select_long_row(ctx, job, row_source(job, row), run.keys));
    return PUMICE_OK;
}
