// The words of a Matrix Market file, read where they lie. A line ends at a CR, an LF or a zero, and a % starts a
// comment.
#pragma once

#include "io/decimal.h"
#include "io/input.h"

#define BLANKS " \t\f\v"

static inline bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\f' || c == '\v'; }
static inline bool ends_words(char c) { return c == '\n' || c == '\r' || c == '%' || c == '\0'; }
static inline bool ends_word(char c) { return is_blank(c) || ends_words(c); }

static inline char *skip_blanks(char *text) {
    while (is_blank(*text))
        text++;
    return text;
}

// From `text` to the end of its line, and no more than `most`.
int count_words(char *text, int most);

// These take the word at *text, which they move to the next one.
double take_number(const input *in, char **text);
// Also as 3.0 or 3e+00, which numpy.savetxt writes. `what` names it in a message.
int64_t take_integer(const input *in, char **text, const char *what, int64_t least, int64_t most);
