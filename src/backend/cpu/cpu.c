// The CPU back end.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/backend.h"
#include "backend/cpu/copy.h"
#include "backend/cpu/products.h"
#include "backend/cpu/threads.h"
#include "core/arena.h"

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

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
    describe_blas(ctx, description);
    return PUMICE_OK;
}

// Fresh memory in small pages takes longer to fault in than to fill.
static void *allocate(size_t bytes) {
    size_t alignment = bytes >= 2 * HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : ARENA_ALIGNMENT;
    void *memory = aligned_alloc(alignment, round_up(bytes, alignment));
    if (memory && alignment == HUGE_PAGE_BYTES)
        madvise(memory, round_up(bytes, alignment), MADV_HUGEPAGE);
    return memory;
}

static void *acquire(pumice_context *ctx, size_t bytes) { return (void)ctx, allocate(bytes); }
static void release(pumice_context *ctx, void *memory) { (void)ctx, free(memory); }

static pumice_status clear(pumice_context *ctx, void *memory, size_t bytes) {
    (void)ctx;
    memset(memory, 0, bytes);
    return PUMICE_OK;
}

const backend cpu_backend = {.use_routines = use_blas_table,
                             .has_routine = has_blas_routine,
                             .enter = enter,
                             .leave = leave,
                             .describe = describe,
                             .allocate = allocate,
                             .free = free,
                             .acquire_workspace = acquire,
                             .release_workspace = release,
                             .clear = clear,
                             .copy = copy_on_cpu,
                             .blas = cpu_blas,
                             .wait = wait_for_nothing};
