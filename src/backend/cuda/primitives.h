// The hardware's own instructions. The emulated GPU has a plain equivalent of each, under the same name.
#pragma once

#include <cuda_runtime.h>

#include "core/compiler.h"

#ifdef __CUDACC__

TEAM_INLINE char *dynamic_shared_memory() {
    extern __shared__ __align__(16) char memory[];
    return memory;
}

// A barrier that the warps of a block may reach at different places in the code. Tells whether any thread passed true.
// __syncthreads_or() is the aligned form, which promises that they all reach the same instruction.
TEAM_INLINE bool any_at_barrier(bool mine) {
    unsigned any;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.or.pred p, 0, %2, p; selp.u32 %0, 1, 0, p; }"
                 : "=r"(any)
                 : "r"((unsigned)mine), "r"(blockDim.x)
                 : "memory");
    return any;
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

// The two halves of cluster_sync(), for work in between.
TEAM_INLINE void cluster_arrive() {
#if __CUDA_ARCH__ >= 900
    asm volatile("barrier.cluster.arrive.aligned;" ::: "memory");
#endif
}

TEAM_INLINE void cluster_wait() {
#if __CUDA_ARCH__ >= 900
    asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
#endif
}

// One-way messages within a cluster, at less than half the latency of its barrier. A word of dynamic shared memory
// counts the bytes that arrive, once; the cluster synchronises between its preparation and the first message.
TEAM_INLINE unsigned shared_address(const void *place) { return (unsigned)__cvta_generic_to_shared(place); }

TEAM_INLINE void expect_arrivals(uint64_t *arrivals, unsigned bytes) {
#if __CUDA_ARCH__ >= 900
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 "fence.mbarrier_init.release.cluster;" ::"r"(shared_address(arrivals)),
                 "r"(bytes)
                 : "memory");
#endif
}

// 16 aligned bytes, to the same `place` in the block of that rank.
template <typename T> TEAM_INLINE void send_to_block(T *place, T contents, uint64_t *arrivals, int rank) {
#if __CUDA_ARCH__ >= 900
    uint4 x;
    static_assert(sizeof contents == sizeof x, "one message");
    memcpy(&x, &contents, sizeof x);
    asm volatile(
        "{ .reg .b32 to, count; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 count, %1, %2;"
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {%3, %4, %5, %6}, [count]; }" ::"r"(
            shared_address(place)),
        "r"(shared_address(arrivals)), "r"(rank), "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w)
        : "memory");
#endif
}

TEAM_INLINE void await_arrivals(uint64_t *arrivals) {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], 0; @!done bra again; }" ::"r"(
            shared_address(arrivals))
        : "memory");
#endif
}

// A word of global memory that resident blocks pass whole, with no order among words.
TEAM_INLINE void store_relaxed(uint64_t *place, uint64_t value) {
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(place), "l"(value) : "memory");
}

TEAM_INLINE uint64_t load_relaxed(const uint64_t *place) {
    uint64_t value;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(place) : "memory");
    return value;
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
