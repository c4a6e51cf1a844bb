// Selection on the GPU. A block takes some tiny rows, a short one, or a splitter of a long one. The pass over a long
// row is bound by memory; what follows it is queued for the worst case, and returns at once when the key is known.
#include "backend/cuda/launch.h"
#include "core/team.h"
#include "select/keys.h"

#define MOST_THREADS 1024
#define PASS_THREADS 256
#define KEYS_IN_FLIGHT (sizeof(scalar) == 4 ? 16 : 8)
#define KEPT_KEYS 1024 // by a block, before it reserves their place
#define COUNTED_KEYS_PER_THREAD 16
// Up to this length, comparing all pairs is less work than the histograms.
#define TINY_ROW 64
#define MOST_GRID_ROWS 65535

typedef struct {
    census found;
    key_range range;
    bool is_kept;
    unsigned long long counts[BINS];
} row_state;

typedef struct {
    select_job job;
    row_state *states;
    key *keys; // for each row, those kept and then the sample
    int digit_bits, pass;
} selection_run;

TEAM_INLINE key *keys_of(const selection_run &p, int64_t row) {
    return p.keys + row * (p.job.capacity + p.job.samples);
}

TEAM_INLINE void count_keys(key_source s, key_range r, int digit_bits, int64_t first, int64_t step, unsigned *counts) {
    for (int bin = threadIdx.x; bin < 1 << digit_bits; bin += blockDim.x)
        counts[bin] = 0;
    __syncthreads();
    int shift = shift_for(r, digit_bits);
    UNROLLED_BY_4
    for (int64_t i = first; i < s.count; i += step) {
        key above = key_at(s, i) - r.low;
        if (above <= r.high - r.low)
            atomicAdd(&counts[above >> shift], 1u);
    }
    __syncthreads();
}

// Each thread adds up a run of bins, and the one whose run holds the rank narrows the range for all.
template <typename Count> TEAM_INLINE key_range choose_bin(key_range r, int digit_bits, const Count *counts) {
    __shared__ int64_t of_warp[WARP_WIDTH];
    __shared__ key_range chosen;
    int each = (int)divide_up(1 << digit_bits, blockDim.x), first = threadIdx.x * each, lane = threadIdx.x % WARP_WIDTH;
    int64_t own = 0;
    for (int bin = first; bin < MIN(first + each, 1 << digit_bits); bin++)
        own += counts[bin];
    int64_t through = own;
    for (int distance = 1; distance < WARP_WIDTH; distance *= 2) {
        int64_t earlier = __shfl_up_sync(WHOLE_WARP, through, distance);
        through += lane >= distance ? earlier : 0;
    }
    if (lane == WARP_WIDTH - 1)
        of_warp[threadIdx.x / WARP_WIDTH] = through;
    __syncthreads();
    int64_t before = through - own;
    for (int warp = 0; warp < (int)threadIdx.x / WARP_WIDTH; warp++)
        before += of_warp[warp];
    if (before <= r.rank && r.rank < before + own) {
        while (before + (int64_t)counts[first] <= r.rank)
            before += counts[first++];
        chosen = narrowed(r, shift_for(r, digit_bits), first, before);
    }
    __syncthreads();
    return chosen;
}

TEAM_INLINE key only_key_in(key_source s, key_range r) {
    __shared__ key found;
    for (int64_t i = threadIdx.x; i < s.count; i += blockDim.x)
        if (key k = key_at(s, i); k - r.low <= r.high - r.low)
            found = k;
    __syncthreads();
    return found;
}

TEAM_INLINE key find_key(key_source s, int64_t rank, int digit_bits) {
    unsigned *counts = (unsigned *)dynamic_shared_memory();
    key_range r = {0, LAST_KEY, rank};
    while (r.low < r.high) {
        count_keys(s, r, digit_bits, threadIdx.x, blockDim.x, counts);
        key_range next = choose_bin(r, digit_bits, counts);
        if (counts[(next.low - r.low) >> shift_for(r, digit_bits)] == 1)
            return only_key_in(s, next);
        __syncthreads();
        r = next;
    }
    return r.low;
}

