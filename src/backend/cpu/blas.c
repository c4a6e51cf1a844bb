// Finding, probing and calling the host's BLAS and LAPACK.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for a lock that prefers writers
#include "backend/cpu/blas.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/any_routine.h"

#define MAX_LIBRARIES 4
#define NAME_BYTES 16

static const char *const system_libraries[] = {"libopenblas.so.0", "libmkl_rt.so.3", "libmkl_rt.so.2",
                                               "liblapack.so.3"};
// The copies of OpenBLAS in the wheels of SciPy and NumPy rename their symbols.
static const struct {
    const char *prefix, *suffix;
} manglings[] = {{"scipy_", ""}, {"", ""}, {"scipy_", "64_"}, {"", "64_"}};
// OpenBLAS, MKL and BLIS.
static const char *const thread_controls[][2] = {{"openblas_set_num_threads", "openblas_get_num_threads"},
                                                 {"MKL_Set_Num_Threads", "MKL_Get_Max_Threads"},
                                                 {"bli_thread_set_num_threads", "bli_thread_get_num_threads"}};
static const char *const routine_names[BLAS_ROUTINES][2] = {
#define ROUTINE(enumerator, real_name, complex_name) {real_name, complex_name},
#include "backend/cpu/routines.h"
#undef ROUTINE
};

// The libraries of one choice, and how they spell their symbols.
typedef struct {
    void *handles[MAX_LIBRARIES];
    int count, mangling;
} library_set;

static struct {
    pthread_mutex_t lock;
    pthread_rwlock_t call_lock; // calls share it, unless they are serialised
    pthread_cond_t turn_ended;
    char chosen_path[PATH_MAX];
    atomic_bool is_loaded;
    library_set opened;
    blas_library library, table; // the table is the host program's, and takes precedence
    char missing[NAME_BYTES];    // a routine that neither has
    bool is_unsafe;              // from several threads at once
    atomic_int serialize;
    void (*set_threads)(int64_t);
    int (*get_threads)(void);
    int callers, threads, threads_before;
} blas = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .call_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
          .turn_ended = PTHREAD_COND_INITIALIZER};

static _Thread_local int bracket_depth, call_depth;

static pumice_function find_symbol(const library_set *set, const char *name, const char *underscore) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s%s%s%s", manglings[set->mangling].prefix, name, underscore,
             manglings[set->mangling].suffix);
    pumice_function found = NULL;
    for (int k = 0; k < set->count && !found; k++)
        found = (pumice_function)dlsym(set->handles[k], symbol);
    return found;
}

// False where the type has no such routine.
static bool name_routine(int routine, int type, char name[NAME_BYTES]) {
    const char *stem = routine_names[routine][is_complex_type(type)];
    return stem && snprintf(name, NAME_BYTES, "%c%s", "sdcz"[type], stem) > 0;
}

// Where a routine such as "dgemm" is kept, or NULL.
static pumice_function *slot_named(blas_library *library, const char *wanted) {
    char name[NAME_BYTES];
    for (int routine = 0; wanted && routine < BLAS_ROUTINES; routine++)
        for (int type = 0; type < FLOATING_TYPES; type++)
            if (name_routine(routine, type, name) && strcmp(name, wanted) == 0)
                return &library->routines[routine][type];
    return NULL;
}

// A length whose low half is 1 and whose whole is negative: only a library with 32-bit integers scales the number.
static int probe_integer_bits(pumice_function scale) {
    double x = 1, two = 2;
    call_fortran(scale, (const void *[]){INT(INT64_MIN + 1), &two, &x, INT(1)}, 4);
    return x == 2 ? 32 : 64;
}

// All but the last of a list are loaded globally, so that a LAPACK calls the BLAS named before it.
static pumice_status open_libraries(pumice_context *ctx, const char *paths, library_set *set) {
    char list[PATH_MAX], *rest = list;
    snprintf(list, sizeof list, "%s", paths);
    for (*set = (library_set){0}; rest && set->count < MAX_LIBRARIES; set->count++) {
        const char *path = strsep(&rest, ":");
        set->handles[set->count] = dlopen(path, RTLD_NOW | (rest ? RTLD_GLOBAL : RTLD_LOCAL));
        if (!set->handles[set->count])
            return fail(ctx, PUMICE_NOT_SUPPORTED, "the BLAS could not be loaded: %s", dlerror());
    }
    for (set->mangling = 0; set->mangling < LENGTH(manglings); set->mangling++)
        if (find_symbol(set, "dgemm", "_") && find_symbol(set, "dscal", "_"))
            return PUMICE_OK;
    return fail(ctx, PUMICE_NOT_SUPPORTED, "%s is not a BLAS: it lacks dgemm_ or dscal_", paths);
}

