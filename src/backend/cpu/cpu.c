// The CPU back end.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/backend.h"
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

// Each member is copied in parts of so many entries, in the order of the destination.
#define PART_ENTRIES 65536

typedef struct {
    pumice_matrix from, to;
    int64_t size, parts, members_per_item;
} copy_job;

INLINE void copy_entries(const copy_job *job, int64_t member, int64_t first, int64_t end, int64_t size) {
    const pumice_matrix from = job->from, to = job->to;
    for (int64_t i = first > 0 ? first / to.columns : 0, j = first - i * to.columns; first < end; i++, j = 0) {
        int64_t count = MIN(to.columns - j, end - first);
        char *target = (char *)to.data + size * entry_index(&to, member, i, j);
        const char *source = (const char *)from.data + size * entry_index(&from, member, i, j);
        for (int64_t k = 0; k < count; k++)
            memcpy(target + size * k * to.column_stride, source + size * k * from.column_stride, size);
        first += count;
    }
}

static void copy_item(int64_t item, int thread, void *argument) {
    const copy_job *job = argument;
    int64_t first = item % job->parts * PART_ENTRIES, end = MIN(first + PART_ENTRIES, job->to.rows * job->to.columns);
    int64_t member = item / job->parts * job->members_per_item;
    for (int64_t last = MIN(member + job->members_per_item, job->to.batch); member < last; member++) {
        if (job->size == 4) // a constant size makes each memcpy one move
            copy_entries(job, member, first, end, 4);
        else if (job->size == 8)
            copy_entries(job, member, first, end, 8);
        else if (job->size == 16)
            copy_entries(job, member, first, end, 16);
        else
            copy_entries(job, member, first, end, job->size);
    }
    (void)thread;
}

static pumice_status copy(pumice_context *ctx, pumice_matrix from, pumice_matrix to) {
    if (to.columns == 1 || (to.rows > 1 && llabs(to.row_stride) < llabs(to.column_stride)))
        from = transpose(from), to = transpose(to);
    int64_t entries = MAX(to.rows * to.columns, 1);
    copy_job job = {from, to, (int64_t)pumice_type_size(to.type), divide_up(entries, PART_ENTRIES),
                    divide_up(PART_ENTRIES, entries)};
    int64_t items = divide_up(to.batch, job.members_per_item) * job.parts;
    for_each_part(1, items, (double)entries * (double)to.batch, copy_item, &job);
    return (void)ctx, PUMICE_OK;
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
                             .copy = copy,
                             .blas = cpu_blas,
                             .wait = wait_for_nothing};