// A thread finds the rank of one key.
static __global__ void select_tiny_rows(const __grid_constant__ selection_run p) {
    int length = (int)p.job.x.rows, seats = PASS_THREADS / length, seat = threadIdx.x / length,
        i = threadIdx.x % length;
    int64_t row = (int64_t)blockIdx.x * seats + seat;
    key *keys = (key *)dynamic_shared_memory() + seat * length;
    bool has_key = seat < seats && row < p.job.x.batch;
    key own = keys[i] = has_key ? key_at(row_source(&p.job, row), i) : 0;
    __syncthreads();
    int rank = 0;
    for (int j = 0; has_key && j < length; j++)
        rank += keys[j] < own || (keys[j] == own && j < i);
    if (has_key && rank == p.job.rank)
        store_result(&p.job, row, own);
}

static __global__ __launch_bounds__(MOST_THREADS) void select_short_rows(const __grid_constant__ selection_run p) {
    key found = find_key(row_source(&p.job, blockIdx.x), p.job.rank, p.digit_bits);
    if (threadIdx.x == 0)
        store_result(&p.job, blockIdx.x, found);
}

static __global__ void take_sample(const __grid_constant__ selection_run p) {
    int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < p.job.samples)
        keys_of(p, blockIdx.y)[p.job.capacity + i] = sampled_key(row_source(&p.job, blockIdx.y), i, p.job.samples);
}

static __global__ __launch_bounds__(MOST_THREADS) void find_splitter(const __grid_constant__ selection_run p) {
    int side = blockIdx.x;
    int64_t rank = splitter_rank(&p.job, p.job.approximate ? 0 : 2 * side - 1);
    key found = side ? LAST_KEY : 0;
    if (rank >= 0 && rank < p.job.samples)
        found = find_key(stored_keys(keys_of(p, blockIdx.y) + p.job.capacity, p.job.samples), rank, DIGIT_BITS);
    if (threadIdx.x == 0)
        p.states[blockIdx.y].found.splitters[side] = found;
    if (threadIdx.x == 0 && p.job.approximate)
        store_result(&p.job, blockIdx.y, found);
}

// Counts the key, and tells whether it lies between the splitters.
TEAM_INLINE unsigned classify(key k, key low, key high, unsigned *counts) {
    counts[0] += k < low, counts[1] += k <= low, counts[2] += k <= high;
    return low < k && k < high;
}

// A warp writes its marked keys straight out, side by side.
TEAM_INLINE void write_marked(const selection_run &p, key_source s, const scalar *mine, unsigned marks, key *out) {
    int lane = threadIdx.x % WARP_WIDTH, count = __popc(marks);
    for (int distance = 1; distance < WARP_WIDTH; distance *= 2)
        count += __shfl_xor_sync(WHOLE_WARP, count, distance);
    unsigned long long *between = &p.states[blockIdx.y].found.between;
    int64_t place = __shfl_sync(WHOLE_WARP, lane == 0 ? atomicAdd(between, (unsigned long long)count) : 0, 0);
    UNROLLED_BY_4
    for (int i = 0; i < KEYS_IN_FLIGHT; i++) {
        unsigned marked = __ballot_sync(WHOLE_WARP, marks >> i & 1);
        int64_t own = place + __popc(marked & ((1u << lane) - 1));
        if (marks >> i & 1 && own < p.job.capacity)
            out[own] = key_of(mine[i * PASS_THREADS * s.stride], s.magnitude);
        place += __popc(marked);
    }
}

