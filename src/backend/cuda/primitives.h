// The hardware's own instructions. The emulated GPU has a plain equivalent of each, under the same name.
#pragma once

#include <cuda_runtime.h>

#include "core/compiler.h"

#ifdef __CUDACC__

TEAM_INLINE char *dynamic_shared_memory() {
    extern __shared__ __align__(16) char memory[];
    return memory;
}

// A barrier, numbered from 1 to 15, among some whole warps of the block.
TEAM_INLINE void barrier_among(int number, int threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// Counters in global memory by which resident blocks signal one another.
TEAM_INLINE void add_and_release(unsigned *counter, unsigned amount) {
    asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(counter), "r"(amount) : "memory");
}

TEAM_INLINE unsigned load_and_acquire(const unsigned *counter) {
    unsigned value;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
    return value;
}

// Every loop that waits for another thread calls this.
TEAM_INLINE void let_others_run() {}

TEAM_INLINE void cluster_sync() {
#if __CUDA_ARCH__ >= 900
    asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
#endif
}

// The same place in the dynamic shared memory of another block of the cluster.
template <typename T> TEAM_INLINE T *in_cluster_block(T *mine, int rank) {
#if __CUDA_ARCH__ >= 900
    asm("mapa.u64 %0, %0, %1;" : "+l"(mine) : "r"(rank));
#endif
    return mine;
}

// C += A B on the tensor cores, by a whole warp, for A of 16 x 4 and B of 4 x 8. With g = lane / 4 and q = lane % 4, a
// thread holds a[h] = A(g + 8 h, q), b = B(q, g) and c[2 h + e] = C(g + 8 h, 2 q + e).
TEAM_INLINE void multiply_tile(double c[4], const double a[2], double b) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
        : "d"(a[0]), "d"(a[1]), "d"(b));
#else
    for (int h = 0; h < 2; h++)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(c[2 * h]), "+d"(c[2 * h + 1])
            : "d"(a[h]), "d"(b));
#endif
}

#endif

// A barrier among some blocks of a resident launch. The counter starts at zero, and each thread has its own `reached`.
typedef struct {
    unsigned *counter;
    unsigned blocks, reached;
} grid_barrier;

TEAM_INLINE void grid_sync(grid_barrier *barrier) {
    __syncthreads();
    if (barrier->blocks == 1)
        return;
    barrier->reached += barrier->blocks;
    if (threadIdx.x == 0) {
        add_and_release(barrier->counter, 1);
        while ((int)(load_and_acquire(barrier->counter) - barrier->reached) < 0)
            let_others_run();
    }
    __syncthreads();
}
