// The passes of entries.h over a tile of real numbers that are all stored, in loops that the compiler can vectorise.
// Large solves spend the time that LAPACK leaves here.
#pragma once

#include "backend/entry_access.h"

// Independent totals, which hide the latency of the sums and fill a vector.
#define RUN 8
// Two powers of two within this exponent have an exact product.
#define MODEST_EXPONENT 500

INLINE void prefetch_entry(const pumice_matrix *a, int64_t member, int64_t i, int64_t j, pumice_type type) {
    __builtin_prefetch((const char *)a->data + entry_index(a, member, i, j) * (type == PUMICE_FLOAT32 ? 4 : 8));
}

// False if an exponent is too large to be used as one factor.
INLINE bool find_powers(const source_line *lines, int count, double *powers) {
    bool is_modest = true;
    for (int k = 0; k < count; k++) {
        is_modest &= lines[k].exponent >= -MODEST_EXPONENT && lines[k].exponent <= MODEST_EXPONENT;
        powers[k] = power_of_two(lines[k].exponent);
    }
    return is_modest;
}

// Entries from `from` on, each times a power, into `count` neighbours at `to`. Tells whether they were finite.
INLINE bool map_real_line(const entry_pass *p, pumice_type type, pumice_type to_type, int64_t from, int64_t to,
                          int count, double row_power, const double *powers) {
    const void *source = p->from.a.data;
    void *target = p->to.data;
    int64_t stride = p->from.a.column_stride;
    bool is_all_finite = true;
    for (int j = 0; j < count; j++) {
        double x = load_wide(type, source, from + j * stride).re;
        is_all_finite &= is_finite(x);
        store_wide(to_type, target, to + j, complex_of(x * (row_power * powers[j]), 0));
    }
    return is_all_finite;
}

typedef struct {
    double largest[RUN], sum[RUN], lesser_sum[RUN], squares[RUN];
} run_totals;

// Neighbours in memory, each into a total of its own. `power_step` is 0 or 1.
INLINE void count_run(run_totals *restrict totals, pumice_type type, const void *restrict data, int64_t first,
                      const double *restrict powers, int power_step) {
#pragma GCC unroll 4
    for (int k = 0; k < RUN; k++) {
        double size = fabs(load_wide(type, data, first + k).re) * powers[k * power_step];
        totals->largest[k] = real_max(size, totals->largest[k]);
        totals->sum[k] += size;
        totals->lesser_sum[k] += size * power_of_two(-LESSER_EXPONENT);
        totals->squares[k] += size * size;
    }
}

// NaN shows only in the sums.
INLINE row_totals total_of_run(const run_totals *totals, int k) {
    return (row_totals){isnan(totals->sum[k]) ? INFINITY : totals->largest[k], totals->sum[k], totals->lesser_sum[k],
                        totals->squares[k]};
}
