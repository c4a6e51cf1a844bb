// Loops along a line of one matrix, in vectors, for the builds that give a whole core to a matrix (ALONG_LINES).
// Complex numbers stay interleaved.
#pragma once

#include <immintrin.h>

#include "core/scalar.h"

#define STRETCH_BYTES 32
#define STRETCH ((int)(STRETCH_BYTES / sizeof(scalar)))

// So many neighbouring entries.
typedef word stretch __attribute__((vector_size(STRETCH_BYTES), aligned(sizeof(word))));
typedef word_bits stretch_mask __attribute__((vector_size(STRETCH_BYTES)));

#if REAL_BITS == 32
#define WORD_NUMBERS ((stretch_mask){0, 1, 2, 3, 4, 5, 6, 7})
#define SWAP_PARTS(x) _mm256_permute_ps(x, 0xb1)
#else
#define WORD_NUMBERS ((stretch_mask){0, 1, 2, 3})
#define SWAP_PARTS(x) _mm256_permute_pd(x, 0x5)
#endif

INLINE stretch *stretch_at(const scalar *x) { return (stretch *)x; }

INLINE stretch stretch_of(scalar x) { return (stretch){to_complex(x).re, to_complex(x).im}; }
INLINE scalar first_entry(stretch x) { return from_complex(complex_of(x[0], x[1])); }

// sum + s x
INLINE stretch add_multiple(stretch sum, scalar s, stretch x) {
    stretch signs = __builtin_convertvector((WORD_NUMBERS & 1) * 2 - 1, stretch);
    sum += to_complex(s).re * x;
    return IS_COMPLEX ? sum + (to_complex(s).im * signs) * (stretch)SWAP_PARTS(x) : sum;
}

// y += s x
INLINE void add_to_line(scalar *y, scalar s, const scalar *x, int length) {
    int j = 0;
    for (; j + STRETCH <= length; j += STRETCH)
        *stretch_at(y + j) = add_multiple(*stretch_at(y + j), s, *stretch_at(x + j));
    for (; j < length; j++)
        y[j] = add_product(y[j], s, x[j]);
}

// The sum of x[j] y[j].
INLINE scalar line_product(const scalar *x, const scalar *y, int length) {
    stretch straight = {0}, crossed = {0};
    int j = 0;
    for (; j + STRETCH <= length; j += STRETCH) {
        straight += *stretch_at(x + j) * *stretch_at(y + j);
        crossed += *stretch_at(x + j) * (stretch)SWAP_PARTS(*stretch_at(y + j));
    }
    cplx sum = complex_constant(0);
    UNROLLED
    for (int k = 0; k < (1 + IS_COMPLEX) * STRETCH; k += 2) {
        sum.re += IS_COMPLEX ? straight[k] - straight[k + 1] : straight[k] + straight[k + 1];
        sum.im += crossed[k] + crossed[k + 1];
    }
    scalar total = from_complex(sum);
    for (; j < length; j++)
        total = add_product(total, x[j], y[j]);
    return total;
}
