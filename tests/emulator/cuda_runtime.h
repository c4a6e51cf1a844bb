// The emulated GPU: what a kernel sees. The real .cu files compile against this with the host's C++ compiler.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>

#include "cuda_runtime_api.h"

#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static thread_local // a host thread runs one block at a time

struct dim3 {
    unsigned x;
};

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
};

extern __thread dim3 threadIdx, blockIdx, blockDim, gridDim;

char *dynamic_shared_memory();

namespace emulator {

constexpr int WARP = 32;
constexpr int PROCESSORS = 2;
constexpr int SHARED_BYTES = 227 * 1024;
constexpr int POISON = 0xff; // NaN in any floating-point type

cudaError_t allow_shared_memory(const void *kernel, int bytes);
cudaError_t run(const void *kernel, const cudaLaunchConfig_t &config, const std::function<void()> &body);

// Each names its place in the source, so that threads which meet at different barriers are caught.
void block_barrier(int line);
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

} // namespace emulator

inline void __syncthreads(int line = __builtin_LINE()) { emulator::block_barrier(line); }
inline void __syncwarp(unsigned mask = ~0U, int line = __builtin_LINE()) { emulator::exchange(mask, 0, line); }

template <typename T> T __shfl_xor_sync(unsigned mask, T value, int distance, int line = __builtin_LINE()) {
    const uint64_t *values = emulator::share(mask, value, line);
    return emulator::unpack<T>(values[(threadIdx.x ^ distance) % emulator::WARP]);
}

inline int __reduce_max_sync(unsigned mask, int value, int line = __builtin_LINE()) {
    const uint64_t *values = emulator::share(mask, value, line);
    for (int lane = 0; lane < emulator::WARP; lane++)
        value = std::max(value, emulator::unpack<int>(values[lane]));
    return value;
}

inline int __any_sync(unsigned mask, int predicate, int line = __builtin_LINE()) {
    return __reduce_max_sync(mask, predicate != 0, line);
}

template <typename Arguments> cudaError_t cudaFuncSetAttribute(void (*kernel)(Arguments), int, int bytes) {
    return emulator::allow_shared_memory((const void *)kernel, bytes);
}

template <typename Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Arguments),
                               const Arguments &arguments) {
    return emulator::run((const void *)kernel, *config, [&] { kernel(arguments); });
}
