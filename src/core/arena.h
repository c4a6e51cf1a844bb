// Carves one allocation into arrays. Run over a NULL base, the same code measures what it needs.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "core/compiler.h"

// A cache line, and the widest vector.
#define ARENA_ALIGNMENT 64

typedef struct {
    char *base;
    size_t used;
} arena;

INLINE size_t round_up(size_t x, size_t multiple) { return (x + multiple - 1) / multiple * multiple; }
INLINE int64_t divide_up(int64_t x, int64_t divisor) { return (x + divisor - 1) / divisor; }

// Room for `count` elements of `size` bytes; the result points at element `first`.
INLINE void *arena_take(arena *memory, size_t count, size_t size, size_t first) {
    size_t start = memory->used;
    memory->used += round_up(count * size, ARENA_ALIGNMENT);
#ifndef __CUDA_ARCH__
    if (!memory->base)
        return NULL;
#endif
    return memory->base + start + first * size;
}
