// The emulated GPU: runs each thread of a block as a fiber, from one barrier to the next.
//
// The order of the threads changes at every turn, so a missing barrier gives a wrong result. Shared memory starts
// poisoned and has its exact size, for AddressSanitizer. Blocks that may wait for one another get a host thread each.
// Memory ordering and speed need a real card.
#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "cuda_runtime.h"

__thread uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr size_t STACK_BYTES = size_t{128} << 10;
constexpr int MAX_THREADS = 1024;
constexpr unsigned MAX_RESIDENT_BLOCKS = 32;
constexpr unsigned MAX_GRID_HEIGHT = 65535;
constexpr int ORDINARY_SHARED_BYTES = 48 << 10;

struct Context {
    void *registers[5];
    const void *stack;
    size_t stack_bytes;
};

struct Barrier {
    unsigned arrived, generation;
    int line;
};

struct Fiber {
    Context context;
    std::unique_ptr<char[]> stack;
    bool has_finished;
    const Barrier *awaited;
    unsigned awaited_generation;
};

struct Warp {
    Barrier barrier;
    uint64_t values[2][WARP]; // by the parity of the generation: a thread can be one exchange ahead
    double tile_operands[2][WARP][3];
};

// Blocks that run at the same time.
struct Group {
    std::vector<std::vector<char>> shared;
    unsigned arrivals;
};

struct Block {
    std::vector<std::unique_ptr<Fiber>> fibers; // kept from launch to launch
    Context scheduler;
    Barrier barrier;
    bool votes[2]; // by the parity of the barrier's generation
    Group *group;
    unsigned cluster_barriers;
    Warp warps[MAX_THREADS / WARP];
    char *shared;
    const std::function<void()> *body;
    std::minstd_rand random;
};

thread_local Block storage;
__thread Block *block;

std::mutex limits_lock;
std::map<const void *, int> shared_limits;

[[noreturn]] void fault(const char *what, int line) {
    std::fprintf(stderr, "emulated GPU: %s (block %u, thread %u, line %d)\n", what, blockIdx.x, threadIdx.x, line);
    std::abort();
}

void announce_switch([[maybe_unused]] const Context &to) {
#ifdef __SANITIZE_ADDRESS__
    void *fake_stack;
    __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
#endif
}

void complete_switch([[maybe_unused]] Context *previous) {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(nullptr, previous ? &previous->stack : nullptr,
                                    previous ? &previous->stack_bytes : nullptr);
#endif
}

// swapcontext makes a system call, so it only starts a fiber; the builtins do the millions of later switches.
__attribute__((noinline, no_sanitize("address"))) void jump(Context &to) { __builtin_longjmp(to.registers, 1); }

__attribute__((noinline, no_sanitize("address"))) void switch_to(Context &from, Context &to, const ucontext_t *start) {
    if (__builtin_setjmp(from.registers) == 0) {
        announce_switch(to);
        if (start)
            setcontext(start);
        jump(to);
    }
    complete_switch(&to == &block->scheduler ? &to : nullptr);
}

Fiber &current() { return *block->fibers[threadIdx.x]; }

void fiber_main() {
    complete_switch(&block->scheduler);
    for (;;) {
        switch_to(current().context, block->scheduler, nullptr);
        (*block->body)();
        current().has_finished = true;
    }
}

void add_fiber() {
    threadIdx.x = block->fibers.size();
    Fiber &fiber = *block->fibers.emplace_back(new Fiber());
    fiber.stack.reset(new char[STACK_BYTES]);
    fiber.context.stack = fiber.stack.get();
    fiber.context.stack_bytes = STACK_BYTES;
    ucontext_t start;
    getcontext(&start);
    start.uc_stack.ss_sp = fiber.stack.get();
    start.uc_stack.ss_size = STACK_BYTES;
    start.uc_link = nullptr;
    makecontext(&start, fiber_main, 0);
    switch_to(block->scheduler, fiber.context, &start);
}

void wait_at(Barrier &barrier, unsigned expected, int line) {
    if (barrier.arrived > 0 && barrier.line != line)
        fault("threads met at different barriers", line);
    barrier.line = line;
    current().awaited = &barrier;
    current().awaited_generation = barrier.generation;
    if (++barrier.arrived == expected) {
        barrier.arrived = 0;
        barrier.generation++;
    }
    switch_to(current().context, block->scheduler, nullptr);
}

bool can_run(const Fiber &fiber) {
    return !fiber.has_finished && (!fiber.awaited || fiber.awaited->generation != fiber.awaited_generation);
}

