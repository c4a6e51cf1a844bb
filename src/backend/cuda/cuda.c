// The CUDA back end. The runtime is linked statically and opens the driver only when a GPU is asked for.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/cuda/gpu.h"

#define MAX_GPUS 64
#define OLDEST_COMPUTE_CAPABILITY 8
// A pool keeps this much between calls, so that a repeated call does not go to the driver for its workspace.
#define POOL_KEEPS_BYTES (1ull << 30)

static pthread_once_t started = PTHREAD_ONCE_INIT;
static atomic_bool is_forked_child;
static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static cudaMemPool_t pools[MAX_GPUS]; // shared by all the contexts on a GPU

static void note_fork(void) { is_forked_child = true; }
static void start(void) { pthread_atfork(NULL, NULL, note_fork); }

pumice_status check_cuda(pumice_context *ctx, cudaError_t error) {
    if (error == cudaSuccess)
        return PUMICE_OK;
    cudaGetLastError(); // or the next call would find it again
    pumice_status status = error == cudaErrorMemoryAllocation         ? PUMICE_OUT_OF_MEMORY
                           : error == cudaErrorNoKernelImageForDevice ? PUMICE_NOT_SUPPORTED
                                                                      : PUMICE_DEVICE_ERROR;
    return fail(ctx, status, "CUDA: %s", cudaGetErrorString(error));
}

int resident_blocks(const pumice_context *ctx) {
    int64_t forced = tuned(ctx, GPU_RESIDENT_BLOCKS, PUMICE_FLOAT64);
    return forced ? (int)forced : ctx->gpu->processors;
}

static int count(void) {
    int gpus = 0;
    pthread_once(&started, start);
    return !is_forked_child && cudaGetDeviceCount(&gpus) == cudaSuccess ? gpus : 0;
}

static pumice_status check_present(pumice_context *ctx, int ordinal) {
    int gpus = 0, driver = 0, major = 0;
    pthread_once(&started, start);
    cudaError_t error = cudaGetDeviceCount(&gpus);
    if (error != cudaSuccess) {
        cudaDriverGetVersion(&driver);
        return fail(ctx, PUMICE_NOT_SUPPORTED, "cuda:%d is not supported: %s", ordinal,
                    driver == 0 ? "no GPU was found, as no NVIDIA driver is installed" : cudaGetErrorString(error));
    }
    if (ordinal < 0 || ordinal >= MIN(gpus, MAX_GPUS))
        return fail(ctx, PUMICE_NOT_SUPPORTED, "cuda:%d is not supported: the number of GPUs is %d", ordinal, gpus);
    TRY(check_cuda(ctx, cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, ordinal)));
    if (major < OLDEST_COMPUTE_CAPABILITY)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "cuda:%d is not supported: its compute capability is %d, below %d",
                    ordinal, major, OLDEST_COMPUTE_CAPABILITY);
    return PUMICE_OK;
}

static cudaError_t share_pool(int ordinal, cudaMemPool_t *pool) {
    cudaError_t error = cudaSuccess;
    pthread_mutex_lock(&pools_lock);
    if (!pools[ordinal]) {
        struct cudaMemPoolProps properties = {.allocType = cudaMemAllocationTypePinned,
                                              .location = {.type = cudaMemLocationTypeDevice, .id = ordinal}};
        uint64_t kept = POOL_KEEPS_BYTES;
        error = cudaMemPoolCreate(&pools[ordinal], &properties);
        if (error == cudaSuccess)
            error = cudaMemPoolSetAttribute(pools[ordinal], cudaMemPoolAttrReleaseThreshold, &kept);
    }
    *pool = pools[ordinal];
    pthread_mutex_unlock(&pools_lock);
    return error;
}

static pumice_status fill_link(pumice_context *ctx, gpu_link *gpu) {
    TRY(check_cuda(ctx, cudaDeviceGetAttribute(&gpu->processors, cudaDevAttrMultiProcessorCount, gpu->ordinal)));
    TRY(check_cuda(ctx,
                   cudaDeviceGetAttribute(&gpu->shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, gpu->ordinal)));
    int has_clusters = 0;
    TRY(check_cuda(ctx, cudaDeviceGetAttribute(&has_clusters, cudaDevAttrClusterLaunch, gpu->ordinal)));
    gpu->has_clusters = has_clusters;
    TRY(check_cuda(ctx, share_pool(gpu->ordinal, &gpu->pool)));
    return check_cuda(ctx, cudaHostAlloc((void **)&gpu->failure_flag, sizeof *gpu->failure_flag, cudaHostAllocMapped));
}

static pumice_status open_link(pumice_context *ctx, int ordinal) {
    gpu_link *gpu = calloc(1, sizeof *gpu);
    if (!gpu)
        return fail(ctx, PUMICE_OUT_OF_MEMORY, "out of host memory");
    gpu->ordinal = ordinal;
    pumice_status status = fill_link(ctx, gpu);
    if (status == PUMICE_OK)
        ctx->gpu = gpu;
    else
        free(gpu);
    return status;
}

static void close_link(pumice_context *ctx) {
    if (!is_forked_child) {
        close_cublas(ctx->gpu);
        close_cusolver(ctx->gpu);
        close_streams(ctx->gpu);
        cudaFreeHost(ctx->gpu->failure_flag);
        cudaFreeHost(ctx->gpu->pinned);
    }
    free(ctx->gpu);
    ctx->gpu = NULL;
}

