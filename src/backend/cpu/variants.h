// Picking among the builds of a solver: one for each type, and on the CPU one for each width of SIMD lanes.
#pragma once

#include "core/compiler.h"

// The address of the function or object TYPED(name).
#define OF_TYPE(type, name) ((__typeof__(&name##_float32)[]){FOR_EACH_TYPE(&name)})[type]

// For lanes of 64 or 32 bytes, or 0 for one matrix to a core.
#ifdef __x86_64__
#define IN_LANES(type, name, bytes)                                                                                    \
    ((bytes) == 64   ? OF_TYPE(type, name##_in_avx512_lanes)                                                           \
     : (bytes) == 32 ? OF_TYPE(type, name##_in_avx2_lanes)                                                             \
                     : OF_TYPE(type, name##_in_one_lane))
#else
#define IN_LANES(type, name, bytes) ((void)(bytes), OF_TYPE(type, name##_in_one_lane))
#endif
