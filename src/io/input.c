#include "io/input.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/compiler.h"
#include "io/array.h"

// Also the longest line.
#define BUFFER_BYTES (4 << 20)

input open_input(const char *path) {
    bool is_standard = strcmp(path, "-") == 0;
    input in = {.name = is_standard ? "standard input" : path,
                .file = is_standard ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path, "rb")};
    if (!in.file)
        err(EXIT_BAD_INPUT, "%s", in.name);
    in.buffer = allocate_zeros(BUFFER_BYTES + 1, 1);
    return in;
}

void close_input(input *in) {
    gzclose(in->file);
    free(in->buffer);
}

void reject(const input *in, const char *format, ...) {
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    for (char *c = cause; *c; c++) // a file's bytes must not drive the terminal
        *c = *c >= ' ' && *c <= '~' ? *c : '?';
    if (in->line > 0)
        errx(EXIT_BAD_INPUT, "%s, line %" PRId64 ": %s", in->name, in->line, cause);
    errx(EXIT_BAD_INPUT, "%s: %s", in->name, cause);
}

static size_t fetch(input *in, void *to, size_t count) {
    size_t found = gzfread(to, 1, count, in->file);
    int code;
    gzerror(in->file, &code);
    if (code == Z_ERRNO)
        reject(in, "%s", strerror(errno));
    if (code != Z_OK)
        reject(in, "the gzip data is %s", code == Z_BUF_ERROR ? "truncated" : "damaged");
    return found;
}

// Tells whether anything was added.
static bool refill(input *in) {
    memmove(in->buffer, in->buffer + in->start, in->end - in->start);
    in->end -= in->start;
    in->start = 0;
    size_t found = fetch(in, in->buffer + in->end, BUFFER_BYTES - in->end);
    in->end += found;
    in->buffer[in->end] = '\0';
    return found > 0;
}

bool skip_prefix(input *in, const char *prefix) {
    size_t length = strlen(prefix);
    if (in->end - in->start < length)
        refill(in);
    bool matches = strncmp(in->buffer + in->start, prefix, length) == 0;
    in->start += matches ? length : 0;
    return matches;
}

size_t read_bytes(input *in, void *to, size_t count) {
    size_t buffered = MIN(count, in->end - in->start);
    memcpy(to, in->buffer + in->start, buffered);
    in->start += buffered;
    return buffered + (count > buffered ? fetch(in, (char *)to + buffered, count - buffered) : 0);
}

char *read_line(input *in) {
    size_t length = strcspn(in->buffer + in->start, "\r\n");
    if (in->start + length + 1 >= in->end && refill(in)) // one byte more, for the LF of a CRLF
        length = strcspn(in->buffer, "\r\n");
    if (in->start == in->end)
        return NULL;
    in->line++;
    char *line = in->buffer + in->start;
    if (length + 1 >= BUFFER_BYTES)
        reject(in, "the line is longer than %d bytes", BUFFER_BYTES - 2);
    if (line[length] == '\0' && in->start + length < in->end)
        reject(in, "the text has a zero byte: it is binary or UTF-16, and should be ASCII or UTF-8");
    in->start = MIN(in->end, in->start + length + 1 + (line[length] == '\r' && line[length + 1] == '\n'));
    line[length] = '\0';
    return line;
}
