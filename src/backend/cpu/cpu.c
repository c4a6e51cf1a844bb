// The CPU back end.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/backend.h"
#include "backend/cpu/blas.h"
#include "backend/cpu/threads.h"
#include "core/arena.h"

static pumice_status enter(pumice_context *ctx, pumice_device device) { return (void)ctx, (void)device, PUMICE_OK; }
static void leave(pumice_context *ctx) { (void)ctx; }
static pumice_status wait_for_nothing(pumice_context *ctx) { return (void)ctx, PUMICE_OK; }

static pumice_status describe(pumice_context *ctx, pumice_description *description) {
    int bytes = cpu_vector_bytes();
    snprintf(description->name, sizeof description->name, "CPU%s",
             bytes == 64   ? " with AVX-512"
             : bytes == 32 ? " with AVX2"
                           : "");
    description->processors = pumice_get_threads();
    description->memory_bytes = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    const blas_library *library;
    description->has_library = load_blas(ctx, &library) == PUMICE_OK;
    snprintf(description->library, sizeof description->library, "%s",
             description->has_library ? library->description : ctx->error);
    return PUMICE_OK;
}

static void *allocate(size_t bytes) { return aligned_alloc(ARENA_ALIGNMENT, round_up(bytes, ARENA_ALIGNMENT)); }
static void *acquire(pumice_context *ctx, size_t bytes) { return (void)ctx, allocate(bytes); }
static void release(pumice_context *ctx, void *memory) { (void)ctx, free(memory); }

static pumice_status clear(pumice_context *ctx, void *memory, size_t bytes) {
    (void)ctx;
    memset(memory, 0, bytes);
    return PUMICE_OK;
}

INLINE void copy_entries(pumice_matrix from, pumice_matrix to, int64_t size) {
    for (int64_t b = 0; b < to.batch; b++)
        for (int64_t i = 0; i < to.rows; i++)
            for (int64_t j = 0; j < to.columns; j++)
                memcpy((char *)to.data + size * entry_index(&to, b, i, j),
                       (char *)from.data + size * entry_index(&from, b, i, j), size);
}

static pumice_status copy(pumice_context *ctx, pumice_matrix from, pumice_matrix to) {
    (void)ctx;
    if (llabs(to.row_stride) < llabs(to.column_stride))
        from = transpose(from), to = transpose(to);
    size_t size = pumice_type_size(to.type);
    if (size == 4) // a constant size makes each memcpy one move
        copy_entries(from, to, 4);
    else if (size == 8)
        copy_entries(from, to, 8);
    else
        copy_entries(from, to, 16);
    return PUMICE_OK;
}

static pumice_status multiply(pumice_context *ctx, const gemm_call *call) {
    const blas_library *library;
    TRY(load_blas(ctx, &library));
    int m = (int)call->c.rows, n = (int)call->c.columns, k = (int)call->a.columns;
    begin_blas_calls(pumice_get_threads());
    for (int64_t member = 0; member < call->c.batch; member++)
        ((fortran_gemm *)library->routines[GEMM][call->c.type])(
            &"NTC"[call->a_form], &"NTC"[call->b_form], &m, &n, &k, call -> alpha,
            pumice_members(call->a, member, 1).data, &call->a_leading, pumice_members(call->b, member, 1).data,
            &call->b_leading, call->beta, pumice_members(call->c, member, 1).data, &call->c_leading, 1, 1);
    end_blas_calls();
    return PUMICE_OK;
}

const backend cpu_backend = {.enter = enter,
                             .leave = leave,
                             .describe = describe,
                             .allocate = allocate,
                             .free = free,
                             .acquire_workspace = acquire,
                             .release_workspace = release,
                             .clear = clear,
                             .copy = copy,
                             .gemm = multiply,
                             .wait = wait_for_nothing};
