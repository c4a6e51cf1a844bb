#include "backend/batch.h"

#include <inttypes.h>

#include "core/arena.h"

// A CPU chunk keeps every thread busy with whole cohorts, however large the matrices.
#define MIN_CHUNK_PER_THREAD 16
// What a matrix of any size costs, in units of n³.
#define WORK_OVERHEAD 100
// The statuses travel as one more operand.
#define STATUSES MAX_OPERANDS

// An operand that is present, and its place in a chunk.
typedef struct {
    const operand *given;
    int place;
    bool is_staged;
} run_operand;

typedef struct {
    const batch_call *call;
    run_operand operands[MAX_OPERANDS + 1];
    const run_operand *end;
    pumice_status first_failure;
} batch_run;

static int64_t batch_count(const batch_call *call) { return call->operands[0].view.batch; }

// The one GPU that the call touches, or the CPU if there is none.
static pumice_status find_gpu(pumice_context *ctx, const batch_call *call, pumice_device *gpu) {
    *gpu = ctx->device;
    for (const operand *o = call->operands; o < call->operands + MAX_OPERANDS; o++) {
        if (is_none(o->view))
            continue;
        TRY(check_view(ctx, o->name, o->view, o->role != INPUT));
        if (o->view.location == PUMICE_CPU)
            continue;
        if (*gpu != PUMICE_CPU && *gpu != o->view.location)
            return fail(ctx, PUMICE_NOT_SUPPORTED, "%s is on cuda:%d, but the call uses cuda:%d; copy it there first",
                        o->name, o->view.location - PUMICE_CUDA(0), *gpu - PUMICE_CUDA(0));
        *gpu = o->view.location;
    }
    return PUMICE_OK;
}

static pumice_matrix status_view(const batch_call *call) {
    if (!call->has_statuses)
        return pumice_none();
    pumice_matrix view = pumice_row_major(call->info, PUMICE_INT32, 1, 1, batch_count(call));
    view.location = call->info ? call->info_location : call->device;
    return view;
}

// An input that shares memory with an output is copied first, so a routine may overwrite its input.
static bool must_stage(const batch_run *run, const operand *o) {
    if (is_empty(o->view))
        return false;
    if (!o->view.data || o->needs_gapless || (o->view.location != run->call->device && !run->call->reads_anywhere))
        return true;
    for (const run_operand *other = run->operands; o->role == INPUT && other < run->end; other++)
        if (other->given->role != INPUT && other->given->view.data && may_overlap(o->view, other->given->view))
            return true;
    return false;
}

static int64_t chunk_size(const pumice_context *ctx, const batch_run *run) {
    const batch_call *call = run->call;
    pumice_type type = call->operands[0].view.type;
    double bytes = (double)call->bytes_per_member + 1;
    for (const run_operand *o = run->operands; o < run->end; o++)
        if (o->is_staged)
            bytes += 2.0 * (double)member_bytes(o->given->view); // copy_matrix may repack it
    double most = (double)tuned(ctx, CHUNK_BYTES, type) / bytes;
    if (call->device == PUMICE_CPU) {
        double each = (double)tuned(ctx, CPU_CHUNK_WORK, type) / (call->work_per_member + WORK_OVERHEAD);
        most = MIN(most, (double)round_up((size_t)each + 1, MIN_CHUNK_PER_THREAD) * pumice_get_threads());
    }
    return divide_up(batch_count(call), divide_up(batch_count(call), MAX((int64_t)most, 1)));
}

// Without `info` the caller wants the first failure, which means waiting for the chunk.
static pumice_status find_failure(pumice_context *ctx, batch_run *run, int64_t first, pumice_matrix codes,
                                  const int32_t *any_failure) {
    TRY(backend_of(codes.location)->wait(ctx));
    if (run->first_failure != PUMICE_OK || (any_failure && !*any_failure))
        return PUMICE_OK;
    pumice_matrix on_host = gapless_like(codes, PUMICE_CPU);
    pumice_status status = PUMICE_OK;
    if (codes.location != PUMICE_CPU) {
        TRY(acquire_workspace(ctx, PUMICE_CPU, total_bytes(codes), &on_host.data));
        status = copy_matrix(ctx, codes, on_host);
    }
    const int32_t *code = on_host.data ? on_host.data : codes.data;
    for (int64_t b = 0; status == PUMICE_OK && b < codes.batch && run->first_failure == PUMICE_OK; b++) {
        run->first_failure = (pumice_status)code[b];
        ctx->failed_member = first + b;
    }
    release_workspace(ctx, PUMICE_CPU, on_host.data);
    return status;
}

