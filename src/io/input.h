// A file or standard input, gzipped or not. A fault in it ends the program with a message.
#pragma once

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

_Noreturn void reject(const input *in, const char *format, ...) __attribute__((format(printf, 2, 3)));
