// Decimal numbers, digit for digit as strtod reads and printf writes them, but faster.
#pragma once

#include <stdint.h>

// Reading may look at this many bytes beyond the end of a number.
#define DECIMAL_OVERREAD 8
// Room for any number that is written.
#define DECIMAL_BYTES 32

// Reads a plain number such as -1.5e3 or 1.5D+03 and returns its end. NULL leaves it to strtod: the text is something
// else, or the number is near a tie or near the ends of the range.
char *read_decimal(char *text, double *value);
// As "%.*g" with 1 to 17 digits. Returns the end of the text, which is not terminated.
char *write_decimal(char *text, double value, int digits);
// Likewise as "%d", for a value that is not negative.
char *write_whole_number(char *text, int64_t value);
