#include "backend/cpu/blas.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const system_libraries[] = {"libopenblas.so.0", "libmkl_rt.so.2", "liblapack.so.3"};
// SciPy's build of OpenBLAS renames its symbols.
static const char *const prefixes[] = {"scipy_", ""};
// For real and for complex types.
static const char *const routine_names[BLAS_ROUTINES][2] = {[GEMM] = {"gemm", "gemm"},
                                                            [GEHRD] = {"gehrd", "gehrd"},
                                                            [ORGHR] = {"orghr", "unghr"},
                                                            [HSEQR] = {"hseqr", "hseqr"},
                                                            [TREVC3] = {"trevc3", "trevc3"}};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t turn_ended;
    char chosen_path[PATH_MAX];
    bool is_loaded;
    blas_library library;
    void (*set_threads)(int);
    int (*get_threads)(void);
    int callers, threads, threads_before;
} blas = {.lock = PTHREAD_MUTEX_INITIALIZER, .turn_ended = PTHREAD_COND_INITIALIZER};

static fortran_routine find_symbol(void *handle, const char *name) {
    for (int k = 0; k < LENGTH(prefixes); k++) {
        char symbol[64];
        snprintf(symbol, sizeof symbol, "%s%s", prefixes[k], name);
        fortran_routine found = (fortran_routine)dlsym(handle, symbol);
        if (found)
            return found;
    }
    return NULL;
}

static pumice_status bind_routines(pumice_context *ctx, const char *path, void *handle) {
    for (int routine = 0; routine < BLAS_ROUTINES; routine++) {
        for (int type = 0; type < FLOATING_TYPES; type++) {
            char name[16];
            snprintf(name, sizeof name, "%c%s_", "sdcz"[type], routine_names[routine][is_complex_type(type)]);
            blas.library.routines[routine][type] = find_symbol(handle, name);
            if (!blas.library.routines[routine][type])
                return fail(ctx, PUMICE_NOT_SUPPORTED, "%s is not a BLAS with LAPACK 3.7 or later: it lacks %s", path,
                            name);
        }
    }
    const char *(*configuration)(void) = (const char *(*)(void))find_symbol(handle, "openblas_get_config");
    if (configuration && strstr(configuration(), "USE64BITINT"))
        return fail(ctx, PUMICE_NOT_SUPPORTED, "%s takes 64-bit integers; a build with 32-bit ones is needed", path);
    blas.set_threads =
        (void (*)(int))find_symbol(handle, configuration ? "openblas_set_num_threads" : "MKL_Set_Num_Threads");
    blas.get_threads =
        (int (*)(void))find_symbol(handle, configuration ? "openblas_get_num_threads" : "MKL_Get_Max_Threads");
    snprintf(blas.library.description, sizeof blas.library.description, "%s%s%s", configuration ? configuration() : "",
             configuration ? ", " : "", path);
    return PUMICE_OK;
}

// Only the forking thread lives on in the child, so no turn is under way there.
static void reset_turns(void) {
    pthread_mutex_init(&blas.lock, NULL);
    pthread_cond_init(&blas.turn_ended, NULL);
    blas.callers = 0;
}

static pumice_status open_library(pumice_context *ctx, const char *path) {
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "the BLAS could not be loaded: %s", dlerror());
    pumice_status status = bind_routines(ctx, path, handle);
    blas.is_loaded = status == PUMICE_OK;
    if (blas.is_loaded)
        pthread_atfork(NULL, NULL, reset_turns);
    return status;
}

static pumice_status open_first_library(pumice_context *ctx) {
    const char *setting = getenv("PUMICE_BLAS");
    if (setting && *setting)
        return open_library(ctx, setting);
    if (*blas.chosen_path)
        return open_library(ctx, blas.chosen_path);
    for (int k = 0; k < LENGTH(system_libraries); k++)
        if (open_library(ctx, system_libraries[k]) == PUMICE_OK)
            return PUMICE_OK;
    return fail(ctx, PUMICE_NOT_SUPPORTED,
                "no BLAS with LAPACK was found: install OpenBLAS, or name one in PUMICE_BLAS");
}

pumice_status load_blas(pumice_context *ctx, const blas_library **library) {
    pthread_mutex_lock(&blas.lock);
    pumice_status status = blas.is_loaded ? PUMICE_OK : open_first_library(ctx);
    pthread_mutex_unlock(&blas.lock);
    *library = &blas.library;
    return status;
}

pumice_status pumice_use_blas(const char *path) {
    pthread_mutex_lock(&blas.lock);
    bool is_possible = !blas.is_loaded && path && strlen(path) < sizeof blas.chosen_path;
    if (is_possible)
        snprintf(blas.chosen_path, sizeof blas.chosen_path, "%s", path);
    pthread_mutex_unlock(&blas.lock);
    return is_possible ? PUMICE_OK : PUMICE_BAD_ARGUMENT;
}

void begin_blas_calls(int threads) {
    if (!blas.set_threads || !blas.get_threads)
        return;
    pthread_mutex_lock(&blas.lock);
    while (blas.callers > 0 && blas.threads != threads)
        pthread_cond_wait(&blas.turn_ended, &blas.lock);
    if (blas.callers++ == 0) {
        blas.threads = threads;
        blas.threads_before = blas.get_threads();
        blas.set_threads(threads);
    }
    pthread_mutex_unlock(&blas.lock);
}

void end_blas_calls(void) {
    if (!blas.set_threads || !blas.get_threads)
        return;
    pthread_mutex_lock(&blas.lock);
    if (--blas.callers == 0) {
        blas.set_threads(blas.threads_before);
        pthread_cond_broadcast(&blas.turn_ended);
    }
    pthread_mutex_unlock(&blas.lock);
}
