// The CPU's threads and vector units.
#pragma once

#include <stdint.h>

// At most one thread for each item.
int threads_for(int64_t items);

// Calls body(item, thread, argument) for every item, on threads numbered from 0 to threads - 1.
void parallel_for(int64_t items, int threads, void (*body)(int64_t item, int thread, void *argument), void *argument);

// Likewise, on threads that last for this loop and never spin. Between threaded BLAS calls the library's own threads
// are spinning on every core, and OpenMP's would lose a time slice to them at each barrier.
void parallel_for_beside_blas(int64_t items, int threads, void (*body)(int64_t item, int thread, void *argument),
                              void *argument);

// 64 with AVX-512, 32 with AVX2 and FMA, else 0.
int cpu_vector_bytes(void);