static void bind_controls(const library_set *set, const char *paths) {
    for (int k = 0; k < LENGTH(thread_controls) && !(blas.set_threads && blas.get_threads); k++) {
        blas.set_threads = (void (*)(int64_t))find_symbol(set, thread_controls[k][0], "");
        blas.get_threads = (int (*)(void))find_symbol(set, thread_controls[k][1], "");
    }
    // An OpenBLAS built without threads shares its buffers without a lock.
    int (*threading)(void) = (int (*)(void))find_symbol(set, "openblas_get_parallel", "");
    blas.is_unsafe |= threading && threading() == 0;
    const char *(*configuration)(void) = (const char *(*)(void))find_symbol(set, "openblas_get_config", "");
    snprintf(blas.library.description, sizeof blas.library.description, "%s%s%s%.300s",
             blas.table.integer_bits ? "the program's table, " : "", configuration ? configuration() : "",
             configuration ? ", " : "", paths);
}

static void bind_routines(const library_set *set) {
    char name[NAME_BYTES];
    for (int routine = BLAS_ROUTINES - 1; routine >= 0; routine--) {
        for (int type = 0; type < FLOATING_TYPES; type++) {
            pumice_function given = blas.table.routines[routine][type];
            if (!name_routine(routine, type, name))
                continue;
            blas.library.routines[routine][type] = given ? given : find_symbol(set, name, "_");
            if (!blas.library.routines[routine][type])
                memcpy(blas.missing, name, sizeof name);
        }
    }
}

static pumice_status open_first_choice(pumice_context *ctx, library_set *set, const char **paths) {
    const char *setting = getenv("PUMICE_BLAS");
    *paths = setting && *setting ? setting : blas.chosen_path;
    if (**paths)
        return open_libraries(ctx, *paths, set);
    for (int k = 0; k < LENGTH(system_libraries); k++)
        if (open_libraries(ctx, *paths = system_libraries[k], set) == PUMICE_OK)
            return PUMICE_OK;
    *set = (library_set){0};
    *paths = "no library";
    if (blas.table.integer_bits)
        return PUMICE_OK;
    return fail(ctx, PUMICE_NOT_SUPPORTED,
                "no BLAS with LAPACK was found: install OpenBLAS, or name one in PUMICE_BLAS");
}

// OpenBLAS stops its threads at a fork, and another thread's call would wait for them for ever. This runs before that.
static void hold_calls(void) {
    if (call_depth == 0)
        pthread_rwlock_wrlock(&blas.call_lock);
    pthread_mutex_lock(&blas.lock);
}

static void resume_calls(void) {
    pthread_mutex_unlock(&blas.lock);
    if (call_depth == 0)
        pthread_rwlock_unlock(&blas.call_lock);
}

// Only the forking thread lives on in the child, so no turn is under way there.
static void reset_turns(void) {
    pthread_mutex_init(&blas.lock, NULL);
    blas.call_lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    pthread_cond_init(&blas.turn_ended, NULL);
    blas.callers = 0;
}

static pumice_status open_blas(pumice_context *ctx) {
    library_set set;
    const char *paths;
    TRY(open_first_choice(ctx, &set, &paths));
    int table_bits = blas.table.integer_bits;
    blas.library.integer_bits = set.count ? probe_integer_bits(find_symbol(&set, "dscal", "_")) : table_bits;
    if (table_bits && table_bits != blas.library.integer_bits) { // the table then stands alone
        blas.library.integer_bits = table_bits;
        set.count = 0;
        paths = "no library with integers of its width";
    }
    blas.opened = set;
    bind_routines(&set);
    bind_controls(&set, paths);
    const char *setting = getenv("PUMICE_BLAS_SERIALIZE");
    if (setting && blas.serialize == PUMICE_SERIALIZE_AUTO)
        blas.serialize = !strcmp(setting, "on") || !strcmp(setting, "1")    ? PUMICE_SERIALIZE_ON
                         : !strcmp(setting, "off") || !strcmp(setting, "0") ? PUMICE_SERIALIZE_OFF
                                                                            : PUMICE_SERIALIZE_AUTO;
    pthread_atfork(hold_calls, resume_calls, reset_turns);
    blas.is_loaded = true;
    return PUMICE_OK;
}

