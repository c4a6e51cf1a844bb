// Calls a Fortran routine of any signature. Every argument fills one word, and the caller removes them.
#pragma once

#include "pumice.h"

#define EIGHT_WORDS uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t
#define EIGHT_FROM(w) (w)[0], (w)[1], (w)[2], (w)[3], (w)[4], (w)[5], (w)[6], (w)[7]
// The longest call, with the lengths of its letters.
#define MAX_WORDS 32
typedef void any_routine(EIGHT_WORDS, EIGHT_WORDS, EIGHT_WORDS, EIGHT_WORDS);

// The words after the arguments are 1, the length of an option letter.
static inline void call_any_routine(pumice_function routine, const void *const *arguments, int count) {
    uintptr_t words[MAX_WORDS];
#pragma GCC unroll 32
    for (int k = 0; k < MAX_WORDS; k++)
        words[k] = k < count ? (uintptr_t)arguments[k] : 1;
    ((any_routine *)routine)(EIGHT_FROM(words), EIGHT_FROM(words + 8), EIGHT_FROM(words + 16), EIGHT_FROM(words + 24));
}
