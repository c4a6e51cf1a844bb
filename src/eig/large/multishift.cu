// The multishift QR iteration, as one resident kernel.
//
// A round is an early deflation and the sweep of a chain of bulges with its shifts. One block chases a chain, a window
// at a time, while the others update the strips of the window before. Both the deflation and the chase are bound by
// latency. So where a member has enough blocks, the first one only deflates, while the others keep several chains on
// their way with the shifts of earlier rounds. Who waits for whom is fixed by the data, not by timing.
#include <algorithm>
#include <limits.h>

#include "eig/large/early_deflation.h"
#include "eig/large/pipeline.h"

// Rounds in a row that may deflate nothing.
#define MAX_STALLED_ROUNDS 100
// Late shifts take a fifth more sweeps. That pays in a matrix of this many windows.
#define MIN_OVERLAPPING_WINDOWS 8

typedef struct {
    large_run run;
    deflation_settings deflation;
    int chain_steps, tile_warps, rounds, window_sweeps;
    bool may_overlap;
} iteration_arguments;

// At the start of shared memory.
typedef struct {
    chain bulges;
    shift_pair latest[CHAIN_BULGES];
} lasting_memory;

#define LASTING_BYTES round_up(sizeof(lasting_memory), ARENA_ALIGNMENT)

// Counters beside the member's barrier.
enum { DEFLATIONS_DUE = 8, DEFLATIONS_DONE = 16 };

TEAM_INLINE void announce(unsigned *counter) {
    __syncthreads();
    if (gridDim.x > 1 && threadIdx.x == 0)
        add_and_release(counter, 1);
}

TEAM_INLINE void await(const unsigned *counter, unsigned count) {
    while (gridDim.x > 1 && threadIdx.x == 0 && load_and_acquire(counter) < count)
        let_others_run();
    __syncthreads();
}

// What every block knows alike.
typedef struct {
    qr_progress p;
    int rounds;
    int window_top; // of the deflation under way
    bool is_deflating, is_alone;
    bool flows; // chains start without waiting for a deflation
} schedule;

TEAM_INLINE bool is_running(qr_progress p, const eig_job *job) {
    return p.high >= 0 && p.stalled < MAX_STALLED_ROUNDS && p.rounds <= job->max_sweeps;
}

TEAM_INLINE bool meets_deflation(const schedule *s, const pipeline *line) {
    return s->is_deflating && (line->count == 0 || front_of(line, 0) + line->steps + 4 > s->window_top);
}

TEAM_INLINE strip_update update_after(qr_progress p) {
    int bottom = p.window_top + p.window_size - 1;
    return {p.window_top, bottom, p.window_top, bottom, 0, 0, 0};
}

TEAM_INLINE void start_deflation(const iteration_arguments *given, large_work work, schedule *s, const crew *blocks,
                                 shift_pair *shifts, arena shared) {
    s->rounds++;
    s->is_deflating = true;
    s->window_top = s->p.high + 1 - window_order(given->deflation, s->p.high + 1);
    if (blocks->rank == 0)
        announce(blocks->barrier.counter + DEFLATIONS_DUE);
    if (blockIdx.x > 0)
        return;
    await(blocks->barrier.counter + DEFLATIONS_DUE, s->rounds);
    qr_progress p = deflate_early(work, s->p, given->deflation, given->window_sweeps, s->is_alone, shifts, shared);
    if (threadIdx.x == 0)
        *work.progress = p;
    if (threadIdx.x < CHAIN_BULGES)
        work.shifts[threadIdx.x] = shifts[threadIdx.x];
    announce(blocks->barrier.counter + DEFLATIONS_DONE);
}

// Takes over the deflation's results, and starts a chain if it asks for one.
TEAM_INLINE void join_deflation(const iteration_arguments *given, large_work work, schedule *s, pipeline *line,
                                const crew *blocks, lasting_memory *lasting) {
    await(blocks->barrier.counter + DEFLATIONS_DONE, s->rounds);
    qr_progress p = s->p = *work.progress;
    if (threadIdx.x < CHAIN_BULGES)
        lasting->latest[threadIdx.x] = work.shifts[threadIdx.x];
    s->is_deflating = false;
    if (s->is_alone && p.sweep_top < p.high) {
        line->low = p.sweep_top;
        start_chain(line, blocks, lasting->latest, &lasting->bulges);
        s->flows = line->seats > 1;
    }
    int window = window_order(given->deflation, p.high + 1);
    s->flows &= p.is_fruitful && p.high - line->low > least_spacing(line, window) + window &&
                s->rounds < given->rounds && is_running(p, &given->run.job);
}

