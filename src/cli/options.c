#include "cli/options.h"

#include <err.h>
#include <errno.h>
#include <float.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/input.h"

// getopt_long reports option k as this plus k, beyond every letter.
#define FIRST_LONG_OPTION 256
#define HELP_COLUMN 34
#define MOST_NUMBERS 1e7

static void print_help(const command *chosen) {
    printf("Usage: pumice %s%s%s [OPTIONS]\n%s.\n\n", chosen->name, *chosen->operands ? " " : "", chosen->operands,
           chosen->summary);
    for (const option_spec *o = chosen->options; o->name; o++) {
        int width = o->letter ? printf("  -%c, ", o->letter) : printf("      ");
        width += printf("--%s %s", o->name, o->value ? o->value : "");
        bool fits = width < HELP_COLUMN;
        printf("%s%*s %s\n", fits ? "" : "\n", HELP_COLUMN - (fits ? width : 0), "", o->help);
    }
}

arguments parse_arguments(const command *chosen, int argc, char **argv) {
    arguments given = {.command = chosen};
    struct option names[MAX_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
    char letters[2 * MAX_OPTIONS + 2] = "h", *letter = letters + 1;
    for (int k = 0; chosen->options[k].name; k++) {
        option_spec o = chosen->options[k];
        names[k + 1] = (struct option){o.name, o.value ? required_argument : no_argument, NULL, FIRST_LONG_OPTION + k};
        if (o.letter)
            letter += sprintf(letter, "%c%s", o.letter, o.value ? ":" : "");
    }
    argv[0] = program_invocation_short_name; // getopt's messages start with it
    for (int found; (found = getopt_long(argc, argv, letters, names, NULL)) != -1;) {
        if (found == '?')
            errx(EXIT_BAD_INPUT, "see pumice %s --help", chosen->name);
        if (found == 'h') {
            print_help(chosen);
            exit(EXIT_SUCCESS);
        }
        for (int k = 0; chosen->options[k].name; k++)
            if (found == FIRST_LONG_OPTION + k || found == chosen->options[k].letter)
                given.values[k] = chosen->options[k].value ? optarg : "";
    }
    given.files = argv + optind;
    given.file_count = argc - optind;
    if (given.file_count < chosen->least_files || given.file_count > chosen->most_files)
        errx(EXIT_BAD_INPUT, "too %s files for: pumice %s %s", given.file_count < chosen->least_files ? "few" : "many",
             chosen->name, chosen->operands);
    return given;
}

static int find_option(const arguments *given, const char *name) {
    int k = 0;
    while (given->command->options[k].name && strcmp(given->command->options[k].name, name) != 0)
        k++;
    return k;
}

const char *option_text(const arguments *given, const char *name) { return given->values[find_option(given, name)]; }

int option_choice(const arguments *given, const char *name, int otherwise) {
    const char *text = option_text(given, name), *choices = given->command->options[find_option(given, name)].value;
    if (!text)
        return otherwise;
    int place = 0;
    for (const char *choice = choices; *choice; place++) {
        size_t length = strcspn(choice, "|");
        if (strlen(text) == length && strncasecmp(text, choice, length) == 0)
            return place;
        choice += length + (choice[length] == '|');
    }
    errx(EXIT_BAD_INPUT, "--%s takes %s, not \"%s\"", name, choices, text);
}

int64_t option_count(const arguments *given, const char *name, int64_t otherwise) {
    const char *text = option_text(given, name);
    if (!text)
        return otherwise;
    char *end;
    int64_t count = strtoll(text, &end, 10);
    if (end == text || *end || count < 0)
        errx(EXIT_BAD_INPUT, "--%s takes a whole number from 0 up, not \"%s\"", name, text);
    return count;
}

// The number at *text, which moves past it and past a following `separator`.
static double take_number(const char *name, const char **text, char separator) {
    char *end;
    double value = strtod(*text, &end);
    if (end == *text || isnan(value) || (*end && (*end != separator || !end[1])))
        errx(EXIT_BAD_INPUT, "--%s needs a number at \"%s\"", name, *text);
    *text = end + (*end != '\0');
    return value;
}

double option_number(const arguments *given, const char *name, double otherwise) {
    const char *text = option_text(given, name);
    return text ? take_number(name, &text, '\0') : otherwise;
}

double option_positive(const arguments *given, const char *name) {
    double value = option_number(given, name, 0);
    if (value <= 0 && option_text(given, name))
        errx(EXIT_BAD_INPUT, "--%s must be positive, not %s", name, option_text(given, name));
    return value;
}

int64_t option_positive_count(const arguments *given, const char *name) {
    option_positive(given, name);
    return option_count(given, name, 0);
}

double option_atol(const arguments *given) {
    double atol = option_number(given, "atol", 0);
    return atol == 0 && option_text(given, "rtol") ? DBL_TRUE_MIN : atol;
}

void require_option(const arguments *given, const char *name, const char *needed) {
    if (option_text(given, name) && !option_text(given, needed))
        errx(EXIT_BAD_INPUT, "--%s needs --%s", name, needed);
}

bool option_pair(const arguments *given, const char *name, double *low, double *high) {
    const char *text = option_text(given, name);
    if (!text)
        return false;
    char separator = text[strcspn(text, ":,")];
    if (!separator)
        errx(EXIT_BAD_INPUT, "--%s takes two numbers as LOW:HIGH, not \"%s\"", name, text);
    *low = take_number(name, &text, separator);
    *high = take_number(name, &text, '\0');
    return true;
}

array option_numbers(const arguments *given, const char *name, const char *otherwise) {
    const char *text = option_text(given, name) ? option_text(given, name) : otherwise;
    bool is_range = strchr(text, ':');
    double first = is_range ? take_number(name, &text, ':') : 0, last = is_range ? take_number(name, &text, ':') : 0;
    double count = is_range ? take_number(name, &text, '\0') : 1;
    for (const char *c = text; *c; c++)
        count += *c == ',';
    if (count < 1 || count > MOST_NUMBERS || count != floor(count))
        errx(EXIT_BAD_INPUT, "--%s needs a whole count from 1 to %g", name, MOST_NUMBERS);
    array numbers = vectors_like(&(array){.view.batch = 1}, PUMICE_FLOAT64, (int64_t)count);
    for (int k = 0; k < count; k++)
        ((double *)numbers.view.data)[k] =
            is_range ? first + (last - first) * k / fmax(count - 1, 1) : take_number(name, &text, ',');
    return numbers;
}
