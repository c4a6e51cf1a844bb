// Asynchronous copies into shared memory. The target holds poison until the thread that asked for them waits.
#pragma once

#include <vector>

#include "cuda_runtime.h"

namespace emulator {

struct pending_copy {
    void *to;
    const void *from;
    size_t bytes, group;
};

struct copy_queue {
    std::vector<pending_copy> copies;
    size_t groups = 0; // that are closed
};

inline thread_local copy_queue copy_queues[1024];

} // namespace emulator

inline void __pipeline_memcpy_async(void *to, const void *from, size_t bytes) {
    emulator::copy_queue &own = emulator::copy_queues[threadIdx.x];
    std::memset(to, emulator::POISON, bytes);
    own.copies.push_back({to, from, bytes, own.groups});
}

inline void __pipeline_commit() { emulator::copy_queues[threadIdx.x].groups++; }

inline void __pipeline_wait_prior(size_t latest) {
    emulator::copy_queue &own = emulator::copy_queues[threadIdx.x];
    auto next = own.copies.begin();
    for (; next != own.copies.end() && next->group + latest < own.groups; ++next)
        std::memcpy(next->to, next->from, next->bytes);
    own.copies.erase(own.copies.begin(), next);
}