static __global__ void __launch_bounds__(ITERATION_THREADS, 1)
    iterate(const __grid_constant__ iteration_arguments given) {
    const eig_job *job = &given.run.job;
    large_work work = work_of_member(&given.run, blockIdx.y);
    if (is_idle(work.w))
        return;
    int seats = given.may_overlap ? most_chains(gridDim.x) : 1;
    bool overlaps = seats > 1, has_z = needs_vectors(job, work.w, work.w.state);
    crew blocks = {(int)blockIdx.x - overlaps, barrier_of_member(&given.run), given.tile_warps};
    blocks.barrier.blocks -= overlaps;
    lasting_memory *lasting = (lasting_memory *)dynamic_shared_memory();
    arena shared = {dynamic_shared_memory(), LASTING_BYTES};
    pipeline line = {0, given.chain_steps};
    line.seats = seats;
    schedule s = {*work.progress};
    if (blocks.rank >= 0)
        grid_sync(&blocks.barrier);
    bool is_whole = has_z || job->schur_form.data;
    pipeline behind = line; // as it was in the tick whose strips are still owed
    // A turn chases (beside the owed strips, and then updates its urgent ones), or settles the owed strips ahead of a
    // deflation's start or end, or joins that deflation. All share one copy of the strips' code.
    NOT_UNROLLED
    for (bool is_due = true;;) {
        bool settles = behind.count > 0 && (is_due || meets_deflation(&s, &line));
        if (is_due && !settles) {
            s.is_alone = line.count == 0 && !s.flows;
            if (s.is_alone && (s.rounds >= given.rounds || !is_running(s.p, job)))
                break;
            start_deflation(&given, work, &s, &blocks, lasting->latest, shared);
        }
        if (!settles && s.flows && has_room(&line, window_order(given.deflation, s.p.high + 1), s.p.high - line.low))
            start_chain(&line, &blocks, lasting->latest, &lasting->bulges);

        bool joins = !settles && meets_deflation(&s, &line), chases = !settles && !joins;
        if (joins)
            join_deflation(&given, work, &s, &line, &blocks, lasting);
        else if (chases && blocks.rank >= 0)
            chase_own_chain(work, &line, s.p.high, blocks.rank, &lasting->bulges, shared);
        // The eigenvalues alone need only the block that they bound.
        update_reach reach = {is_whole ? 0
                              : joins  ? s.p.block_top
                                       : line.low,
                              0, is_whole ? work.w.n - 1 : s.p.high, has_z};
        NOT_UNROLLED
        for (int phase = 0; phase <= chases; phase++) {
            if (phase > 0)
                behind = line;
            auto updates = [&](int c) { return joins ? update_after(s.p) : update_after(&behind, s.p.high, c); };
            int count = joins ? 1 : behind.count;
            if (blocks.rank < 0)
                continue;
            if (count > 0)
                update_strips(work, updates, count, joins ? reach : part_of(&behind, reach, work.w.n, phase > 0),
                              &blocks, chases && phase == 0 ? line.seats : 0, shared);
            grid_sync(&blocks.barrier);
        }
        if (settles)
            behind.count = 0;
        else
            is_due = joins ? line.count == 0 : end_tick(&line, s.p.high);
    }
    if (blockIdx.x == 0 && threadIdx.x == 0 && is_running(s.p, job))
        atomicMax(&given.run.answers[ROWS_LEFT], s.p.high + 1);
}

static size_t bytes_for_deflation(const iteration_arguments *a) {
    arena shared = {NULL, LASTING_BYTES};
    take_deflation_window(&shared, a->deflation.window);
    return shared.used;
}

static size_t bytes_for_chase(const iteration_arguments *a) {
    arena shared = {NULL, LASTING_BYTES};
    take_chain_window(&shared, a->chain_steps);
    return shared.used;
}

static size_t bytes_for_strips(const iteration_arguments *a) {
    size_t most = 0;
    for (int steps : {0, a->chain_steps}) {
        arena shared = {NULL, LASTING_BYTES};
        take_transformation(&shared, steps, a->deflation.window);
        take_tiles<WIDE_ENTRIES>(&shared, steps, a->tile_warps, 0);
        most = MAX(most, shared.used);
    }
    return most;
}

// A device with less shared memory takes smaller windows and fewer tiles.
static iteration_arguments choose_sizes(const pumice_context *ctx, const large_run *run) {
    iteration_arguments a = {*run};
    a.deflation.window = (int)MAX(2, MIN(tuned(ctx, EIG_GPU_DEFLATION_WINDOW, SCALAR_TYPE), MAX_DEFLATION_WINDOW));
    a.deflation.percent = (int)tuned(ctx, EIG_GPU_WINDOW_PERCENT, SCALAR_TYPE);
    a.chain_steps = (int)MAX(1, MIN(tuned(ctx, EIG_GPU_CHAIN_STEPS, SCALAR_TYPE), MAX_CHAIN_STEPS));
    a.window_sweeps = (int)MIN(run->job.max_sweeps, tuned(ctx, EIG_SWEEPS_PER_ROW, SCALAR_TYPE) * MAX_DEFLATION_WINDOW);
    a.may_overlap = run->job.n >= MIN_OVERLAPPING_WINDOWS * a.deflation.window;
    size_t available = max_shared_bytes(ctx);
    while (bytes_for_deflation(&a) > available && a.deflation.window > 2)
        a.deflation.window--;
    while (bytes_for_chase(&a) > available && a.chain_steps > 1)
        a.chain_steps--;
    for (a.tile_warps = ITERATION_WARPS; bytes_for_strips(&a) > available && a.tile_warps > 1;)
        a.tile_warps--;
    return a;
}

pumice_status TYPED(iterate_with_chains)(pumice_context *ctx, const large_run *run) {
    int n = run->job.n;
    iteration_arguments arguments = choose_sizes(ctx, run);
    arguments.rounds = can_wait(ctx, run) ? (int)MAX(1, tuned(ctx, EIG_GPU_ROUNDS_PER_LAUNCH, SCALAR_TYPE)) : INT_MAX;
    size_t shared_bytes =
        std::max({bytes_for_deflation(&arguments), bytes_for_chase(&arguments), bytes_for_strips(&arguments)});
    for (;;) {
        int rows_left = 0;
        TRY(cuda_backend.clear(ctx, run->answers + ROWS_LEFT, sizeof rows_left));
        TRY(launch_groups(ctx, run, iterate, n / 8 + 4, ITERATION_THREADS, shared_bytes, arguments));
        TRY(ask(ctx, run, ROWS_LEFT, &rows_left));
        if (rows_left == 0)
            return PUMICE_OK;
        TRY(report_progress(ctx, ITERATION_DONE - (ITERATION_DONE - REDUCTION_DONE) * pow((double)rows_left / n, 1.5)));
    }
}
