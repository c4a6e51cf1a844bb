// Selection on the CPU: short rows go one to a thread, and the threads share the pass over a long one.
#include "backend/for_each.h"
#include "select/keys.h"

#define RUN 256
#define PIECE (64 * RUN)
// An allocation would show in the time for so few keys.
#define STACK_KEYS 2048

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

// ---- Keys in memory of our own are narrowed between splitters, by loops that are vectorised ----

// The keys that one word of marks covers.
#define MARKED REAL_BITS
// Up to so many are simply compared with one another.
#define FEW_KEYS (2048 / REAL_BITS)
// From so many, splitters come from a sample of FEW_KEYS; below, from a smaller one.
#define MANY_KEYS 1024
#define SMALL_SAMPLE 16
// Keys are counted in their own type.
#define MOST_COUNTED LAST_KEY

// Flipping the top bit gives signed numbers in the same order, which every vector unit can compare.
INLINE word_bits ordered(key k) { return (word_bits)(k ^ SIGN_BIT); }

#define WIDTH (256 / REAL_BITS)
typedef word_bits key_vector __attribute__((vector_size(WIDTH * sizeof(key))));

// The largest key that has at most `rank` below it, for each of two ranks. There is room for two vectors more.
INLINE void rank_few(key *keys, int count, const int64_t ranks[2], key found[2]) {
    key_vector lowest = (key_vector){0} + ordered(0), best[2] = {lowest, lowest};
    word_bits *signed_keys = (word_bits *)keys;
    for (int i = 0; i < count; i++)
        signed_keys[i] = ordered(keys[i]);
    for (int i = 0; i < 2 * WIDTH; i++)
        signed_keys[count + i] = ordered(LAST_KEY);
    for (int first = 0; first < count; first += 2 * WIDTH) {
        key_vector own[2], below[2] = {0};
        memcpy(own, signed_keys + first, sizeof own);
        for (int j = 0; j < count; j++)
            below[0] -= own[0] > signed_keys[j], below[1] -= own[1] > signed_keys[j];
        UNROLLED
        for (int k = 0; k < 4; k++) {
            key_vector is_better = (own[k / 2] > best[k % 2]) & (below[k / 2] <= (word_bits)ranks[k % 2]);
            best[k % 2] = (own[k / 2] & is_better) | (best[k % 2] & ~is_better);
        }
    }
    UNROLLED
    for (int side = 0; side < 2; side++) {
        word_bits largest = best[side][0];
        UNROLLED
        for (int i = 1; i < WIDTH; i++)
            largest = MAX(largest, best[side][i]);
        found[side] = (key)largest ^ SIGN_BIT;
    }
}

// The one of three ranges that holds the rank. The middle one reaches about a standard deviation to either side.
INLINE key_range choose_range(const key *keys, int64_t count, int64_t rank) {
    key sample[FEW_KEYS + MARKED], splitters[2];
    int size = count < MANY_KEYS ? SMALL_SAMPLE : FEW_KEYS, reach = size / 16 + 1;
    for (int64_t i = 0, step = count / size; i < size; i++)
        sample[i] = keys[i * step + step / 2];
    int64_t centre = rank * size / count;
    rank_few(sample, size, (int64_t[]){centre - reach, centre + reach}, splitters);
    key low = splitters[0], high = centre + reach < size ? splitters[1] : LAST_KEY, below = 0, above = 0;
#pragma omp simd reduction(+ : below, above)
    for (int64_t i = 0; i < count; i++)
        below += ordered(keys[i])<ordered(low), above += ordered(keys[i])> ordered(high);
    return rank < (int64_t)below           ? (key_range){0, low - 1, rank}
           : rank < count - (int64_t)above ? (key_range){low, high, rank - (int64_t)below}
                                           : (key_range){high + 1, LAST_KEY, rank - (count - (int64_t)above)};
}

