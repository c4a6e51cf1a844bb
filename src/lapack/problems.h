// The four kinds of problem. Each sees a call that is not empty, and whose other arguments a workspace query has
// passed.
#pragma once

#include "lapack/session.h"

typedef struct {
    bool (*is_valid)(const lapack_call *call); // in what a query does not check
    void (*solve)(session *s, const lapack_call *call);
} problem;

extern const problem general_eigenproblem, hermitian_eigenproblem, linear_system, singular_values;