static pumice_status run_staged_chunk(pumice_context *ctx, batch_run *run, int64_t first, int64_t count,
                                      const pumice_matrix *chunk) {
    const batch_call *call = run->call;
    for (const run_operand *o = run->operands; o < run->end; o++)
        if (o->is_staged && o->given->role != OUTPUT)
            TRY(copy_matrix(ctx, pumice_members(o->given->view, first, count), chunk[o->place]));
    bool reports_first_failure = call->has_statuses && !call->info;
    status_sink statuses = {chunk[STATUSES].data, NULL};
    if (reports_first_failure && call->device != PUMICE_CPU) {
        statuses.any_failure = cuda_backend.failure_flag(ctx);
        *statuses.any_failure = 0;
    }
    TRY(call->run(ctx, call, chunk, statuses));
    for (const run_operand *o = run->operands; o < run->end; o++)
        if (o->is_staged && o->given->role != INPUT && o->given->view.data)
            TRY(copy_matrix(ctx, chunk[o->place], pumice_members(o->given->view, first, count)));
    return reports_first_failure ? find_failure(ctx, run, first, chunk[STATUSES], statuses.any_failure) : PUMICE_OK;
}

// Gives the staged operands their room, and returns its size.
static size_t lay_out_chunk(const batch_run *run, void *memory, pumice_matrix *chunk) {
    arena staging = {memory, 0};
    for (const run_operand *o = run->operands; o < run->end; o++) {
        if (!o->is_staged)
            continue;
        pumice_matrix room = gapless_like(chunk[o->place], run->call->device);
        room.data = arena_take(&staging, total_bytes(room), 1, 0);
        chunk[o->place] = memory ? room : chunk[o->place];
    }
    return staging.used;
}

static pumice_status run_chunk(pumice_context *ctx, batch_run *run, int64_t first, int64_t count) {
    pumice_matrix chunk[STATUSES + 1] = {0};
    for (const run_operand *o = run->operands; o < run->end; o++)
        chunk[o->place] = o->given->view.batch == count ? o->given->view : pumice_members(o->given->view, first, count);
    void *memory = NULL;
    size_t bytes = lay_out_chunk(run, NULL, chunk);
    if (bytes > 0) {
        TRY(acquire_workspace(ctx, run->call->device, bytes, &memory));
        lay_out_chunk(run, memory, chunk);
    }
    pumice_status status = run_staged_chunk(ctx, run, first, count, chunk);
    release_workspace(ctx, run->call->device, memory);
    return status;
}

static pumice_status run_chunks(pumice_context *ctx, const batch_call *call, pumice_device gpu) {
    const operand statuses = {"info", status_view(call), OUTPUT, false};
    batch_run run;
    run_operand *end = run.operands;
    for (int k = 0; k <= STATUSES; k++) {
        const operand *given = k == STATUSES ? &statuses : &call->operands[k];
        if (!is_none(given->view))
            *end++ = (run_operand){given, k};
    }
    run.call = call, run.end = end, run.first_failure = PUMICE_OK;
    for (run_operand *o = run.operands; o < end; o++) {
        o->is_staged = must_stage(&run, o->given);
        if (gpu != PUMICE_CPU && o->given->view.data && !is_empty(o->given->view))
            TRY(cuda_backend.check_location(ctx, o->given->name, o->given->view));
    }

    int64_t total = batch_count(call), size = total > 1 ? chunk_size(ctx, &run) : total;
    for (int64_t first = 0; first < total; first += size) {
        ctx->chunk_start = (double)first / (double)total;
        ctx->chunk_share = (double)MIN(size, total - first) / (double)total;
        if (first > 0)
            TRY(report_progress(ctx, 0));
        TRY(run_chunk(ctx, &run, first, MIN(size, total - first)));
    }
    if (call->has_statuses && !call->info && call->device != gpu)
        TRY(cuda_backend.wait(ctx)); // for the last copy back to the GPU
    if (run.first_failure == PUMICE_OK)
        return PUMICE_OK;
    return fail(ctx, run.first_failure, "matrix %" PRId64 " failed: %s", ctx->failed_member,
                pumice_status_text(run.first_failure));
}

pumice_status run_batch(pumice_context *ctx, const batch_call *call) {
    pumice_device gpu;
    TRY(find_gpu(ctx, call, &gpu));
    TRY(backend_of(gpu)->enter(ctx, gpu));
    pumice_status status = run_chunks(ctx, call, gpu);
    backend_of(gpu)->leave(ctx);
    return status;
}
