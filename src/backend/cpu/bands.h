// The passes of entries.h on a band of rows, in vectors. They take the common cases, at about the speed of a copy.
#pragma once

#include "backend/entry_access.h"

#define BAND 64

// Some rows of one member.
typedef struct {
    int64_t member, first;
    int count;
    source_line rows[BAND];
} band;

// Both return false if the band must be done entry by entry, which may follow whatever they have written.
bool map_band_in_vectors(const entry_pass *p, const band *b);
// A row's largest entry is not trusted unless it is of ordinary size.
bool count_band_in_vectors(const entry_pass *p, const band *b, row_totals *totals);

// Nothing in such a row can have overflowed, and what underflowed is negligible.
INLINE bool is_ordinary_size(double largest) { return largest > 0x1p-400 && largest < 0x1p400; }
