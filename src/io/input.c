#include "io/input.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/compiler.h"
#include "io/array.h"
#include "io/decimal.h"

// Also the longest line.
#define BUFFER_BYTES (4 << 20)
// Enough of the end of a block to find a line end in it.
#define TAIL_BYTES 512

input open_input(const char *path) {
    bool is_standard = strcmp(path, "-") == 0;
    input in = {.name = is_standard ? "standard input" : path,
                .descriptor = is_standard ? dup(STDIN_FILENO) : open(path, O_RDONLY)};
    struct stat found;
    if (in.descriptor < 0 || fstat(in.descriptor, &found) != 0 || !(in.file = gzdopen(in.descriptor, "rb")))
        err(EXIT_BAD_INPUT, "%s", in.name);
    int64_t start = S_ISREG(found.st_mode) ? lseek(in.descriptor, 0, SEEK_CUR) : -1;
    in.offset = start >= 0 && gzdirect(in.file) ? start : -1;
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
    return in->error_number ? Z_ERRNO : code;
}

static void require_intact(const input *in) {
    int code = read_status(in);
    if (code == Z_ERRNO)
        reject(in, "%s", strerror(in->error_number ? in->error_number : errno));
    if (code != Z_OK)
        reject(in, "the gzip data is %s", code == Z_BUF_ERROR ? "truncated" : "damaged");
}

// Fewer than `count` at the end, or with *error_number set.
static size_t read_at(const input *in, int64_t offset, char *to, size_t count, int *error_number) {
    size_t done = 0;
    for (ssize_t more = 1; done < count && more > 0; done += MAX(more, 0))
        if ((more = pread(in->descriptor, to + done, count - done, (off_t)(offset + done))) < 0)
            *error_number = errno;
    return done;
}

static size_t fetch(input *in, char *to, size_t count) {
    if (count == 0 || read_status(in) != Z_OK)
        return 0;
    if (in->offset >= 0) {
        size_t found = read_at(in, in->offset, to, count, &in->error_number);
        in->offset += (int64_t)found;
        return found;
    }
    size_t found = gzfread(to, 1, count, in->file);
    in->error_number = read_status(in) == Z_ERRNO ? errno : 0;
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

// Up to the last line end.
static size_t whole_length(const char *text, size_t length) {
    length -= length > 0 && text[length - 1] == '\r'; // an LF may follow
    while (length > 0 && text[length - 1] != '\n' && text[length - 1] != '\r')
        length--;
    return length;
}

claimed_lines claim_lines(input *in, char *text, size_t room) {
    if (in->offset >= 0) {
        int64_t first = in->offset - (int64_t)(in->end - in->start), tail = first + (int64_t)room - TAIL_BYTES;
        size_t whole = whole_length(text, read_at(in, tail, text, TAIL_BYTES, &in->error_number));
        if (whole > 0) {
            in->start = in->end;
            in->offset = tail + (int64_t)whole;
            return (claimed_lines){text, in->offset - first, first};
        }
    }
    size_t found = take_bytes(in, text, room);
    if (read_status(in) != Z_OK)
        return (claimed_lines){0};
    size_t length = whole_length(text, found);
    put_back(in, text + length, found - length);
    return (claimed_lines){text, length, -1};
}

int load_lines(const input *in, claimed_lines lines) {
    int error_number = ENODATA; // unless it is told otherwise, the file has shrunk
    bool is_loaded =
        lines.offset < 0 || read_at(in, lines.offset, lines.text, lines.length, &error_number) == lines.length;
    return is_loaded ? 0 : error_number;
}

void require_text(const input *in, const char *line) {
    if (line[strcspn(line, "\r\n")] == '\0')
        reject(in, "the text has a zero byte: it is binary or UTF-16, and should be ASCII or UTF-8");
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
    if (in->start + length < in->end)
        require_text(in, line);
    in->start = MIN(in->end, in->start + length + 1 + (line[length] == '\r' && line[length + 1] == '\n'));
    line[length] = '\0';
    return line;
}
