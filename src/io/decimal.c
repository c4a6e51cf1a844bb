// Both directions multiply by the first 64 bits of a power of ten. That brackets the exact product, and where the two
// ends of the bracket round alike, so does everything between them.
#include "io/decimal.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/compiler.h"

// Up to this power of ten, or down to its inverse, any 64-bit integer gives a normal number.
#define MAX_POWER 288
// That always fit in 64 bits.
#define MAX_DIGITS 19
#define EVERY_BYTE UINT64_C(0x0101010101010101)

typedef unsigned __int128 uint128;

// 10^q is (leading + d) 2^exponent, with the top bit of `leading` set and 0 <= d < 1.001.
typedef struct {
    uint64_t leading;
    int exponent;
} power_of_ten;

static power_of_ten powers[2 * MAX_POWER + 1];
static uint64_t whole_powers[MAX_DIGITS + 1] = {1};

// Each step keeps 124 bits and rounds down.
__attribute__((constructor)) static void tabulate_powers(void) {
    for (int step = -1; step <= 1; step += 2) {
        uint128 bits = (uint128)1 << 123;
        for (int q = 0, exponent = -123; abs(q) <= MAX_POWER; q += step) {
            powers[MAX_POWER + q] = (power_of_ten){(uint64_t)(bits >> 60), exponent + 60};
            bits = step > 0 ? bits * 10 : bits * 16 / 10;
            for (exponent -= step > 0 ? 0 : 4; bits >> 124; exponent++)
                bits >>= 1;
        }
    }
    for (int q = 1; q <= MAX_DIGITS; q++)
        whole_powers[q] = 10 * whole_powers[q - 1];
}

INLINE bool is_digit(char c) { return c >= '0' && c <= '9'; }

// ---- Reading ----

// The number is (digits + d) 10^exponent, with d = 0 unless it is cut short, and then 0 <= d < 1 and digits >= 10^18.
typedef struct {
    uint64_t digits;
    int64_t exponent;
    bool is_cut_short;
} decimal;

// The digits among the next eight bytes, if they fit, without a branch on their count. They move to the top of a word,
// where neighbours merge into pairs, the pairs into fours and those into one number.
INLINE int append_word(const char *text, uint64_t *digits) {
    uint64_t bytes;
    memcpy(&bytes, text, sizeof bytes);
    bytes ^= '0' * EVERY_BYTE;
    uint64_t above_nine = (bytes | (bytes + 6 * EVERY_BYTE)) & (0xf0 * EVERY_BYTE);
    unsigned count = (__builtin_ctzll(above_nine >> 4 | UINT64_C(1) << 63) + 1) / 8;
    if (*digits >= whole_powers[MAX_DIGITS - count])
        return 0;
    bytes = bytes << (32 - 4 * count) << (32 - 4 * count);
    bytes = (bytes * 10 + (bytes >> 8)) & UINT64_C(0x00ff00ff00ff00ff);
    bytes = (bytes * 100 + (bytes >> 16)) & UINT64_C(0x0000ffff0000ffff);
    *digits = *digits * whole_powers[count] + (uint32_t)(bytes * 10000 + (bytes >> 32));
    return (int)count;
}

INLINE char *append_digits(char *text, decimal *x, bool is_fraction) {
    if (is_fraction) { // a short one takes one word, and one with round-trip digits three
        int count = append_word(text, &x->digits);
        if (count == 8) {
            count += append_word(text + 8, &x->digits);
            count += append_word(text + count, &x->digits);
        }
        text += count, x->exponent -= count;
    }
    for (; is_digit(*text) && x->digits < whole_powers[MAX_DIGITS - 1]; text++, x->exponent -= is_fraction)
        x->digits = x->digits * 10 + (*text - '0');
    for (; is_digit(*text); text++, x->exponent += !is_fraction)
        x->is_cut_short = true;
    return text;
}

INLINE char *append_exponent(char *text, decimal *x) {
    bool is_negative = *text == '-';
    text += is_negative | (*text == '+');
    if (!is_digit(*text))
        return NULL;
    int64_t exponent = 0;
    for (; is_digit(*text); text++)
        exponent = MIN(exponent * 10 + (*text - '0'), INT32_MAX);
    x->exponent += is_negative ? -exponent : exponent;
    return text;
}

