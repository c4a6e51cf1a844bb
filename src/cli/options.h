// Commands, and the options that each declares.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "io/array.h"

#define MAX_OPTIONS 32

typedef struct {
    const char *name;
    char letter;       // or 0
    const char *value; // what the help calls its argument, or its choices as "a|b|c"; NULL for a switch
    const char *help;
} option_spec;

#define DEVICE_OPTION                                                                                                  \
    { "device", 0, "auto|cpu|cuda|cuda:N", "where to run; auto, the default, takes the faster" }
#define OUTPUT_OPTION                                                                                                  \
    { "output", 'o', "FILE", "write the result to .npy or .mtx instead of printing it" }
#define JSON_OPTION                                                                                                    \
    { "json", 0, NULL, "print one JSON object" }
#define NO_CHECK_OPTION                                                                                                \
    { "no-check", 0, NULL, "skip the residual, and the vectors that only it needs" }

typedef struct arguments arguments;

typedef struct {
    const char *name, *operands, *summary;
    int least_files, most_files;
    int (*run)(const arguments *given); // returns the exit status
    option_spec options[MAX_OPTIONS];
} command;

struct arguments {
    const command *command;
    char **files;
    int file_count;
    const char *values[MAX_OPTIONS];
};

// argv[0] is the command's name. Bad usage ends the program.
arguments parse_arguments(const command *chosen, int argc, char **argv);

// The argument of an option, "" for a switch, or NULL if it was not given.
const char *option_text(const arguments *given, const char *name);
// The place of the argument among the option's choices.
int option_choice(const arguments *given, const char *name, int otherwise);
int64_t option_count(const arguments *given, const char *name, int64_t otherwise);
double option_number(const arguments *given, const char *name, double otherwise);
// For a field of the C API in which a zero means the default: a zero is refused, and stands for no option.
int64_t option_positive_count(const arguments *given, const char *name);
double option_positive(const arguments *given, const char *name);
// --atol, made positive if there is an --rtol, so that a zero there does not mean the default either.
double option_atol(const arguments *given);
// Refuses option `name` without `needed`, rather than ignore it.
void require_option(const arguments *given, const char *name, const char *needed);
// "LOW:HIGH" or "LOW,HIGH". False if the option was not given.
bool option_pair(const arguments *given, const char *name, double *low, double *high);
// A list "a,b,c", or COUNT evenly spaced numbers "FIRST:LAST:COUNT". The caller frees view.data.
array option_numbers(const arguments *given, const char *name, const char *otherwise);
