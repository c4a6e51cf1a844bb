// Asynchronous copies into shared memory. The target holds poison until the thread that asked for them waits.
#pragma once

#include <vector>

#include "cuda_runtime.h"

namespace emulator {

struct pending_copy {
    void *to;
    const void *from;
    size_t bytes;
};

inline thread_local std::vector<pending_copy> pending_copies[1024];

} // namespace emulator

inline void __pipeline_memcpy_async(void *to, const void *from, size_t bytes) {
    std::memset(to, emulator::POISON, bytes);
    emulator::pending_copies[threadIdx.x].push_back({to, from, bytes});
}

inline void __pipeline_commit() {}

// Only for waiting until none is left.
inline void __pipeline_wait_prior(size_t) {
    for (emulator::pending_copy copy : emulator::pending_copies[threadIdx.x])
        std::memcpy(copy.to, copy.from, copy.bytes);
    emulator::pending_copies[threadIdx.x].clear();
}
