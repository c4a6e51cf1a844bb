// The words of a Matrix Market file, read where they lie. A line ends at a CR, an LF or a zero, and a % starts a
// comment.
#pragma once

#include "core/compiler.h"
#include "io/decimal.h"
#include "io/input.h"

#define BLANKS " \t\f\v"
// So many digits are exact in float64.
#define PLAIN_DIGITS 15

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

// The slow ways, which also word the faults. The first returns the end of the word.
char *read_any_number(const input *in, char *word, double *value);
int64_t take_any_integer(const input *in, char **text, const char *what, int64_t least, int64_t most);

// These two take the word at *text, which they move to the next one.
INLINE double take_number(const input *in, char **text) {
    double value;
    char *end = read_decimal(*text, &value);
    *text = skip_blanks(end && ends_word(*end) ? end : read_any_number(in, *text, &value));
    return value;
}

// Also as 3.0 or 3e+00, which numpy.savetxt writes. `what` names it in a message.
INLINE int64_t take_integer(const input *in, char **text, const char *what, int64_t least, int64_t most) {
    char *word = *text, *end = word;
    uint64_t value = 0;
    for (unsigned digit; (digit = (unsigned char)*end - '0') < 10; end++)
        value = value * 10 + digit;
    if (end > word && end - word <= PLAIN_DIGITS && ends_word(*end) && (int64_t)value >= least &&
        (int64_t)value <= most) {
        *text = skip_blanks(end);
        return (int64_t)value;
    }
    int64_t other = take_any_integer(in, &word, what, least, most); // so that *text can stay in a register
    *text = word;
    return other;
}