// A context's first use of anything may come while a graph is being captured, which by default forbids setting it up.
// So a thread has the relaxed mode while it is inside any call.
static void count_calls(int change) {
    static _Thread_local int calls;
    static _Thread_local enum cudaStreamCaptureMode other = cudaStreamCaptureModeRelaxed;
    if (calls == 0 || calls + change == 0)
        cudaThreadExchangeStreamCaptureMode(&other);
    calls += change;
}

// Makes the GPU current until leave() gives the thread its own back.
static pumice_status enter(pumice_context *ctx, pumice_device device) {
    int ordinal = device - PUMICE_CUDA(0), previous = 0;
    if (is_forked_child)
        return fail(ctx, PUMICE_NOT_SUPPORTED, "a GPU is not supported after fork, as the parent had started CUDA");
    if (ctx->gpu && ctx->gpu->ordinal != ordinal)
        close_link(ctx);
    if (!ctx->gpu)
        TRY(check_present(ctx, ordinal));
    TRY(check_cuda(ctx, cudaGetDevice(&previous)));
    if (previous != ordinal)
        TRY(check_cuda(ctx, cudaSetDevice(ordinal)));
    count_calls(1);
    pumice_status status = ctx->gpu ? PUMICE_OK : open_link(ctx, ordinal);
    if (ctx->gpu && ctx->gpu->depth++ == 0)
        ctx->gpu->previous_ordinal = previous;
    if (!ctx->gpu)
        count_calls(-1);
    if (!ctx->gpu && previous != ordinal)
        cudaSetDevice(previous);
    return status;
}

static void leave(pumice_context *ctx) {
    count_calls(-1);
    if (--ctx->gpu->depth == 0 && ctx->gpu->previous_ordinal != ctx->gpu->ordinal)
        cudaSetDevice(ctx->gpu->previous_ordinal);
}

static pumice_status describe(pumice_context *ctx, pumice_description *description) {
    struct cudaDeviceProp properties;
    TRY(check_cuda(ctx, cudaGetDeviceProperties(&properties, ctx->gpu->ordinal)));
    snprintf(description->name, sizeof description->name, "%s", properties.name);
    description->processors = ctx->gpu->processors;
    description->memory_bytes = (int64_t)properties.totalGlobalMem;
    describe_cublas(ctx, description);
    return PUMICE_OK;
}

// A wrong location would otherwise crash the program or poison its CUDA context.
static pumice_status check_location(pumice_context *ctx, const char *name, pumice_matrix a) {
    struct cudaPointerAttributes found;
    TRY(check_cuda(ctx, cudaPointerGetAttributes(&found, a.data)));
    if (a.location == PUMICE_CPU ? found.type == cudaMemoryTypeDevice : found.type == cudaMemoryTypeUnregistered)
        return fail(ctx, PUMICE_BAD_ARGUMENT, "%s is in %s memory, but its location says otherwise", name,
                    a.location == PUMICE_CPU ? "GPU" : "host");
    return PUMICE_OK;
}

static void *allocated(cudaError_t error, void *const *memory) {
    if (error != cudaSuccess)
        cudaGetLastError();
    return error == cudaSuccess ? *memory : NULL;
}

static void *allocate(size_t bytes) {
    void *memory;
    return allocated(cudaMalloc(&memory, bytes), &memory);
}

static void free_memory(void *memory) {
    if (!is_forked_child)
        cudaFree(memory);
}

static void *acquire(pumice_context *ctx, size_t bytes) {
    void *memory;
    return allocated(cudaMallocFromPoolAsync(&memory, bytes, ctx->gpu->pool, ctx->stream), &memory);
}

static void release(pumice_context *ctx, void *memory) { cudaFreeAsync(memory, ctx->stream); }

static pumice_status clear(pumice_context *ctx, void *memory, size_t bytes) {
    return check_cuda(ctx, cudaMemsetAsync(memory, 0, bytes, ctx->stream));
}

static pumice_status wait_for_stream(pumice_context *ctx) {
    return check_cuda(ctx, cudaStreamSynchronize(ctx->stream));
}

static bool is_capturing(pumice_context *ctx) {
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    return check_cuda(ctx, cudaStreamIsCapturing(ctx->stream, &capture)) != PUMICE_OK ||
           capture != cudaStreamCaptureStatusNone;
}

static int32_t *failure_flag(pumice_context *ctx) { return ctx->gpu->failure_flag; }

const backend cuda_backend = {.count = count,
                              .use_routines = use_cublas_table,
                              .has_routine = has_cublas_routine,
                              .enter = enter,
                              .leave = leave,
                              .close = close_link,
                              .describe = describe,
                              .check_location = check_location,
                              .allocate = allocate,
                              .free = free_memory,
                              .acquire_workspace = acquire,
                              .release_workspace = release,
                              .clear = clear,
                              .copy = gpu_copy,
                              .blas = cublas_blas,
                              .wait = wait_for_stream,
                              .transfer = gpu_transfer,
                              .is_capturing = is_capturing,
                              .failure_flag = failure_flag};
