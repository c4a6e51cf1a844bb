// The program's decimal numbers against strtod and printf. The argument is the number of random cases.
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>

#include "core/compiler.h"
#include "expect.h"
#include "io/decimal.h"

#define TEXT_BYTES 128

static uint64_t random_bits(void) { return (uint64_t)mrand48() << 32 ^ (uint32_t)mrand48(); }

static void expect_for(bool holds, const char *text) {
    if (!holds)
        fprintf(stderr, "for %s\n", text);
    EXPECT(holds);
}

// Tells whether it was read without strtod.
static bool check_reading(char *text) {
    char *expected_end;
    double value, expected = strtod(text, &expected_end);
    char *end = read_decimal(text, &value);
    expect_for(!end || (end == expected_end && value == expected && signbit(value) == signbit(expected)), text);
    return end != NULL;
}

static bool check_both_ways(double x, int digits) {
    char expected[TEXT_BYTES] = "", text[DECIMAL_BYTES];
    snprintf(expected, sizeof expected, "%.*g", digits, x);
    *write_decimal(text, x, digits) = '\0';
    expect_for(strcmp(text, expected) == 0, expected);
    return check_reading(expected);
}

// Halfway to the next number, cut short after some digits.
static void check_near_tie(double x, int digits) {
    char text[TEXT_BYTES] = "";
    snprintf(text, sizeof text, "%.*Lg", digits, ((long double)x + nextafter(x, INFINITY)) / 2);
    check_reading(text);
}

static void check_jumble(void) {
    static const char letters[] = "000000000123456789999999..eE+- ";
    char text[TEXT_BYTES] = "";
    for (long k = lrand48() % 48; k >= 0; k--)
        text[k] = letters[lrand48() % (lrand48() % 4 ? 24 : LENGTH(letters) - 1)];
    check_reading(text);
}

static void check_whole_number(int64_t x) {
    char expected[TEXT_BYTES] = "", text[DECIMAL_BYTES];
    snprintf(expected, sizeof expected, "%" PRId64, x);
    *write_whole_number(text, x) = '\0';
    expect_for(strcmp(text, expected) == 0, expected);
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    const double edges[] = {0, -0.0, NAN, INFINITY, -INFINITY, DBL_MAX, DBL_MIN, DBL_TRUE_MIN, 0.5, 2.5, 9.5, 0x1p53};
    for (int digits = 1; digits <= DBL_DECIMAL_DIG; digits++) {
        for (int k = 0; k < LENGTH(edges); k++)
            check_both_ways(edges[k], digits);
        for (int q = -324; q <= 308; q++)
            for (int step = -2; step <= 2; step++)
                check_both_ways(pow(10, q) * (1 + step * DBL_EPSILON), digits);
    }
    for (long cases = strtol(argv[1], NULL, 10); cases > 0; cases--) {
        double any = ldexp(2 * drand48() - 1, (int)(lrand48() % 2100) - 1075);
        double usual = ldexp((double)(random_bits() >> lrand48() % 64), (int)(lrand48() % 100) - 80);
        int digits = 1 + (int)(lrand48() % DBL_DECIMAL_DIG);
        check_both_ways(any, digits);
        check_both_ways(usual, digits);
        expect_for(check_both_ways(usual, DBL_DECIMAL_DIG) || usual > 0x1p53, "round-trip digits");
        check_near_tie(any, 15 + digits);
        check_near_tie(usual, 15 + digits);
        check_jumble();
        check_whole_number((int64_t)(random_bits() >> (1 + lrand48() % 63)));
    }
    return EXIT_SUCCESS;
}
