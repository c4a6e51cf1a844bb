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
#include "io/decimal.h"

// Also the longest line.
#define BUFFER_BYTES (4 << 20)

input open_input(const char *path) {
    bool is_standard = strcmp(path, "-") == 0;
    input in = {.name = is_standard ? "standard input" : path,
                .file = is_standard ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path, "rb")};
    if (!in.file)
        err(EXIT_BAD_INPUT, "%s", in.name);
    in.buffer = allocate_zeros(BUFFER_BYTES + DECIMAL_OVERREAD, 1);
    return in;
}

void close_input(input *in) {
    gzclose(in->file);
    free(in->buffer);
}

void reject(const input *in, const char *format, ...) {
    if (in->on_fault)
        longjmp(*in->on_fault, 1);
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

// Once it is not Z_OK, it stays so.
static int read_status(const input *in) {
    int code;
    gzerror(in->file, &code);
    return code;
}

static void require_intact(const input *in) {
    int code = read_status(in);
    if (code == Z_ERRNO)
        reject(in, "%s", strerror(in->error_number));
    if (code != Z_OK)
        reject(in, "the gzip data is %s", code == Z_BUF_ERROR ? "truncated" : "damaged");
}

static size_t fetch(input *in, void *to, size_t count) {
    if (count == 0 || read_status(in) != Z_OK)
        return 0;
    size_t found = gzfread(to, 1, count, in->file);
    in->error_number = errno;
    return found;
}

// Tells whether anything was added.
static bool refill(input *in) {
    memmove(in->buffer, in->buffer + in->start, in->end - in->start);
    in->end -= in->start;
    in->start = 0;
    size_t found = fetch(in, in->buffer + in->end, BUFFER_BYTES - in->end);
    require_intact(in);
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

static size_t take_bytes(input *in, char *to, size_t count) {
    size_t buffered = MIN(count, in->end - in->start);
    memcpy(to, in->buffer + in->start, buffered);
    in->start += buffered;
    return buffered + fetch(in, to + buffered, count - buffered);
}

// The last bytes that were taken. Unless the buffer is used up, they are still in it.
static void put_back(input *in, const char *bytes, size_t count) {
    if (in->start == in->end) {
        memcpy(in->buffer, bytes, count);
        in->start = in->end = count;
        in->buffer[count] = '\0';
    }
    in->start -= count;
}

size_t read_bytes(input *in, void *to, size_t count) {
    size_t found = take_bytes(in, to, count);
    require_intact(in);
    return found;
}

size_t read_whole_lines(input *in, char *to, size_t room) {
    size_t found = take_bytes(in, to, room);
    if (read_status(in) != Z_OK)
        return 0;
    size_t length = strnlen(to, found);
    length -= length > 0 && to[length - 1] == '\r'; // an LF may follow
    while (length > 0 && to[length - 1] != '\n' && to[length - 1] != '\r')
        length--;
    put_back(in, to + length, found - length);
    return length;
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
