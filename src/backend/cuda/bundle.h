// Neighbouring entries that one instruction moves; the widest one takes 16 bytes.
#pragma once

#include "core/scalar.h"

template <int COUNT> struct alignas(COUNT * sizeof(scalar)) bundle { scalar of[COUNT]; };

#define WIDE_ENTRIES (16 / (int)sizeof(scalar))
typedef bundle<WIDE_ENTRIES> wide_bundle;
