// Sends a call to pumice or to the system's LAPACK.
#pragma once

#include <stdarg.h>

#include "lapack/problems.h"

typedef struct {
    const problem *problem;
    int min_n; // of the matrix's shorter side
    argument order[MAX_ARGUMENTS + 1];
} driver;

// One symbol.
typedef struct {
    const char *name;
    pumice_type type;
    const driver *driver;
    _Atomic(pumice_function) system;
} routine;

void route(routine *r, void *first, va_list rest);
