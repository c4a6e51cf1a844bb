#include "lapack/route.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lapack/system.h"

// ---- Settings ----

static pthread_once_t started = PTHREAD_ONCE_INIT;
static struct {
    pumice_device device;
    char device_name[16];
    bool is_device_named, is_verbose, has_wide_integers;
    int min_n; // if it is not negative, it replaces the crossovers
} settings = {PUMICE_CUDA(0), "cuda", .min_n = -1};

static const char *setting(const char *name) {
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

// -1 for anything but a number of one to nine digits.
static int whole_number(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= 9 && !text[digits] ? atoi(text) : -1;
}

static void read_device(const char *text) {
    int ordinal = strcmp(text, "cuda") == 0 ? 0 : strncmp(text, "cuda:", 5) == 0 ? whole_number(text + 5) : -1;
    if (ordinal < 0 && strcmp(text, "cpu") != 0) {
        fprintf(stderr, "pumice_lapack: ignoring PUMICE_LAPACK_DEVICE, which must be cpu, cuda or cuda:N\n");
        return;
    }
    settings.device = ordinal < 0 ? PUMICE_CPU : PUMICE_CUDA(ordinal);
    settings.is_device_named = true;
    snprintf(settings.device_name, sizeof settings.device_name, "%s", text);
}

static void start(void) {
    const char *device = setting("PUMICE_LAPACK_DEVICE"), *min_n = setting("PUMICE_LAPACK_MIN_N");
    const char *verbose = setting("PUMICE_LAPACK_VERBOSE");
    if (device)
        read_device(device);
    if (min_n && (settings.min_n = whole_number(min_n)) < 0)
        fprintf(stderr, "pumice_lapack: ignoring PUMICE_LAPACK_MIN_N, which must be a whole number\n");
    settings.is_verbose = verbose && strcmp(verbose, "0") != 0;
    settings.has_wide_integers = system_has_wide_integers();
    if (settings.device == PUMICE_CPU)
        share_system_library();
}

// ---- One call ----

// The system's drivers call one another, and a problem that was handed back must not come round again.
static _Thread_local bool is_handing_back;

static int64_t rows_of(const lapack_call *call) { return integer(call, call->at[M] ? M : N); }

static void tell(const routine *r, const lapack_call *call, const char *place, const char *reason) {
    if (settings.is_verbose)
        fprintf(stderr, "pumice_lapack: %s %lld x %lld on %s%s%s\n", r->name, (long long)rows_of(call),
                (long long)integer(call, N), place, reason ? ": " : "", reason ? reason : "");
}

// A length of -1 makes a query, and any other below 1 is an error.
static bool lacks_workspace(const lapack_call *call) {
    for (argument length = LWORK; length <= LIWORK; length += 2)
        if (call->at[length] && integer(call, length) < 1)
            return true;
    return false;
}

// Why the call is the system's on the face of it, or NULL.
static const char *reason_to_forward(const routine *r, const lapack_call *call) {
    int64_t order = MIN(rows_of(call), integer(call, N));
    if (is_handing_back || pumice_is_calling_blas())
        return "re-entrant";
    if (lacks_workspace(call))
        return "a query, or no workspace";
    return order < 1 ? "empty" : order < (settings.min_n < 0 ? r->driver->min_n : settings.min_n) ? "small" : NULL;
}

// The system's answer to a query checks the arguments, calls xerbla for a bad one, and leaves the best lengths at the
// start of the work arrays: all that LAPACK does besides solving.
static bool passes_query(const routine *r, const lapack_call *call) {
    if (!call->at[LWORK])
        return true;
    lapack_call query = *call;
    query.at[LWORK] = &(int64_t){-1};
    call_system(r->system, &query);
    return integer(call, INFO) == 0;
}

// False if the problem is still to be solved, and its input is as it was.
static bool try_pumice(const routine *r, const lapack_call *call) {
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    session *s = open_session(settings.device);
    if (!s)
        return false;
    if (s->status == PUMICE_OK)
        r->driver->problem->solve(s, call);
    else if (settings.is_device_named && !atomic_flag_test_and_set(&has_warned))
        fprintf(stderr, "pumice_lapack: using the system's LAPACK, as %s\n", pumice_context_error(s->ctx));
    const char *failure = s->status == PUMICE_OK ? NULL : s->reason ? s->reason : pumice_context_error(s->ctx);
    bool is_over = !failure || s->has_overwritten_input;
    tell(r, call, is_over ? settings.device_name : "the system", failure);
    set_integer(call, INFO, 0, failure ? integer(call, N) : 0);
    close_session(s);
    return is_over;
}

void route(routine *r, void *first, va_list rest) {
    pthread_once(&started, start);
    if (!r->system)
        r->system = find_system_routine(r->name);
    lapack_call call = {r->type, r->driver->order, .has_wide_integers = settings.has_wide_integers};
    for (const argument *name = call.order; *name != END_OF_ARGUMENTS; name++)
        if (is_passed(call.type, *name))
            call.at[*name] = name == call.order ? first : va_arg(rest, void *);

    const char *reason = reason_to_forward(r, &call);
    if (!reason && !passes_query(r, &call))
        return;
    if (reason || !r->driver->problem->is_valid(&call)) {
        tell(r, &call, "the system", reason ? reason : "a length is too small");
        call_system(r->system, &call);
    } else if (!try_pumice(r, &call)) {
        is_handing_back = true;
        call_system(r->system, &call);
        is_handing_back = false;
    }
}