INLINE int64_t keep_range(key *keys, int64_t count, key_range r) {
    int64_t kept = 0;
    for (int64_t first = 0; first < count; first += MARKED) {
        key marks = 0;
#pragma omp simd reduction(| : marks)
        for (key i = 0; i < MARKED; i++)
            marks |= (key)(ordered(keys[first + i] - r.low) <= ordered(r.high - r.low)) << i;
        for (marks &= LAST_KEY >> MAX(first + MARKED - count, 0); marks; marks &= marks - 1)
            keys[kept++] = keys[first + __builtin_ctzll(marks)];
    }
    return kept;
}

// `keys` has room for MARKED more than the source, which may be there already. Histograms take over where the
// splitters fail three times, so the time is linear whatever the order.
FOR_EACH_VECTOR_UNIT static key find_by_splitters(key_source s, int64_t rank, key *keys) {
    if (s.keys) {
        memmove(keys, s.keys, s.count * sizeof *keys);
    } else if (s.stride == 1) {
#pragma omp simd
        for (int64_t i = 0; i < s.count; i++)
            keys[i] = key_of(s.values[i], s.magnitude);
    } else {
#pragma omp simd
        for (int64_t i = 0; i < s.count; i++)
            keys[i] = key_of(s.values[i * s.stride], s.magnitude);
    }
    int64_t count = s.count;
    for (int failures = 0; count > FEW_KEYS;) {
        key_range r = choose_range(keys, count, rank);
        if (r.low == r.high)
            return r.low;
        int64_t kept = keep_range(keys, count, r);
        if ((failures += 4 * kept > 3 * count) == 3)
            return find_key(stored_keys(keys, kept), r, keys, kept + 1);
        count = kept, rank = r.rank;
    }
    key found[2];
    rank_few(keys, (int)count, (int64_t[]){rank, rank}, found);
    return found[0];
}

// ---- Many short rows go one to a lane through a sorting network ----

#define NETWORK_KEYS 128
#define MOST_COMPARATORS 1471 // for so many keys
#define NETWORK_ROWS (2 * WIDTH)

typedef struct {
    uint8_t pairs[MOST_COMPARATORS][2];
    int first, end;
} network;

// Batcher's merge exchange, without the comparators that cannot change the key of that rank.
static void build_network(network *w, int n, int rank) {
    int half = 1;
    while (2 * half < n)
        half *= 2;
    w->end = 0;
    for (int p = half; p > 0; p /= 2)
        for (int q = half, r = 0, d = p; d > 0; d = q - p, q /= 2, r = p)
            for (int i = 0; i + d < n; i++)
                if ((i & p) == r)
                    w->pairs[w->end][0] = (uint8_t)i, w->pairs[w->end++][1] = (uint8_t)(i + d);
    bool matters[NETWORK_KEYS] = {false};
    matters[rank] = true;
    w->first = w->end;
    for (int k = w->end - 1; k >= 0; k--) {
        const uint8_t *pair = w->pairs[k];
        if (matters[pair[0]] || matters[pair[1]]) {
            matters[pair[0]] = matters[pair[1]] = true;
            memmove(w->pairs[--w->first], pair, sizeof *w->pairs);
        }
    }
}

// The last row stands for those past the end.
FOR_EACH_VECTOR_UNIT static void select_by_network(const select_job *job, const network *w, int64_t first) {
    _Alignas(ARENA_ALIGNMENT) word_bits keys[NETWORK_KEYS][NETWORK_ROWS];
    scalar values[NETWORK_KEYS][NETWORK_ROWS];
    const select_job own = *job;
    int count = (int)MIN(NETWORK_ROWS, own.x.batch - first);
    for (int lane = 0; lane < NETWORK_ROWS; lane++) {
        key_source s = row_source(&own, first + MIN(lane, count - 1));
        for (int i = 0; i < s.count; i++)
            values[i][lane] = s.values[i * s.stride];
    }
    for (int i = 0; i < own.x.rows; i++) {
#pragma omp simd
        for (int lane = 0; lane < NETWORK_ROWS; lane++)
            keys[i][lane] = ordered(key_of(values[i][lane], own.magnitude));
    }
    for (int k = w->first; k < w->end; k++) {
        word_bits *restrict low = keys[w->pairs[k][0]], *restrict high = keys[w->pairs[k][1]];
#pragma omp simd simdlen(NETWORK_ROWS)
        for (int lane = 0; lane < NETWORK_ROWS; lane++) {
            word_bits x = low[lane], y = high[lane];
            low[lane] = MIN(x, y), high[lane] = MAX(x, y);
        }
    }
    for (int lane = 0; lane < count; lane++)
        store_result(&own, first + lane, (key)keys[own.rank][lane] ^ SIGN_BIT);
}