static pumice_status load_once(pumice_context *ctx) {
    if (blas.is_loaded)
        return PUMICE_OK;
    pthread_mutex_lock(&blas.lock);
    pumice_status status = blas.is_loaded ? PUMICE_OK : open_blas(ctx);
    pthread_mutex_unlock(&blas.lock);
    return status;
}

static pumice_status lacks(pumice_context *ctx, const char *name) {
    return fail(ctx, PUMICE_NOT_SUPPORTED, "%.400s is not a BLAS with LAPACK 3.7 or later: it lacks %s_",
                blas.library.description, name);
}

pumice_status load_blas(pumice_context *ctx, const blas_library **library) {
    *library = &blas.library;
    TRY(load_once(ctx));
    return *blas.missing ? lacks(ctx, blas.missing) : PUMICE_OK;
}

pumice_status load_routine(pumice_context *ctx, blas_routine routine, pumice_type type, const blas_library **library) {
    char name[NAME_BYTES] = "";
    *library = &blas.library;
    TRY(load_once(ctx));
    if (blas.library.routines[routine][type])
        return PUMICE_OK;
    name_routine(routine, type, name);
    return lacks(ctx, name);
}

bool has_blas_routine(const char *name) {
    pumice_context scratch = {0};
    const pumice_function *slot = slot_named(&blas.library, name);
    return slot && load_once(&scratch) == PUMICE_OK && *slot;
}

pumice_function pumice_find_blas_routine(const char *name) {
    pumice_context scratch = {0};
    return name && load_once(&scratch) == PUMICE_OK ? find_symbol(&blas.opened, name, "_") : NULL;
}

int pumice_is_calling_blas(void) { return call_depth > 0; }

static bool is_serialized(void) {
    return blas.serialize == PUMICE_SERIALIZE_AUTO ? blas.is_unsafe : blas.serialize == PUMICE_SERIALIZE_ON;
}

void describe_blas(pumice_context *ctx, pumice_description *description) {
    const blas_library *library;
    description->has_library = load_blas(ctx, &library) == PUMICE_OK;
    snprintf(description->library, sizeof description->library, "%s",
             description->has_library ? library->description : ctx->error);
    description->integer_bits = blas.is_loaded ? library->integer_bits : 0;
    description->controls_threads = blas.is_loaded && blas.set_threads && blas.get_threads;
    description->is_serialized = blas.is_loaded && is_serialized();
}

pumice_status pumice_use_blas(const char *path) {
    pthread_mutex_lock(&blas.lock);
    bool is_possible = !blas.is_loaded && path && strlen(path) < sizeof blas.chosen_path;
    if (is_possible)
        snprintf(blas.chosen_path, sizeof blas.chosen_path, "%s", path);
    pthread_mutex_unlock(&blas.lock);
    return is_possible ? PUMICE_OK : PUMICE_BAD_ARGUMENT;
}

pumice_status use_blas_table(const pumice_routine_table *table) {
    if (table->integer_bits != 32 && table->integer_bits != 64)
        return PUMICE_BAD_ARGUMENT;
    blas_library given = {.integer_bits = table->integer_bits};
    for (int k = 0; k < table->count; k++) {
        pumice_function *slot = slot_named(&given, table->routines[k].name);
        if (slot)
            *slot = table->routines[k].function;
    }
    pthread_mutex_lock(&blas.lock);
    bool is_possible = !blas.is_loaded;
    if (is_possible) {
        blas.table = given;
        blas.is_unsafe = !table->is_thread_safe;
    }
    pthread_mutex_unlock(&blas.lock);
    return is_possible ? PUMICE_OK : PUMICE_BAD_ARGUMENT;
}

void pumice_set_blas_serialize(pumice_serialize mode) { blas.serialize = (int)mode; }

void call_fortran(pumice_function routine, const void *const *arguments, int count) {
    if (call_depth++ == 0)
        (is_serialized() ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&blas.call_lock);
    call_any_routine(routine, arguments, count);
    if (--call_depth == 0)
        pthread_rwlock_unlock(&blas.call_lock);
}

void begin_blas_calls(int threads) {
    if (bracket_depth++ > 0 || !blas.set_threads || !blas.get_threads)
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
    if (--bracket_depth > 0 || !blas.set_threads || !blas.get_threads)
        return;
    pthread_mutex_lock(&blas.lock);
    if (--blas.callers == 0) {
        blas.set_threads(blas.threads_before);
        pthread_cond_broadcast(&blas.turn_ended);
    }
    pthread_mutex_unlock(&blas.lock);
}