void run_block(const cudaLaunchConfig_t &config, const std::function<void()> &body, Group &group, unsigned index) {
    block = &storage;
    while (block->fibers.size() < config.blockDim.x)
        add_fiber();
    std::vector<char> &shared = group.shared[index % group.shared.size()];
    block->shared = shared.data();
    block->body = &body;
    block->group = &group;
    block->cluster_barriers = 0;
    gridDim = config.gridDim;
    blockDim = config.blockDim;
    blockIdx = {index % gridDim.x, index / gridDim.x % gridDim.y, index / gridDim.x / gridDim.y};
    unsigned threads = blockDim.x, running = threads;
    for (unsigned thread = 0; thread < threads; thread++) {
        block->fibers[thread]->has_finished = false;
        block->fibers[thread]->awaited = nullptr;
    }
    while (running > 0) {
        bool has_moved = false;
        unsigned first = block->random() % threads, step = block->random() % 2 ? 1 : threads - 1;
        for (unsigned turn = 0; turn < threads; turn++) {
            threadIdx.x = (first + turn * step) % threads;
            if (!can_run(current()))
                continue;
            switch_to(block->scheduler, current().context, nullptr);
            running -= current().has_finished;
            has_moved = true;
        }
        if (!has_moved)
            fault("some threads wait at a barrier that the others never reach", block->barrier.line);
    }
}

int shared_limit(const void *kernel) {
    std::lock_guard<std::mutex> hold(limits_lock);
    return shared_limits.count(kernel) ? shared_limits[kernel] : ORDINARY_SHARED_BYTES;
}

} // namespace

cudaError_t allow_shared_memory(const void *kernel, int bytes) {
    if (bytes > SHARED_BYTES)
        return cudaErrorInvalidValue;
    std::lock_guard<std::mutex> hold(limits_lock);
    shared_limits[kernel] = bytes;
    return cudaSuccess;
}

cudaError_t run(const void *kernel, const cudaLaunchConfig_t &config, const std::function<void()> &body) {
    unsigned blocks = config.gridDim.x * config.gridDim.y * config.gridDim.z, together = 1;
    if (config.numAttrs > 0)
        together = config.attrs->id == cudaLaunchAttributeCooperative ? blocks : config.attrs->val.clusterDim.x;
    if (blocks == 0 || std::max(config.gridDim.y, config.gridDim.z) > MAX_GRID_HEIGHT || config.blockDim.x == 0 ||
        config.blockDim.x > MAX_THREADS || config.dynamicSmemBytes > (size_t)shared_limit(kernel) ||
        together > MAX_RESIDENT_BLOCKS || blocks % together != 0)
        return cudaErrorInvalidValue;
    for (unsigned end = blocks; end > 0; end -= together) { // nothing may rely on the blocks' order
        Group group = {{together, std::vector<char>(config.dynamicSmemBytes, (char)POISON)}, 0};
        std::vector<std::thread> others;
        others.reserve(together - 1);
        for (unsigned index = end - together + 1; index < end; index++)
            others.emplace_back([&, index] { run_block(config, body, group, index); });
        run_block(config, body, group, end - together);
        for (std::thread &other : others)
            other.join();
    }
    return cudaSuccess;
}

char *shared_memory_of(int cluster_rank) { return block->group->shared.at(cluster_rank).data(); }

void block_barrier(int line) { wait_at(block->barrier, blockDim.x, line); }

const uint64_t *exchange(unsigned mask, uint64_t value, int line) {
    if (mask != ~0U)
        fault("only whole warps are emulated", line);
    Warp &warp = block->warps[threadIdx.x / WARP];
    uint64_t *values = warp.values[warp.barrier.generation % 2];
    values[threadIdx.x % WARP] = value;
    wait_at(warp.barrier, WARP, line);
    return values;
}

} // namespace emulator

using namespace emulator;

char *dynamic_shared_memory() { return block->shared; }

bool any_at_barrier(bool mine) {
    bool &vote = block->votes[block->barrier.generation % 2];
    vote = mine || (vote && block->barrier.arrived > 0);
    wait_at(block->barrier, blockDim.x, 0);
    return vote;
}

void let_others_run() {
    std::this_thread::yield();
    switch_to(current().context, block->scheduler, nullptr);
}

void cluster_sync() {
    __syncthreads();
    if (threadIdx.x == 0) {
        add_and_release(&block->group->arrivals, 1);
        block->cluster_barriers++;
        while (load_and_acquire(&block->group->arrivals) < block->cluster_barriers * block->group->shared.size())
            let_others_run();
    }
    __syncthreads();
}

void multiply_tile(double c[4], const double a[2], double b) {
    Warp &warp = block->warps[threadIdx.x / WARP];
    auto &operands = warp.tile_operands[warp.barrier.generation % 2];
    unsigned lane = threadIdx.x % WARP;
    operands[lane][0] = a[0], operands[lane][1] = a[1], operands[lane][2] = b;
    __syncwarp();
    for (unsigned entry = 0; entry < 4; entry++)
        for (unsigned k = 0; k < 4; k++)
            c[entry] += operands[lane / 4 * 4 + k][entry / 2] * operands[(lane % 4 * 2 + entry % 2) * 4 + k][2];
}
