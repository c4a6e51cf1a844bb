// The emulated build links the library's calls of the C allocator through here, so that a test can count the live
// blocks and fail any one call. The emulated GPU's memory, streams and events are such blocks too.
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

atomic_long ledger_live_blocks;
// Each call counts this down, and the one that brings it to zero fails.
atomic_long ledger_calls_to_failure;

static bool is_granted(void) { return --ledger_calls_to_failure != 0; }

static void *counted(void *block) {
    ledger_live_blocks += block != NULL;
    return block;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker gives these names
void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t bytes);
void *__real_aligned_alloc(size_t alignment, size_t bytes);
int __real_posix_memalign(void **block, size_t alignment, size_t bytes);
void __real_free(void *block);

void *__wrap_malloc(size_t bytes) { return is_granted() ? counted(__real_malloc(bytes)) : NULL; }
void *__wrap_calloc(size_t count, size_t size) { return is_granted() ? counted(__real_calloc(count, size)) : NULL; }

void *__wrap_realloc(void *block, size_t bytes) {
    return !block ? __wrap_malloc(bytes) : is_granted() ? __real_realloc(block, bytes) : NULL;
}

void *__wrap_aligned_alloc(size_t alignment, size_t bytes) {
    return is_granted() ? counted(__real_aligned_alloc(alignment, bytes)) : NULL;
}

int __wrap_posix_memalign(void **block, size_t alignment, size_t bytes) {
    int error = is_granted() ? __real_posix_memalign(block, alignment, bytes) : ENOMEM;
    ledger_live_blocks += !error;
    return error;
}

void __wrap_free(void *block) {
    ledger_live_blocks -= block != NULL;
    __real_free(block);
}
// NOLINTEND(bugprone-reserved-identifier)