// A block takes tiles from all over the row. The keys between the splitters gather in shared memory, and go out as they
// come once that is full. In a sorted row they come all together, and pass it by.
static __global__ __launch_bounds__(PASS_THREADS) void split_row(const __grid_constant__ selection_run p) {
    __shared__ unsigned totals[4];
    __shared__ unsigned long long reserved;
    census *found = &p.states[blockIdx.y].found;
    key low = found->splitters[0], high = found->splitters[1], *kept = (key *)dynamic_shared_memory();
    key *out = keys_of(p, blockIdx.y);
    key_source s = row_source(&p.job, blockIdx.y);
    if (threadIdx.x < 4)
        totals[threadIdx.x] = 0;
    __syncthreads();
    unsigned counts[3] = {};
    const int tile = PASS_THREADS * KEYS_IN_FLIGHT;
    for (int64_t first = (int64_t)blockIdx.x * tile; first < s.count; first += (int64_t)gridDim.x * tile) {
        const scalar *mine = s.values + (first + threadIdx.x) * s.stride;
        unsigned marks = 0;
        if (first + tile <= s.count && s.stride == 1) {
            scalar values[KEYS_IN_FLIGHT];
            UNROLLED
            for (int i = 0; i < KEYS_IN_FLIGHT; i++)
                values[i] = mine[i * PASS_THREADS];
            UNROLLED
            for (int i = 0; i < KEYS_IN_FLIGHT; i++)
                marks |= classify(key_of(values[i], s.magnitude), low, high, counts) << i;
        } else {
            for (int i = 0; i < KEYS_IN_FLIGHT && first + threadIdx.x + i * PASS_THREADS < s.count; i++)
                marks |= classify(key_of(mine[i * PASS_THREADS * s.stride], s.magnitude), low, high, counts) << i;
        }
        if (__any_sync(WHOLE_WARP, __popc(marks) > KEYS_IN_FLIGHT / 2)) {
            write_marked(p, s, mine, marks, out);
            continue;
        }
        if (!marks)
            continue;
        unsigned place = atomicAdd(&totals[3], __popc(marks)), end = place + __popc(marks);
        int64_t beyond =
            end > KEPT_KEYS ? atomicAdd(&found->between, (unsigned long long)(end - MAX(place, KEPT_KEYS))) : 0;
        for (; marks; marks &= marks - 1) { // the few marked values come again, from the cache
            key k = key_of(mine[(__ffs(marks) - 1) * PASS_THREADS * s.stride], s.magnitude);
            if (place < KEPT_KEYS)
                kept[place++] = k;
            else if (beyond < p.job.capacity)
                out[beyond++] = k;
        }
    }
    for (int which = 0; which < 3; which++)
        atomicAdd(&totals[which], counts[which]);
    __syncthreads();
    unsigned count = MIN(totals[3], KEPT_KEYS);
    if (threadIdx.x == 0) {
        reserved = atomicAdd(&found->between, (unsigned long long)count);
        atomicAdd(&found->below, (unsigned long long)totals[0]);
        atomicAdd(&found->at_most_low, (unsigned long long)totals[1]);
        atomicAdd(&found->at_most_high, (unsigned long long)totals[2]);
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < count && (int64_t)(reserved + i) < p.job.capacity; i += PASS_THREADS)
        out[reserved + i] = kept[i];
}

TEAM_INLINE bool current_range(const selection_run &p, const row_state *state, key_range *r) {
    *r = state->range;
    return p.pass > 0 ? state->is_kept : range_after(state->found, p.job.rank, p.job.capacity, r);
}

static __global__ __launch_bounds__(MOST_THREADS) void count_row(const __grid_constant__ selection_run p) {
    row_state *state = &p.states[blockIdx.y];
    key_range r;
    key_source s = current_range(p, state, &r) ? stored_keys(keys_of(p, blockIdx.y), (int64_t)state->found.between)
                                               : row_source(&p.job, blockIdx.y);
    if (r.low == r.high)
        return;
    unsigned *counts = (unsigned *)dynamic_shared_memory();
    count_keys(s, r, DIGIT_BITS, blockIdx.x * blockDim.x + threadIdx.x, (int64_t)gridDim.x * blockDim.x, counts);
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x)
        if (counts[bin])
            atomicAdd(&state->counts[bin], (unsigned long long)counts[bin]);
}

