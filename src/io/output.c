#include "io/output.h"

#include <err.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

#include "core/compiler.h"
#include "io/array.h"
#include "io/decimal.h"

#define MAX_OUTPUTS 8
#define BLOCK_LINES 16384
#define REPLACEMENT_CHARACTER 0xfffd

static char target[PATH_MAX], draft[PATH_MAX + 8];

bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

// The absolute name, through any links; the file itself need not exist.
static void resolve(const char *path, char resolved[PATH_MAX]) {
    char copy[PATH_MAX], folder[PATH_MAX];
    if (realpath(path, resolved))
        return;
    snprintf(copy, sizeof copy, "%s", path);
    if (!realpath(dirname(copy), folder))
        err(EXIT_BAD_INPUT, "%s", path);
    const char *slash = strrchr(path, '/');
    if (snprintf(resolved, PATH_MAX, "%s/%s", folder, slash ? slash + 1 : path) >= PATH_MAX)
        errx(EXIT_BAD_INPUT, "%s: the name is too long", path);
}

void check_writable(const char *path) {
    static char planned[MAX_OUTPUTS][PATH_MAX];
    static int count;
    char resolved[PATH_MAX];
    resolve(path, resolved);
    for (int k = 0; k < count; k++)
        if (strcmp(planned[k], resolved) == 0)
            errx(EXIT_BAD_INPUT, "%s is named for two outputs", path);
    if (count < MAX_OUTPUTS)
        memcpy(planned[count++], resolved, PATH_MAX);
    struct stat found;
    bool exists = stat(resolved, &found) == 0;
    if (exists && !S_ISREG(found.st_mode))
        errx(EXIT_BAD_INPUT, "%s is not a regular file", path);
    if ((exists && access(resolved, W_OK) != 0) || access(dirname(resolved), W_OK) != 0)
        err(EXIT_BAD_INPUT, "%s", path);
}

static _Noreturn void abandon_output(void) {
    warn("%s", target);
    unlink(draft);
    exit(EXIT_BAD_INPUT);
}

FILE *begin_output(const char *path) {
    resolve(path, target);
    snprintf(draft, sizeof draft, "%s.XXXXXX", target);
    int descriptor = mkstemp(draft);
    if (descriptor < 0)
        err(EXIT_BAD_INPUT, "%s", path);
    mode_t mask = umask(0);
    umask(mask);
    struct stat old;
    fchmod(descriptor, stat(target, &old) == 0 ? old.st_mode & ACCESSPERMS : DEFFILEMODE & ~mask);
    FILE *file = fdopen(descriptor, "wb");
    if (!file)
        abandon_output();
    return file;
}

void commit_output(FILE *file) {
    if (fflush(file) != 0 || ferror(file) || fsync(fileno(file)) != 0 || fclose(file) != 0 ||
        rename(draft, target) != 0)
        abandon_output();
}

void write_lines(FILE *file, int64_t count, line_formatter *format, const void *source) {
    int cause = 0; // of a failed write, as errno belongs to one thread
#pragma omp parallel num_threads(threads_for_lines(count))
    {
        char *text = allocate_zeros(BLOCK_LINES, 4 * DECIMAL_BYTES);
#pragma omp for ordered schedule(dynamic)
        for (int64_t first = 0; first < count; first += BLOCK_LINES) {
            size_t length = format(text, source, first, MIN(first + BLOCK_LINES, count)) - text;
#pragma omp ordered
            if (cause == 0 && fwrite(text, 1, length, file) < length)
                cause = errno;
        }
        free(text);
    }
    errno = cause;
}

// Bytes that are not UTF-8, and what XML forbids, become the replacement character.
void print_escaped(FILE *file, const char *text, markup language) {
    while (*text) {
        wchar_t c;
        mbstate_t state = {0};
        ssize_t length = (ssize_t)mbrtowc(&c, text, strlen(text), &state);
        bool is_valid = length > 0 && c <= 0x10ffff && (language == IN_JSON || iswprint(c));
        if (!is_valid)
            c = REPLACEMENT_CHARACTER;
        if (is_valid && (c > '~' || (c >= ' ' && !strchr("\"\\<>&", (char)c))))
            fwrite(text, 1, length, file);
        else
            fprintf(file, language == IN_JSON ? "\\u%04x" : "&#x%x;", (unsigned)c);
        text += length > 0 ? length : 1;
    }
}
