#include "backend/cpu/threads.h"

#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/compiler.h"
#include "pumice.h"

#define MAX_THREADS 1024
// Items are handed out in about this many portions for each thread, to even out the load at little cost.
#define PORTIONS_PER_THREAD 16

static atomic_int chosen_threads;
static int default_threads;
static pthread_once_t started = PTHREAD_ONCE_INIT;

// A forked child has none of OpenMP's threads, and would wait for them for ever.
static void stop_threads(void) { omp_pause_resource_all(omp_pause_hard); }

static void start(void) {
    const char *setting = getenv("PUMICE_NUM_THREADS");
    long count = setting ? strtol(setting, NULL, 10) : 0;
    default_threads = (int)MIN(count > 0 ? count : omp_get_max_threads(), MAX_THREADS);
    pthread_atfork(stop_threads, NULL, NULL);
}

void pumice_set_threads(int count) { chosen_threads = MIN(count, MAX_THREADS); }

int pumice_get_threads(void) {
    pthread_once(&started, start);
    int chosen = chosen_threads;
    return chosen > 0 ? chosen : default_threads;
}

int threads_for(int64_t items) {
    int threads = pumice_get_threads();
    return (int)MAX(1, MIN(items, threads));
}

typedef struct {
    atomic_llong next;
    atomic_int joined;
    int64_t items, portion;
    void (*body)(int64_t item, int thread, void *argument);
    void *argument;
} shared_loop;

static void *take_portions(void *argument) {
    shared_loop *loop = argument;
    int thread = loop->joined++;
    for (int64_t first; (first = atomic_fetch_add(&loop->next, loop->portion)) < loop->items;)
        for (int64_t item = first; item < MIN(first + loop->portion, loop->items); item++)
            loop->body(item, thread, loop->argument);
    return NULL;
}

// GNU OpenMP ends the threads that a smaller team leaves out, and the next larger team would have to create them again.
static int team_size(int threads) {
    static _Thread_local int largest;
    return threads == 1 ? 1 : (largest = MAX(threads, MIN(largest, pumice_get_threads())));
}

void parallel_for(int64_t items, int threads, void (*body)(int64_t item, int thread, void *argument), void *argument) {
    if (threads == 1) {
        for (int64_t item = 0; item < items; item++)
            body(item, 0, argument);
        return;
    }
    shared_loop loop = {0, 0, items, 1 + items / threads / PORTIONS_PER_THREAD, body, argument};
#pragma omp parallel num_threads(team_size(threads))
    if (omp_get_thread_num() < threads)
        take_portions(&loop);
}

// If a thread cannot be started, the others do its share.
void parallel_for_beside_blas(int64_t items, int threads, void (*body)(int64_t item, int thread, void *argument),
                              void *argument) {
    shared_loop loop = {0, 0, items, 1 + items / threads / PORTIONS_PER_THREAD, body, argument};
    pthread_t helpers[MAX_THREADS];
    int count = 0;
    while (count + 1 < threads && pthread_create(&helpers[count], NULL, take_portions, &loop) == 0)
        count++;
    take_portions(&loop);
    while (count > 0)
        pthread_join(helpers[--count], NULL);
}

int cpu_vector_bytes(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return 64;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return 32;
#endif
    return 0;
}
