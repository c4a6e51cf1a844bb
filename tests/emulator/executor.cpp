// The emulated GPU: runs each thread of a block as a fiber, from one barrier to the next.
//
// The order of the threads changes at every turn, so a missing barrier gives a wrong result. Shared memory starts
// poisoned and has its exact size, for AddressSanitizer. Memory ordering and speed need a real card.
#include <sanitizer/common_interface_defs.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

#include "cuda_runtime.h"

__thread dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr size_t STACK_BYTES = size_t{128} << 10;
constexpr int MAX_THREADS = 1024;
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
};

struct Block {
    std::vector<std::unique_ptr<Fiber>> fibers; // kept from launch to launch
    Context scheduler;
    Barrier barrier;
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

void run_block() {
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
    if (config.gridDim.x == 0 || config.blockDim.x == 0 || config.blockDim.x > MAX_THREADS ||
        config.dynamicSmemBytes > (size_t)shared_limit(kernel))
        return cudaErrorInvalidValue;
    block = &storage;
    while (block->fibers.size() < config.blockDim.x)
        add_fiber();
    std::vector<char> shared(config.dynamicSmemBytes);
    block->shared = shared.data();
    block->body = &body;
    gridDim = config.gridDim;
    blockDim = config.blockDim;
    for (unsigned done = 0; done < gridDim.x; done++) {
        blockIdx.x = gridDim.x - 1 - done; // nothing may rely on the blocks' order
        std::fill(shared.begin(), shared.end(), (char)POISON);
        run_block();
    }
    return cudaSuccess;
}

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

char *dynamic_shared_memory() { return emulator::block->shared; }
