// The LAPACK that the program would call without this library.
#pragma once

#include "lapack/call.h"

// The next definition of a symbol such as "dgeev_", or failing that the one in pumice's LAPACK. Without either the
// program ends, as it would for any missing symbol.
pumice_function find_system_routine(const char *symbol);
bool system_has_wide_integers(void);
// Makes pumice's own calls go there too: two LAPACKs in one process would call each other's routines.
void share_system_library(void);

void call_system(pumice_function routine, const lapack_call *call);