static __global__ void narrow_row(const __grid_constant__ selection_run p) {
    row_state *state = &p.states[blockIdx.y];
    key_range r;
    bool is_kept = current_range(p, state, &r);
    if (r.low < r.high)
        r = choose_bin(r, DIGIT_BITS, state->counts);
    __syncthreads();
    for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x)
        state->counts[bin] = 0;
    if (threadIdx.x == 0)
        state->range = r, state->is_kept = is_kept, store_result(&p.job, blockIdx.y, r.low);
}

static int threads_for_keys(int64_t keys) { return (int)MIN(round_up(divide_up(keys, 8), WARP_WIDTH), MOST_THREADS); }

static pumice_status select_long_rows(pumice_context *ctx, const select_job &job) {
    SCRATCH(memory, ctx);
    selection_run p = {job};
    int rows = (int)job.x.batch;
    size_t histogram = BINS * sizeof(unsigned);
    TRY(TAKE(&memory, p.states, rows));
    TRY(TAKE(&memory, p.keys, rows * (job.capacity + job.samples)));
    TRY(clear_bytes(ctx, p.states, rows * sizeof *p.states));
    TRY(launch(ctx, take_sample, dim3(divide_up(job.samples, PASS_THREADS), rows), PASS_THREADS, 0, p));
    TRY(launch(ctx, find_splitter, dim3(job.approximate ? 1 : 2, rows), threads_for_keys(job.samples), histogram, p));
    if (job.approximate)
        return PUMICE_OK;
    // A block's share of the keys between the splitters should fit in its shared memory.
    int64_t blocks = MIN(divide_up(job.capacity, KEPT_KEYS), divide_up(job.x.rows, PASS_THREADS * KEYS_IN_FLIGHT));
    TRY(launch(ctx, split_row, dim3(MAX(blocks, 1), rows), PASS_THREADS, KEPT_KEYS * sizeof(key), p));
    blocks = MIN(divide_up(job.capacity, COUNTED_KEYS_PER_THREAD * MOST_THREADS),
                 MAX(ctx->gpu->processors, job.x.rows >> 30));
    for (; p.pass < divide_up(REAL_BITS, DIGIT_BITS); p.pass++) {
        TRY(launch(ctx, count_row, dim3(blocks, rows), threads_for_keys(job.capacity), histogram, p));
        TRY(launch(ctx, narrow_row, dim3(1, rows), PASS_THREADS, 0, p));
    }
    return PUMICE_OK;
}

static pumice_status select_rows(pumice_context *ctx, const select_job &job) {
    int64_t length = job.x.rows;
    selection_run p = {job};
    p.digit_bits = length < BINS ? 8 : DIGIT_BITS;
    if (job.samples)
        return select_long_rows(ctx, job);
    if (length <= TINY_ROW)
        return launch(ctx, select_tiny_rows, divide_up(job.x.batch, PASS_THREADS / length), PASS_THREADS,
                      PASS_THREADS * sizeof(key), p);
    return launch(ctx, select_short_rows, job.x.batch, threads_for_keys(length), sizeof(unsigned) << p.digit_bits, p);
}

pumice_status TYPED(select_on_gpu)(pumice_context *ctx, const select_job *job) {
    int64_t most = job->samples ? MOST_GRID_ROWS : INT32_MAX;
    for (int64_t first = 0; first < job->x.batch; first += most) {
        select_job some = *job;
        some.x = pumice_members(job->x, first, MIN(most, job->x.batch - first));
        some.result = pumice_members(job->result, first, some.x.batch);
        TRY(select_rows(ctx, some));
    }
    return PUMICE_OK;
}
