#include "io/words.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/compiler.h"

// A message shows this much of a word.
#define SHOWN_BYTES 40

static size_t word_length(const char *word) { return strcspn(word, BLANKS "\r\n%"); }
static int shown_length(const char *word) { return (int)MIN(word_length(word), SHOWN_BYTES); }

int count_words(char *text, int most) {
    int count = 0;
    for (; count < most && !ends_words(*(text = skip_blanks(text))); count++)
        text += word_length(text);
    return count;
}

// Fortran writes 1.5D+00.
char *read_any_number(const input *in, char *word, double *value) {
    char *end;
    errno = 0;
    *value = strtod(word, &end);
    if (end > word && (*end == 'd' || *end == 'D')) {
        char *letter = end, as_written = *letter;
        *letter = 'e';
        *value = strtod(word, &end);
        *letter = as_written;
    }
    if (end == word || end != word + word_length(word))
        reject(in, "\"%.*s\" is not a number%s", shown_length(word), word,
               strcspn(word, ",;") < word_length(word) ? ": use a decimal point, and spaces between numbers" : "");
    if (errno == ERANGE && isinf(*value))
        reject(in, "%.*s is too large for float64", shown_length(word), word);
    return end;
}

int64_t take_any_integer(const input *in, char **text, const char *what, int64_t least, int64_t most) {
    char *word = *text, *end;
    double value = (double)strtoll(word, &end, 10);
    if (end > word && end == word + word_length(word))
        *text = skip_blanks(end);
    else
        value = take_number(in, text);
    if (value != floor(value) || value < (double)least || value > (double)most)
        reject(in, "the %s must be a whole number from %" PRId64 " to %" PRId64 ", not %.*s", what, least, most,
               shown_length(word), word);
    return (int64_t)value;
}
