// Files that appear whole or not at all, and text that stays text inside them.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

// In either letter case.
bool has_extension(const char *path, const char *extension);
// Refuses a path whose folder is missing or closed, or that this run is already going to write.
void check_writable(const char *path);

// One at a time: the text goes to a file beside `path`, which takes its place on commit.
FILE *begin_output(const char *path);
void commit_output(FILE *file);

// Puts lines `first` to `end`, of four numbers at most, at `text`, and returns their end.
typedef char *line_formatter(char *text, const void *source, int64_t first, int64_t end);
// All threads format them, a block at a time.
void write_lines(FILE *file, int64_t count, line_formatter *format, const void *source);

typedef enum { IN_JSON, IN_XML } markup;
void print_escaped(FILE *file, const char *text, markup language);
