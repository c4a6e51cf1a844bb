// Copies from global to shared memory that hold no register while they are in flight. The emulated GPU makes them at
// once.
#pragma once

#include <stdint.h>

#include "backend/cuda/primitives.h"

// Of 4, 8 or 16 aligned bytes. The condition is within the instruction, so that no branch is taken for it.
template <typename T> TEAM_INLINE void start_copy_if(bool condition, T *to, const T *from) {
#ifdef __CUDA_ARCH__
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async.ca.shared.global [%1], [%2], %3; }" ::"r"(
                     (unsigned)condition),
                 "r"(shared_address(to)), "l"(from), "n"(sizeof(T))
                 : "memory");
#else
    if (condition)
        *to = *from;
#endif
}

// The copies that this thread has started since the last call form a group.
TEAM_INLINE void close_copy_group() {
#ifdef __CUDA_ARCH__
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// For all of this thread's groups but the latest few.
template <int LATEST> TEAM_INLINE void await_copy_groups() {
#ifdef __CUDA_ARCH__
    asm volatile("cp.async.wait_group %0;" ::"n"(LATEST) : "memory");
#endif
}
