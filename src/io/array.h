// The program's dense arrays in host memory, and the files that hold them.
#pragma once

#include <complex.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/input.h"
#include "pumice.h"

#define MAX_BATCH_DIMENSIONS 62

typedef struct {
    pumice_matrix view;
    bool is_vector;       // a member has one index; its view has one column
    int batch_dimensions; // of the file; their product is view.batch
    int64_t batch_shape[MAX_BATCH_DIMENSIONS];
} array;

// Ends the program if memory runs out.
void *allocate_zeros(size_t count, size_t size);
// Refuses the input if `bytes` is more than the machine has.
void require_memory(const input *in, double bytes);

// To read or write this many lines of text.
int threads_for_lines(int64_t lines);

// Row-major zeros with the batch dimensions of `like`.
array matrices_like(const array *like, pumice_type type, int64_t rows, int64_t columns);
array vectors_like(const array *like, pumice_type type, int64_t length);

static inline bool is_complex_array(pumice_matrix a) { return a.type == pumice_complex_type(a.type); }
double complex get_entry(pumice_matrix a, int64_t member, int64_t i, int64_t j);
void set_entry(pumice_matrix a, int64_t member, int64_t i, int64_t j, double complex value);
// As many entries as `to` has, converted to its type.
void copy_entries(pumice_matrix from, pumice_matrix to);
// Replaces the entries by row-major ones of a type that holds them, unless they have it.
void convert_entries(pumice_matrix *a, pumice_type type);
// Enough to read an entry back exactly.
int round_trip_digits(pumice_type type);
// The real part, then for a complex array a space and the imaginary part. The first returns the end of the text.
char *format_entry(char *text, pumice_matrix a, int64_t member, int64_t i, int64_t j);
void print_entry(FILE *file, pumice_matrix a, int64_t member, int64_t i, int64_t j);

// Matrix Market or .npy, by its content. The caller frees view.data.
array read_array(const char *path);
// Refuses a path that could not take members with the batch dimensions of `like`, before any work is done.
void check_array_path(const char *path, const array *like);
// .npy or .mtx, by its name.
void write_array(const char *path, const array *a);
