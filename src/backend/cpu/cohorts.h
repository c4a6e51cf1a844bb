// Spreading a batch over the CPU's threads and SIMD lanes.
#pragma once

#include "backend/backend.h"

// In bytes: 64, 32, or 0 for none.
int widest_lanes(const pumice_context *ctx, pumice_type type);
// The widest lanes if a batch of this size fills those of every thread, else 0.
int lane_bytes_for(const pumice_context *ctx, pumice_type type, int64_t batch);

// Calls body(item, scratch, argument) for every item, where each thread has `bytes` of scratch, a multiple of 64.
typedef void item_body(int64_t item, void *scratch, const void *argument);
pumice_status parallel_with_scratch(pumice_context *ctx, int64_t items, size_t bytes, item_body *body,
                                    const void *argument);
// Likewise, on so many threads.
pumice_status run_with_scratch(pumice_context *ctx, int64_t items, int threads, size_t bytes, item_body *body,
                               const void *argument);

// A solver's build for one matrix to a core, with AVX2 if the lanes could have it.
#ifdef __x86_64__
#define ON_ONE_CORE(ctx, type, name)                                                                                   \
    (widest_lanes(ctx, type) > 0 ? OF_TYPE(type, name##_in_avx2_core) : OF_TYPE(type, name##_in_one_lane))
#else
#define ON_ONE_CORE(ctx, type, name) OF_TYPE(type, name##_in_one_lane)
#endif
