// What operators ask of a device, in each type. A block of vectors is a row-major view, so that one pass over a sparse
// matrix serves all its columns.
#pragma once

#include "backend/scratch.h"
#include "backend/visit.h"

BEGIN_C

// Compressed rows, each sorted and without duplicates.
typedef struct {
    int64_t rows, columns, entries;
    int64_t *starts;
    int32_t *indices;
    void *values;
    pumice_type format; // of a value, or of each of its two parts
    // Segment s is the entries from s << segment_bits on. The GPU lists those that lie within one row.
    int segment_bits;
    int32_t segment_count, *segments;
    int64_t reach; // on the GPU: how far the middle row extends past the diagonal
} sparse_rows;

// A real coefficient for each column: times * over[column] / under[column], with absent arrays left out. The arrays are
// on the device, so that iterations need not wait for it. A quotient that is not finite counts as zero, which freezes a
// column that has broken down or converged.
typedef struct {
    double times;
    const double *over, *under;
} factor;

// The last is only for the GPU, with a sparse matrix and blocks of whole packs. Its sums with the other block follow
// those with itself.
typedef enum { NO_DOT, DOT_WITH_OTHER, DOT_WITH_ITSELF, BOTH_DOTS } dot_kind;

// y = gain (M x) + of_other other + keep y, column by column, and then the real part of a dot product of y.
typedef struct {
    pumice_matrix x, y, other;
    factor gain, of_other, keep; // a block whose factor is zero is not read
    dot_kind dot;
    double *sums, *roots; // the dot products, summed in FP64, and if wanted their square roots
    bool discards;        // y is not written
} sweep;

// M x = weight S x + addend + shift other. Either of S and the addend may be absent.
typedef struct {
    sweep s;
    sparse_rows matrix;
    double weight, shift;
    const void *addend; // gapless
} sweep_job;

// Arrays that products need afresh each time, kept for the length of a routine.
typedef enum {
    PARTIAL_SUMS,
    SEGMENT_SUMS,
    ADDEND,
    RETURNED,
    PANEL,
    GRAM_MIDDLE,
    GRAM_END,
    TRANSPOSED_IN,
    TRANSPOSED_OUT,
    LANCZOS_BLOCKS,
    SLOTS = LANCZOS_BLOCKS + 2
} slot_name;

typedef struct {
    pumice_context *ctx;
    pumice_spread spread; // of the blocks' rows
    void *slots[SLOTS];
    size_t bytes[SLOTS];
} workbench;

void release_workbench(workbench *bench);
#define WORKBENCH(name, ...) __attribute__((cleanup(release_workbench))) workbench name = {__VA_ARGS__}
pumice_status reserve(workbench *bench, slot_name name, size_t bytes, void *array);
// Gapless, of the shape of `like`.
pumice_status reserve_block(workbench *bench, slot_name name, pumice_matrix like, pumice_matrix *block);
// One column, in memory that pumice_free gives back.
pumice_status take_lasting_block(pumice_context *ctx, pumice_type type, int64_t rows, pumice_matrix *block);

// Over the processes of a spread operator; otherwise these do nothing. The values are on the host or on the device.
pumice_status reduce_on_host(workbench *bench, double *values, int64_t count, pumice_reduction how);
pumice_status reduce_block(workbench *bench, pumice_matrix values, pumice_reduction how);

enum { BAD_STARTS = 1, BAD_INDEX = 2, DISORDERED = 4 };

typedef struct {
    double largest, squares, trace; // the largest real or imaginary part; the real part of the trace
    double row_sum;                 // of a square matrix: at least the largest sum of the moduli in a row
    double corner[2];               // entry (0, 0)
    int64_t nonzeros, diagonal_nonzeros;
    bool has_nonfinite, diagonal_varies;
} survey;

typedef enum { SIGNS, UNIFORM } distribution;

// A dense matrix appears here as sparse_rows without starts.
typedef struct {
    pumice_status (*sweep)(workbench *bench, const sweep_job *job);
    // Column j depends only on the seed and on first + j.
    pumice_status (*randomize)(workbench *bench, pumice_matrix x, distribution kind, uint64_t seed, int64_t first);
    // Makes each column of y orthogonal to the same column of every member of `basis`, whose norms are given.
    pumice_status (*orthogonalize)(workbench *bench, pumice_matrix basis, const double *norms, pumice_matrix y);
    // Turns each column so that its first entry within 1 - √ε of the largest is real and positive; then scales it.
    pumice_status (*fix_phases)(workbench *bench, pumice_matrix x, double gain);

    // Fills a's starts and indices from the caller's, and tells what is wrong with those.
    pumice_status (*import_indices)(pumice_context *ctx, const void *starts, const void *indices, int bits,
                                    sparse_rows a, int32_t *faults);
    pumice_status (*list_segments)(pumice_context *ctx, sparse_rows *a);
    pumice_status (*survey)(pumice_context *ctx, sparse_rows a, survey *found);
    // Multiplies the values by 2^exponent, and conjugates them if asked. With `codes`, it rounds them to `format`, and
    // leaves behind what that lost.
    pumice_status (*rescale)(pumice_context *ctx, sparse_rows a, int exponent, bool conjugates, pumice_type format,
                             void *codes);
    pumice_status (*widen)(pumice_context *ctx, sparse_rows a, int64_t first, int64_t count, void *wide);
} operator_kernels;

extern const operator_kernels FOR_EACH_TYPE(operator_on_cpu), FOR_EACH_TYPE(operator_on_gpu);

const operator_kernels *kernels_for(const pumice_context *ctx, pumice_type type);

END_C
