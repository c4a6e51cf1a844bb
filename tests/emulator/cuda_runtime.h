// The emulated GPU: what a kernel sees. The real .cu files compile against this with the host's C++ compiler.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>

#include "cuda_runtime_api.h"

#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static thread_local // a host thread runs one block at a time

struct uint3 {
    unsigned x, y, z;
};

struct dim3 : uint3 {
    dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1) : uint3{width, height, depth} {}
};

struct cudaLaunchAttribute {
    int id;
    struct {
        int cooperative;
        uint3 clusterDim;
    } val;
};
enum { cudaLaunchAttributeCooperative, cudaLaunchAttributeClusterDimension };

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
    cudaLaunchAttribute *attrs;
    unsigned numAttrs;
};

extern __thread uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

constexpr int WARP = 32;
constexpr int PROCESSORS = 2;
constexpr int SHARED_BYTES = 227 * 1024;
constexpr int POISON = 0xff; // NaN in any floating-point type

cudaError_t allow_shared_memory(const void *kernel, int bytes);
cudaError_t run(const void *kernel, const cudaLaunchConfig_t &config, const std::function<void()> &body);

// Each names its place in the source, so that threads which meet at different barriers are caught.
void block_barrier(int line);
char *shared_memory_of(int cluster_rank);
// Waits for the warp, and returns the value that each of its threads brought.
const uint64_t *exchange(unsigned mask, uint64_t value, int line);

template <typename T> T unpack(uint64_t bits) {
    T value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

template <typename T> const uint64_t *share(unsigned mask, T value, int line) {
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    return exchange(mask, bits, line);
}

template <typename T, typename Change> T update(T *address, Change change) {
    T old = __atomic_load_n(address, __ATOMIC_SEQ_CST);
    while (!__atomic_compare_exchange_n(address, &old, (T)change(old), true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
    }
    return old;
}

} // namespace emulator

inline void __syncthreads(int line = __builtin_LINE()) { emulator::block_barrier(line); }
inline void __syncwarp(unsigned mask = ~0U, int line = __builtin_LINE()) { emulator::exchange(mask, 0, line); }

template <typename T> T __shfl_sync(unsigned mask, T value, int source, int width = 32, int line = __builtin_LINE()) {
    const uint64_t *values = emulator::share(mask, value, line);
    return emulator::unpack<T>(values[threadIdx.x % emulator::WARP / width * width + (unsigned)source % width]);
}

template <typename T> T __shfl_xor_sync(unsigned mask, T value, int distance, int line = __builtin_LINE()) {
    return __shfl_sync(mask, value, threadIdx.x ^ distance, emulator::WARP, line);
}

template <typename T> T __shfl_down_sync(unsigned mask, T value, int distance, int line = __builtin_LINE()) {
    int lane = threadIdx.x % emulator::WARP;
    return __shfl_sync(mask, value, lane + distance < emulator::WARP ? lane + distance : lane, emulator::WARP, line);
}

template <typename T> T __shfl_up_sync(unsigned mask, T value, int distance, int line = __builtin_LINE()) {
    int lane = threadIdx.x % emulator::WARP;
    return __shfl_sync(mask, value, lane >= distance ? lane - distance : lane, emulator::WARP, line);
}

inline unsigned __ballot_sync(unsigned mask, int predicate, int line = __builtin_LINE()) {
    const uint64_t *values = emulator::share(mask, predicate != 0, line);
    unsigned votes = 0;
    for (int lane = 0; lane < emulator::WARP; lane++)
        votes |= (unsigned)values[lane] << lane;
    return votes;
}

inline int __reduce_max_sync(unsigned mask, int value, int line = __builtin_LINE()) {
    const uint64_t *values = emulator::share(mask, value, line);
    for (int lane = 0; lane < emulator::WARP; lane++)
        value = std::max(value, emulator::unpack<int>(values[lane]));
    return value;
}

inline int __reduce_add_sync(unsigned mask, int value, int line = __builtin_LINE()) {
    const uint64_t *values = emulator::share(mask, value, line);
    int sum = 0;
    for (int lane = 0; lane < emulator::WARP; lane++)
        sum += emulator::unpack<int>(values[lane]);
    return sum;
}

inline int __any_sync(unsigned mask, int predicate, int line = __builtin_LINE()) {
    return __reduce_max_sync(mask, predicate != 0, line);
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(unsigned x) { return __builtin_ffs((int)x); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

// Integers only: a floating-point sum in an unknown order would not be repeatable.
template <typename T, typename U> T atomicAdd(T *address, U x) {
    return __atomic_fetch_add(address, x, __ATOMIC_SEQ_CST);
}
template <typename T, typename U> T atomicOr(T *address, U x) {
    return __atomic_fetch_or(address, x, __ATOMIC_SEQ_CST);
}
template <typename T, typename U> T atomicMax(T *address, U x) {
    return emulator::update(address, [x](T old) { return std::max(old, (T)x); });
}
template <typename T, typename U> T atomicMin(T *address, U x) {
    return emulator::update(address, [x](T old) { return std::min(old, (T)x); });
}

// The equivalents of backend/cuda/primitives.h.
char *dynamic_shared_memory();
bool any_at_barrier(bool mine);
void let_others_run();
void cluster_sync();
inline void add_and_release(unsigned *counter, unsigned amount) { atomicAdd(counter, amount); }
inline unsigned load_and_acquire(const unsigned *counter) { return __atomic_load_n(counter, __ATOMIC_SEQ_CST); }

template <typename T> T *in_cluster_block(T *mine, int rank) {
    return (T *)(emulator::shared_memory_of(rank) + ((const char *)mine - dynamic_shared_memory()));
}

inline void cluster_arrive() {}
inline void cluster_wait() { cluster_sync(); }
inline void store_relaxed(uint64_t *place, uint64_t value) { __atomic_store_n(place, value, __ATOMIC_SEQ_CST); }
inline uint64_t load_relaxed(const uint64_t *place) { return __atomic_load_n(place, __ATOMIC_SEQ_CST); }
inline void expect_arrivals(uint64_t *arrivals, unsigned bytes) { *arrivals = bytes; }

template <typename T> void send_to_block(T *place, T contents, uint64_t *arrivals, int rank) {
    *in_cluster_block(place, rank) = contents;
    atomicAdd(in_cluster_block(arrivals, rank), -sizeof contents);
}

inline void await_arrivals(uint64_t *arrivals) {
    while (load_relaxed(arrivals) != 0)
        let_others_run();
}

void multiply_tile(double c[4], const double a[2], double b);

template <typename Arguments> cudaError_t cudaFuncSetAttribute(void (*kernel)(Arguments), int attribute, int value) {
    bool is_about_memory = attribute == cudaFuncAttributeMaxDynamicSharedMemorySize;
    return is_about_memory ? emulator::allow_shared_memory((const void *)kernel, value) : cudaSuccess;
}

// Static, since files may give one name to different structs.
template <typename Arguments>
static cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Arguments),
                                      const Arguments &arguments) {
    return emulator::run((const void *)kernel, *config, [&] { kernel(arguments); });
}
