// A file or standard input, gzipped or not. A fault in it ends the program with a message.
#pragma once

#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <zlib.h>

// The exit status for bad usage or a bad file.
#define EXIT_BAD_INPUT 2

typedef struct {
    const char *name;
    gzFile file;
    char *buffer;
    size_t start, end; // of the bytes that were fetched but not yet used
    int64_t line;      // of the last line read, from 1
    int error_number;  // of the read that failed
    jmp_buf *on_fault; // if set, a fault jumps there and is not reported
} input;

// "-" is standard input.
input open_input(const char *path);
void close_input(input *in);

// Consumes `prefix` if the input goes on with it.
bool skip_prefix(input *in, const char *prefix);
// Fewer than `count` only at the end.
size_t read_bytes(input *in, void *to, size_t count);
// The next line without its LF, CRLF or CR, valid until the next read; NULL at the end.
char *read_line(input *in);
// As many lines as fit, with their ends, and returns their length. It neither counts them nor reports a fault: it stops
// before whatever is not a whole line of text, and leaves that to read_line.
size_t read_whole_lines(input *in, char *to, size_t room);

_Noreturn void reject(const input *in, const char *format, ...) __attribute__((format(printf, 2, 3)));