// In units of the product's last place, what was dropped from it is below 1, from the power below 0.51, and from a
// number that was cut short, which moves by 4 bits at most, below 8.
INLINE bool round_to_binary(decimal x, uint64_t *bits) {
    if (x.exponent < -MAX_POWER || x.exponent > MAX_POWER)
        return false;
    power_of_ten power = powers[MAX_POWER + x.exponent];
    int shift = __builtin_clzll(x.digits);
    int64_t product = (int64_t)((uint128)(x.digits << shift) * power.leading >> 65);
    double low = (double)product, high = (double)(product + (x.is_cut_short ? 10 : 2));
    memcpy(bits, &low, sizeof low);
    *bits += (uint64_t)(power.exponent + 65 - shift) << (DBL_MANT_DIG - 1);
    return low == high;
}

char *read_decimal(char *text, double *value) {
    uint64_t sign = *text == '-', bits = 0;
    text += sign | (*text == '+');
    if (!is_digit(*text) && !(*text == '.' && is_digit(text[1])))
        return NULL;
    decimal x = {0};
    text = append_digits(text, &x, false);
    if (*text == '.')
        text = append_digits(text + 1, &x, true);
    if (*text == 'e' || *text == 'E' || *text == 'd' || *text == 'D')
        text = append_exponent(text + 1, &x);
    if (x.digits > 0 && !round_to_binary(x, &bits))
        return NULL;
    bits |= sign << 63;
    memcpy(value, &bits, sizeof bits);
    return text;
}

// ---- Writing ----

// A positive x is about `rounded` 10^(*exponent + 1 - digits), where `rounded` has that many digits.
static bool round_to_decimal(double x, int digits, uint64_t *rounded, int *exponent) {
    int binary;
    uint64_t leading = (uint64_t)(int64_t)(frexp(x, &binary) * 0x1p63);
    for (*exponent = (int)floor((binary - 1) * (M_LN2 / M_LN10));; ++*exponent) { // it is that, or one more
        if (abs(digits - 1 - *exponent) > MAX_POWER)
            return false;
        power_of_ten power = powers[MAX_POWER + digits - 1 - *exponent];
        int shift = 63 - binary - power.exponent;
        uint128 product = (uint128)leading * power.leading + ((uint128)1 << (shift - 1));
        *rounded = (uint64_t)((product - 1) >> shift);
        if (*rounded < whole_powers[digits])
            return *rounded == (product + leading + leading / 512) >> shift;
    }
}

// `rounded` in `count` digits, with a point after `whole` of them, and without the zeros that end its fraction.
static char *write_digits(char *text, uint64_t rounded, int count, int whole) {
    for (; count > whole && rounded % 10 == 0; count--)
        rounded /= 10;
    char *end = text + count + (count > whole);
    for (char *c = end; count > 0; rounded /= 10) {
        *--c = (char)('0' + rounded % 10);
        if (--count == whole)
            *--c = '.';
    }
    return end;
}

char *write_decimal(char *text, double value, int digits) {
    uint64_t rounded = 0;
    int exponent = 0;
    if (!isfinite(value) || (value != 0 && !round_to_decimal(fabs(value), digits, &rounded, &exponent)))
        return text + snprintf(text, DECIMAL_BYTES, "%.*g", digits, value);
    *text = '-';
    text += signbit(value) != 0;
    if (exponent >= -4 && exponent < digits)
        return write_digits(text, rounded, digits + MAX(-exponent, 0), MAX(exponent, 0) + 1);
    text = mempcpy(write_digits(text, rounded, digits, 1), exponent < 0 ? "e-" : "e+", 2);
    int length = abs(exponent) < 100 ? 2 : 3;
    return write_digits(text, abs(exponent), length, length);
}

char *write_whole_number(char *text, int64_t value) {
    int length = 1;
    while ((uint64_t)value >= whole_powers[length])
        length++;
    return write_digits(text, value, length, length);
}
