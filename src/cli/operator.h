// What the commands on operators share: their files, and the operators made of them.
#pragma once

#include "cli/run.h"
#include "io/sparse.h"

#define MAX_TERMS 4
#define STORAGE_OPTION                                                                                                 \
    { "storage", 0, "full|fp64|fp32|bf16|fp16|fp8_e4m3|fp8_e5m2", "the format in which the entries are kept" }

// Matrices of one type; `outline` has the shape of the first, for the summary.
typedef struct {
    pumice_term terms[MAX_TERMS];
    array outline;
} operator_files;

// A NULL path leaves its term absent.
operator_files read_operator_files(const char *const paths[MAX_TERMS]);
void unify_types(operator_files *files);
void free_operator_files(operator_files *files);
// Ends the program on failure. `b` may be NULL.
pumice_operator *open_operator(shell_run *run, pumice_context *ctx, const pumice_term *a, const pumice_term *b);
// A guess for --device auto: the time of this many products with one vector.
double product_seconds(const operator_files *files, double products);
