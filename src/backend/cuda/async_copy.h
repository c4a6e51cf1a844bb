// Copies from global to shared memory, of 4, 8 or 16 aligned bytes, that hold no register while they are in flight.
#pragma once

#include <cuda_pipeline_primitives.h>
#include <stdint.h>

#include "backend/cuda/primitives.h"

template <typename T> TEAM_INLINE void start_copy(T *to, const T *from) {
    __pipeline_memcpy_async(to, from, sizeof *to);
}

// The condition is within the instruction, so that no branch is taken for it.
template <typename T> TEAM_INLINE void start_copy_if(bool condition, T *to, const T *from) {
#ifdef __CUDA_ARCH__
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async.ca.shared.global [%1], [%2], %3; }" ::"r"(
                     (unsigned)condition),
                 "r"(shared_address(to)), "l"(from), "n"(sizeof(T))
                 : "memory");
#else
    if (condition)
        start_copy(to, from);
#endif
}

// The copies that this thread has started since the last call form a group.
TEAM_INLINE void close_copy_group() {
#ifdef __CUDA_ARCH__
    asm volatile("cp.async.commit_group;" ::: "memory");
#else
    __pipeline_commit();
#endif
}

// For all of this thread's groups but the latest few.
template <int LATEST> TEAM_INLINE void await_copy_groups() {
#ifdef __CUDA_ARCH__
    asm volatile("cp.async.wait_group %0;" ::"n"(LATEST) : "memory");
#else
    __pipeline_wait_prior(LATEST);
#endif
}

TEAM_INLINE void await_copies() {
    close_copy_group();
    await_copy_groups<0>();
}
