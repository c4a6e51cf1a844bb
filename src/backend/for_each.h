// A loop over independent items, for headers that are compiled once for the CPU and once for the GPU.
//
// for_each(ctx, count, cost, body, arguments) calls body(&arguments, item) for every item and gives a status. `cost` is
// about the operations in one item; it keeps small loops on one CPU thread. C files that use it are built with OpenMP.
#pragma once

#include "backend/backend.h"
#include "core/arena.h"

#if ON_GPU

#include "backend/cuda/launch.h"

#define EACH_THREADS 128

// Typed files give one name to different structs, so what is instantiated with them must stay within the file.
namespace {
template <typename Arguments> struct counted {
    Arguments arguments;
    int64_t count;
};
} // namespace

template <typename Arguments, void (*BODY)(const Arguments *, int64_t)>
static __global__ void each_item(const __grid_constant__ counted<Arguments> p) {
    int64_t item = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (item < p.count)
        BODY(&p.arguments, item);
}

template <typename Arguments, void (*BODY)(const Arguments *, int64_t)>
static pumice_status launch_each(pumice_context *ctx, int64_t count, const Arguments &arguments) {
    if (count == 0)
        return PUMICE_OK;
    return launch(ctx, each_item<Arguments, BODY>, divide_up(count, EACH_THREADS), EACH_THREADS, 0,
                  counted<Arguments>{arguments, count});
}

#define for_each(ctx, count, cost, body, arguments)                                                                    \
    ((void)(cost), launch_each<decltype(arguments), body>(ctx, count, arguments))

TEAM_INLINE int32_t fetch_and_add(int32_t *counter, int32_t amount) { return atomicAdd(counter, amount); }
TEAM_INLINE void raise_flags(int32_t *flags, int32_t raised) { atomicOr(flags, raised); }
TEAM_INLINE void lower_to(int32_t *least, int32_t value) { atomicMin(least, value); }

#else

#include "backend/cpu/threads.h"

// clang-format off
#define for_each(ctx, count, cost, body, arguments)                                                                    \
    __extension__({                                                                                                    \
        int64_t each_count = ((void)(ctx), (count));                                                                   \
        int each_threads = threads_for_work(each_count, (int64_t)(cost));                                              \
        _Pragma("omp parallel for num_threads(each_threads) schedule(dynamic, 1 + each_count / each_threads / 16)")    \
        for (int64_t each_item = 0; each_item < each_count; each_item++)                                               \
            body(&(arguments), each_item);                                                                             \
        PUMICE_OK;                                                                                                     \
    })
// clang-format on

// Waking a thread costs about as much as this many operations.
#define WORK_PER_THREAD 32768

static inline int threads_for_work(int64_t items, int64_t cost) {
    return threads_for((int64_t)MIN((double)items, (double)items * (double)cost / WORK_PER_THREAD));
}

INLINE int32_t fetch_and_add(int32_t *counter, int32_t amount) {
    return __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
}
INLINE void raise_flags(int32_t *flags, int32_t raised) { __atomic_fetch_or(flags, raised, __ATOMIC_RELAXED); }

INLINE void lower_to(int32_t *least, int32_t value) {
    int32_t seen = __atomic_load_n(least, __ATOMIC_RELAXED);
    while (value < seen &&
           !__atomic_compare_exchange_n(least, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

// For a body whose loops the compiler can vectorise.
#ifdef __x86_64__
#define FOR_EACH_VECTOR_UNIT __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define FOR_EACH_VECTOR_UNIT
#endif

#endif
