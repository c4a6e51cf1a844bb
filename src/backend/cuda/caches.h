// Hints to the GPU's caches; the emulated GPU ignores them.
#pragma once

#include <cuda_runtime.h>

#include "core/compiler.h"

// For data that is read once, and should not push other data out of L1.
template <typename T> TEAM_INLINE T load_past_l1(const T *address) {
#ifdef __CUDA_ARCH__
    if constexpr (sizeof(T) == sizeof(int4)) {
        int4 bits = __ldcg((const int4 *)address);
        T value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
#endif
    return *address;
}
