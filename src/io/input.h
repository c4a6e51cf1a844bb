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
    int descriptor;
    int64_t offset; // of the next byte to fetch from a plain file, which any thread can read anywhere; else -1
    char *buffer;
    size_t start, end; // of the bytes that were fetched but not yet used
    int64_t line;      // of the last line read, from 1
    int error_number;  // of a read that failed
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
// Refuses the line that starts here if a zero comes before its CR or LF.
void require_text(const input *in, const char *line);

// Whole lines with their ends, in a caller's memory.
typedef struct {
    char *text;
    size_t length;
    int64_t offset; // in a plain file, from where they are still to be loaded; else -1
} claimed_lines;

// Moves past as many lines as fit. It neither counts them nor reports a fault, but leaves what is not a whole line to
// read_line. They are then loaded, which threads may do at the same time; that returns 0 or an error's number.
claimed_lines claim_lines(input *in, char *text, size_t room);
int load_lines(const input *in, claimed_lines lines);

_Noreturn void reject(const input *in, const char *format, ...) __attribute__((format(printf, 2, 3)));
