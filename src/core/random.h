// Random bits as a function of a key and a counter, so that any thread on any device can draw any of them.
#pragma once

#include <stdint.h>

#include "core/compiler.h"

// The output of SplitMix64 at step `counter` from the state `key`.
INLINE uint64_t random_bits(uint64_t key, uint64_t counter) {
    uint64_t z = key + (counter + 1) * 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}
