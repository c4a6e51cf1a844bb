// Selection works on keys: unsigned integers in the order of the values, with NaN last.
//
// A range of keys that holds the wanted rank is narrowed by histograms until one key is left. A long row is first
// narrowed in a single pass, between two splitters from a sample, and only the keys between those are looked at again.
#pragma once

#include "core/arena.h"
#include "core/random.h"
#include "core/scalar.h"
#include "select/select.h"

#if REAL_BITS == 32
typedef uint32_t key;
#else
typedef uint64_t key;
#endif

#define SIGN_BIT ((key)1 << (REAL_BITS - 1))
#define LAST_KEY (~(key)0)
#define INFINITY_BITS (~SIGN_BIT >> FRACTION_BITS << FRACTION_BITS)
#define DIGIT_BITS 11
#define BINS (1 << DIGIT_BITS)

TEAM_INLINE key key_of(scalar x, bool magnitude) {
    word value = IS_COMPLEX ? MATH(hypot)(to_complex(x).re, to_complex(x).im) : real_part(x);
    key bits;
    memcpy(&bits, &value, sizeof bits);
    bool is_nan = (bits & ~SIGN_BIT) > INFINITY_BITS || (IS_COMPLEX && abs1(x) != abs1(x));
    bits &= magnitude ? ~SIGN_BIT : LAST_KEY;
    return (bits ^ (SIGN_BIT | (key)((word_bits)bits >> (REAL_BITS - 1)))) | -(key)is_nan;
}

TEAM_INLINE word value_of(key k) {
    key bits = k & SIGN_BIT ? k ^ SIGN_BIT : ~k;
    word value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// A row of the caller's, or else keys.
typedef struct {
    const scalar *values;
    const key *keys;
    int64_t stride, count;
    bool magnitude;
} key_source;

TEAM_INLINE key_source row_source(const select_job *job, int64_t row) {
    key_source s = {(const scalar *)job->x.data + row * job->x.batch_stride, NULL, job->x.row_stride, job->x.rows,
                    job->magnitude};
    return s;
}

TEAM_INLINE key_source stored_keys(const key *keys, int64_t count) {
    key_source s = {NULL, keys, 1, count, false};
    return s;
}

TEAM_INLINE key key_at(key_source s, int64_t i) {
    return s.keys ? s.keys[i] : key_of(s.values[i * s.stride], s.magnitude);
}

TEAM_INLINE void store_result(const select_job *job, int64_t row, key found) {
    ((word *)job->result.data)[row * job->result.batch_stride] = value_of(found);
}

// The wanted key has this rank among those from low to high.
typedef struct {
    key low, high;
    int64_t rank;
} key_range;

TEAM_INLINE int shift_for(key_range r, int digit_bits) {
    int shift = 0;
    for (int step = REAL_BITS / 2; step > 0; step /= 2)
        shift += (r.high - r.low) >> (shift + step) ? step : 0;
    return MAX(shift + 1 - digit_bits, 0);
}

TEAM_INLINE key_range narrowed(key_range r, int shift, int bin, int64_t keys_before) {
    key low = r.low + ((key)bin << shift);
    key_range next = {low, low + MIN(r.high - low, ((key)1 << shift) - 1), r.rank - keys_before};
    return next;
}

// One from a random place in each of equal parts of the row.
TEAM_INLINE key sampled_key(key_source s, int64_t i, int64_t samples) {
    int64_t part = s.count / samples, longer = s.count % samples;
    return key_at(s, i * part + MIN(i, longer) + (int64_t)(random_bits(0, i) % (uint64_t)(part + (i < longer))));
}

// The rank in the sample of the lower (side -1) or upper (1) splitter, four standard deviations from the estimate (0).
INLINE int64_t splitter_rank(const select_job *job, int side) {
    double part = ((double)job->rank + 0.5) / (double)job->x.rows, samples = (double)job->samples;
    return (int64_t)floor(part * samples + side * (4 * sqrt(samples * part * (1 - part)) + 4));
}

// What the pass over a long row finds. Keys equal to a splitter are only counted, which disposes of heavy duplicates.
typedef struct {
    key splitters[2];
    unsigned long long below, at_most_low, between, at_most_high;
} census;

// False if the rank is not among the `between` keys that were kept; the range then refers to the whole row.
TEAM_INLINE bool range_after(census c, int64_t rank, int64_t capacity, key_range *r) {
    key low = c.splitters[0], high = c.splitters[1];
    key_range whole = {0, LAST_KEY, rank}, at_low = {low, low, 0}, at_high = {high, high, 0};
    key_range inside = {low + 1, high - 1, rank - (int64_t)c.at_most_low};
    bool is_inside = inside.rank >= 0 && inside.rank < (int64_t)c.between;
    *r = rank < (int64_t)c.below || rank >= (int64_t)c.at_most_high ? whole
         : inside.rank < 0                                          ? at_low
         : is_inside                                                ? inside
                                                                    : at_high;
    return is_inside && (int64_t)c.between <= capacity;
}
