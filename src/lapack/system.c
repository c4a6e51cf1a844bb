#include "lapack/system.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/any_routine.h"

// The dynamic linker's, for an undefined symbol.
#define MISSING_SYMBOL_STATUS 127
// Every LAPACK has it, and it takes no letters.
#define PROBE "dgesv_"

static bool is_in_this_library(pumice_function routine) {
    Dl_info theirs, ours;
    return dladdr((void *)routine, &theirs) && dladdr((void *)call_system, &ours) && theirs.dli_fbase == ours.dli_fbase;
}

// There is no next one if the linker dropped the program's LAPACK as unneeded, or if a plug-in loaded it.
pumice_function find_system_routine(const char *symbol) {
    char name[16];
    snprintf(name, sizeof name, "%.*s", (int)strlen(symbol) - 1, symbol);
    pumice_function routine = (pumice_function)dlsym(RTLD_NEXT, symbol);
    if (!routine)
        routine = pumice_find_blas_routine(name);
    if (routine && !is_in_this_library(routine))
        return routine;
    fprintf(stderr, "pumice_lapack: no LAPACK gives %s: link a shared one, or name one in PUMICE_BLAS\n", symbol);
    exit(MISSING_SYMBOL_STATUS);
}

// An empty system sets as much of `info` to zero as an integer has.
bool system_has_wide_integers(void) {
    int64_t zero = 0, one = 1, pivot = 0, info = -1;
    double unused = 0;
    const void *arguments[] = {&zero, &zero, &unused, &one, &pivot, &unused, &one, &info};
    call_any_routine(find_system_routine(PROBE), arguments, LENGTH(arguments));
    if (info != 0 || dlsym(RTLD_NEXT, PROBE))
        return info == 0;
    fprintf(stderr, "pumice_lapack: a LAPACK with 64-bit integers must be linked to the program, as a sign that the "
                    "program has them too\n");
    exit(MISSING_SYMBOL_STATUS);
}

void share_system_library(void) {
    Dl_info library;
    if (dladdr(dlsym(RTLD_NEXT, PROBE), &library))
        pumice_use_blas(library.dli_fname);
}

void call_system(pumice_function routine, const lapack_call *call) {
    const void *arguments[MAX_ARGUMENTS];
    int count = 0;
    for (const argument *name = call->order; *name != END_OF_ARGUMENTS; name++)
        if (is_passed(call->type, *name))
            arguments[count++] = call->at[*name];
    call_any_routine(routine, arguments, count);
}
