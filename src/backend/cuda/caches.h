// Hints to the GPU's caches; the emulated GPU ignores them.
#pragma once

#include <cuda_runtime.h>

#include "core/compiler.h"

// For data that passes once, and should be the first to leave the caches.
template <typename T> TEAM_INLINE T load_in_passing(const T *address) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(T) == sizeof(int4)) {
        int4 bits = __ldcs((const int4 *)address);
        T value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
#endif
    return *address;
}

template <typename T> TEAM_INLINE void store_in_passing(T *address, T value) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(T) == sizeof(int4)) {
        int4 bits;
        memcpy(&bits, &value, sizeof bits);
        return __stcs((int4 *)address, bits);
    }
#endif
    *address = value;
}

// Into L2.
TEAM_INLINE void prefetch(const void *address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
    (void)address;
}