// ---- Rows ----

typedef struct {
    const select_job *job;
    key *keys;
    key_source row;
    census *found;
    const network *network;
} cpu_run;

// A thread's keys start on a cache line of their own.
static int64_t room_for(int64_t keys) { return (int64_t)round_up(keys + MARKED, MARKED); }
static bool suits_network(const select_job *job) {
    return job->x.rows <= NETWORK_KEYS && job->x.batch >= 2 * NETWORK_ROWS;
}

static int64_t rows_per_item(const select_job *job) {
    return divide_up(RUN, job->x.rows) * (suits_network(job) ? NETWORK_ROWS : 1);
}

static void select_short_rows(int64_t item, int thread, void *argument) {
    const cpu_run *run = argument;
    const select_job job = *run->job;
    key *keys = run->keys + thread * room_for(job.x.rows);
    int64_t first = item * rows_per_item(&job), end = MIN(first + rows_per_item(&job), job.x.batch);
    if (job.x.rows == 1 && !job.magnitude && job.x.batch_stride == 1 && job.result.batch_stride == 1) {
        memcpy((word *)job.result.data + first, (const word *)job.x.data + first, (end - first) * sizeof(word));
        return;
    }
    for (int64_t row = first; run->network && row < end; row += NETWORK_ROWS)
        select_by_network(&job, run->network, row);
    for (int64_t row = first; !run->network && row < end; row++)
        store_result(&job, row, find_by_splitters(row_source(&job, row), job.rank, keys));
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
        else if (length == RUN)
            for (int i = 0; i < RUN; i++)
                keys[i] = key_of(s.values[(first + i) * s.stride], s.magnitude);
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
    key *sample = keys + room_for(job->capacity), *spare = sample + job->samples;
    for (int64_t i = 0; i < job->samples; i++)
        sample[i] = sampled_key(row, i, job->samples);
    census found = {{0, LAST_KEY}};
    for (int side = 0; side < 2; side++) {
        int64_t rank = splitter_rank(job, job->approximate ? 0 : 2 * side - 1);
        if (rank >= 0 && rank < job->samples)
            found.splitters[side] = find_by_splitters(stored_keys(sample, job->samples), rank, spare);
    }
    if (job->approximate)
        return found.splitters[0];
    cpu_run run = {job, keys, row, &found};
    (void)for_each(ctx, divide_up(row.count, PIECE), PIECE, split_piece, run);
    key_range r;
    if (range_after(found, job->rank, job->capacity, &r) && found.between <= MOST_COUNTED)
        return find_by_splitters(stored_keys(keys, (int64_t)found.between), r.rank, keys);
    return find_key(row, r, keys, job->capacity + 1);
}

pumice_status TYPED(select_on_cpu)(pumice_context *ctx, const select_job *job) {
    SCRATCH(memory, ctx);
    _Alignas(ARENA_ALIGNMENT) key few[STACK_KEYS];
    cpu_run run = {job, few};
    int threads = threads_for_work(job->x.batch, 4 * (double)job->x.rows);
    int64_t room =
        job->samples ? room_for(job->capacity) + 2 * room_for(job->samples) : threads * room_for(job->x.rows);
    if (room > STACK_KEYS)
        TRY(TAKE(&memory, run.keys, room));
    network sorter;
    if (!job->samples && suits_network(job))
        build_network(&sorter, (int)job->x.rows, (int)job->rank), run.network = &sorter;
    if (!job->samples)
        parallel_for(divide_up(job->x.batch, rows_per_item(job)), threads, select_short_rows, &run);
    for (int64_t row = 0; job->samples && row < job->x.batch; row++)
        store_result(job, row, select_long_row(ctx, job, row_source(job, row), run.keys));
    return PUMICE_OK;
}
