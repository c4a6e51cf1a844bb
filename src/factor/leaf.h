// A leaf of LU: a few columns of any height, eliminated with partial pivoting in one launch.
//
// A thread keeps whole rows of the leaf in registers. Rows never move there: each carries the position that the
// exchanges have given it. A step shifts every row left by one as it updates it, so one short loop serves all the
// steps. The speed is set by the latency of one election of a pivot: in each warp, then in the block, then among the
// blocks.
#pragma once

#include "backend/cuda/launch.h"
#include "core/team.h"
#include "factor/divide.h"
#include "factor/kernels.h"

constexpr int TILE = LEAF_WIDTH(SCALAR_TYPE);

// What one instruction moves.
constexpr int PER_PACKET = 16 / sizeof(scalar);
typedef struct alignas(16) {
    scalar of[PER_PACKET];
} packet;

#define MOST_LEAF_THREADS 256
#define MOST_LEAF_WARPS (MOST_LEAF_THREADS / WARP_WIDTH)
#define MOST_CLUSTER_BLOCKS 16
// The loop is compiled for this many widths, as the rows get shorter.
#define PHASES 4

typedef struct {
    lu_leaf leaf;
    int blocks;     // that share a member
    bool by_mail;   // they are a resident grid, not a cluster
    int64_t member; // the launch's first
} leaf_arguments;

// A row that stands for election.
typedef struct alignas(16) {
    int key, position;
    divisor pivot;
} heading;

typedef struct {
    heading head;
    packet row[TILE / PER_PACKET];
} candidate;

constexpr int HEADING_PACKETS = sizeof(heading) / sizeof(packet);
static_assert(sizeof(candidate) == MAIL_WORDS(SCALAR_TYPE) * sizeof(int), "a letter holds one candidate");

// Steps alternate between two sets of the blocks' candidates, since a block may be one step ahead of the others.
typedef struct {
    alignas(16) int of_warps[MOST_LEAF_WARPS];
    candidate own, of_blocks[2][MOST_CLUSTER_BLOCKS];
    uint64_t arrivals[TILE];
} ballot_boxes;

template <int WIDTH> constexpr int PHASE_STEPS = MAX(WIDTH / PHASES, PER_PACKET);

// A key is the leading bits of a modulus, which are zero only for zero, and below them the warp or the block, counted
// down so that the first wins a tie. At least 16 bits of the fraction are compared.
#define VOTER_BITS 4
#define FIRST_VOTER ((1 << VOTER_BITS) - 1)

TEAM_INLINE int magnitude_of(scalar x) {
    real size = IS_COMPLEX ? abs1(x) : real_part(x);
    uint32_t words[REAL_BITS / 32];
    memcpy(words, &size, sizeof size);
    uint32_t leading = words[REAL_BITS / 32 - 1] & INT32_MAX;
    return (int)MAX(leading >> VOTER_BITS, (uint32_t)((leading | (REAL_BITS > 32 ? words[0] : 0)) != 0));
}

// What does not change from step to step. The compiler would find it anew at each, were it not told it by a shuffle.
typedef struct {
    int thread, rank, voter;
} place_in_leaf;

template <int WIDTH, int ROWS> struct held_rows {
    scalar a[ROWS][WIDTH];
    int position[ROWS]; // below the step once the row has been a pivot, and negative past the matrix
    int key;            // of this thread's candidate, or the least of all unless that is its warp's
    int best;           // its row as a bit, since an index would send the rows to memory
    divisor pivot;      // found ahead, in case it wins
};

// Returns the warp's largest key.
template <int WIDTH, int ROWS> TEAM_INLINE int nominate(held_rows<WIDTH, ROWS> &rows, int step, place_in_leaf me) {
    int magnitude = -1;
    scalar entry = rows.a[0][0];
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        int own = rows.position[r] >= step ? magnitude_of(rows.a[r][0]) : -1;
        rows.best = r == 0 || own > magnitude ? 1 << r : rows.best;
        entry = choose_scalar(own > magnitude, rows.a[r][0], entry);
        magnitude = MAX(own, magnitude);
    }
    int largest = __reduce_max_sync(WHOLE_WARP, magnitude), key = largest * (1 << VOTER_BITS) + me.voter;
    rows.pivot = divisor_of(entry);
    unsigned tied = __ballot_sync(WHOLE_WARP, magnitude == largest);
    rows.key = (tied & -tied) == 1u << (unsigned)me.thread % WARP_WIDTH ? key : INT32_MIN;
    return key;
}

template <int LIVE, int WIDTH, int ROWS>
TEAM_INLINE void elect_in_block(const held_rows<WIDTH, ROWS> &rows, ballot_boxes *boxes) {
    __syncthreads();
    int largest = INT32_MIN;
    UNROLLED
    for (int warp = 0; warp < MOST_LEAF_WARPS; warp++)
        largest = MAX(largest, boxes->of_warps[warp]);
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        if (rows.key != largest || !(rows.best & 1 << r))
            continue;
        boxes->own.head = {rows.key | FIRST_VOTER, rows.position[r], rows.pivot};
        UNROLLED
        for (int p = 0; p < LIVE / PER_PACKET; p++) {
            packet entries;
            UNROLLED
            for (int e = 0; e < PER_PACKET; e++)
                entries.of[e] = rows.a[r][p * PER_PACKET + e];
            boxes->own.row[p] = entries;
        }
    }
    __syncthreads();
}

// Each block writes its candidate into the shared memory of all, a warp to a block.
template <int PACKETS>
TEAM_INLINE const candidate *elect_in_cluster(int blocks, int step, place_in_leaf me, ballot_boxes *boxes) {
    candidate *box = boxes->of_blocks[step % 2];
    unsigned lane = (unsigned)me.thread % WARP_WIDTH;
    if (lane < PACKETS) {
        packet contents = ((const packet *)&boxes->own)[lane];
        NOT_UNROLLED
        for (int block = (unsigned)me.thread / WARP_WIDTH; block < blocks; block += blockDim.x / WARP_WIDTH)
            send_to_block((packet *)&box[me.rank] + lane, contents, &boxes->arrivals[step], block);
    }
    await_arrivals(&boxes->arrivals[step]);
    int largest = __reduce_max_sync(WHOLE_WARP, (int)lane < blocks ? box[lane].head.key - (int)lane : INT32_MIN);
    return box + (~largest & FIRST_VOTER);
}

// Each word of a letter carries the step's stamp, so that it needs no flag and no fence.
TEAM_INLINE int read_mail(const uint64_t *word_of_letter, uint32_t stamp) {
    uint64_t stamped;
    while ((stamped = load_relaxed(word_of_letter)) >> 32 != stamp)
        let_others_run();
    return (int)stamped;
}

// Each block posts its candidate in global memory, reads all the keys, and then the winner's row.
template <int PACKETS>
TEAM_INLINE const candidate *elect_by_mail(const leaf_arguments &p, int step, place_in_leaf me, ballot_boxes *boxes) {
    constexpr int WORDS = PACKETS * sizeof(packet) / sizeof(int), LETTER = MAIL_WORDS(SCALAR_TYPE);
    uint32_t stamp = p.leaf.stamp + step;
    int lane = (unsigned)me.thread % WARP_WIDTH;
    uint64_t *letters = p.leaf.mailbox + (step % 2 * gridDim.x + blockIdx.x - me.rank) * LETTER;
    if (me.thread - lane < WORDS) {
        NOT_UNROLLED
        for (int w = me.thread; w < WORDS; w += blockDim.x) {
            uint32_t contents;
            memcpy(&contents, (const uint32_t *)&boxes->own + w, sizeof contents);
            store_relaxed(letters + me.rank * LETTER + w, (uint64_t)stamp << 32 | contents);
        }
        int key = INT32_MIN, best = 0;
        NOT_UNROLLED
        for (int block = lane; block < p.blocks; block += WARP_WIDTH) {
            int posted = read_mail(letters + block * LETTER, stamp);
            best = posted > key ? block : best;
            key = MAX(posted, key);
        }
        int largest = __reduce_max_sync(WHOLE_WARP, key);
        int sender = -__reduce_max_sync(WHOLE_WARP, key == largest ? -best : INT32_MIN);
        NOT_UNROLLED
        for (int w = me.thread; w < WORDS; w += blockDim.x) {
            int contents = read_mail(letters + sender * LETTER + w, stamp);
            memcpy((int *)boxes->of_blocks + w, &contents, sizeof contents);
        }
    }
    __syncthreads();
    return boxes->of_blocks[0];
}

template <int FIRST, int END, int WIDTH, int ROWS>
TEAM_INLINE void shift_and_update(held_rows<WIDTH, ROWS> &rows, const scalar multiples[ROWS], const packet *u) {
    UNROLLED
    for (int k = FIRST; k < END; k++) {
        UNROLLED
        for (int r = 0; r < ROWS; r++)
            rows.a[r][k - 1] = subtract_product(rows.a[r][k], multiples[r], u[k / PER_PACKET].of[k % PER_PACKET]);
    }
}

// Leaves column `step` of L and U in `finished`, whose rows are WIDTH + 1 apart. The next column is updated first, so
// that its nomination overlaps the rest.
template <int LIVE, int WIDTH, int ROWS>
TEAM_INLINE int eliminate_column(held_rows<WIDTH, ROWS> &rows, const candidate *winner, int step, place_in_leaf me,
                                 scalar *finished) {
    heading head = winner->head;
    packet u[LIVE / PER_PACKET];
    UNROLLED
    for (int p = 0; p < LIVE / PER_PACKET; p++)
        u[p] = winner->row[p];
    scalar multiples[ROWS];
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        int position = rows.position[r];
        rows.position[r] = position = position == head.position ? step : position == step ? head.position : position;
        multiples[r] = zero_unless(position > step, divide(rows.a[r][0], head.pivot));
        finished[r * WARP_WIDTH * (WIDTH + 1) + step] = choose_scalar(position > step, multiples[r], rows.a[r][0]);
    }
    shift_and_update<1, MIN(2, LIVE)>(rows, multiples, u);
    int largest = nominate(rows, step + 1, me);
    shift_and_update<2, LIVE>(rows, multiples, u);
    return largest;
}

TEAM_INLINE void post_key(int key, place_in_leaf me, ballot_boxes *boxes) {
    if ((unsigned)me.thread % WARP_WIDTH == 0)
        boxes->of_warps[(unsigned)me.thread / WARP_WIDTH] = key;
}

// The steps at which rows have at most LIVE entries left. Returns the number of exchanges.
template <int LIVE, int WIDTH, int ROWS>
TEAM_INLINE int run_phases(held_rows<WIDTH, ROWS> &rows, const leaf_arguments &p, place_in_leaf me, ballot_boxes *boxes,
                           scalar *finished) {
    constexpr int PACKETS = HEADING_PACKETS + LIVE / PER_PACKET, NEXT = LIVE - PHASE_STEPS<WIDTH>;
    int exchanges = 0;
    NOT_UNROLLED
    for (int step = WIDTH - LIVE; step < MIN(WIDTH - NEXT, p.leaf.width); step++) {
        elect_in_block<LIVE>(rows, boxes);
        const candidate *winner = p.by_mail      ? elect_by_mail<PACKETS>(p, step, me, boxes)
                                  : p.blocks > 1 ? elect_in_cluster<PACKETS>(p.blocks, step, me, boxes)
                                                 : &boxes->own;
        exchanges += winner->head.position != step;
        post_key(eliminate_column<LIVE>(rows, winner, step, me, finished), me, boxes);
    }
    if constexpr (NEXT > 0)
        exchanges += run_phases<NEXT>(rows, p, me, boxes, finished);
    return exchanges;
}

// A warp has 32 ROWS consecutive rows, ROWS to a lane, so that ties go to the first. They pass through its tile, so
// that global memory is read and written along them.
template <int WIDTH, int ROWS>
TEAM_INLINE void load_rows(held_rows<WIDTH, ROWS> &rows, const scalar *corner, const lu_leaf &leaf, int top,
                           scalar *tile) {
    int lane = threadIdx.x % WARP_WIDTH, height = (int)leaf.a.rows - leaf.first, column = lane % WIDTH;
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        rows.position[r] = top + lane * ROWS + r < height ? top + lane * ROWS + r : -1;
        UNROLLED
        for (int k = 0; k < WIDTH; k++) {
            int row = top + (k * (WARP_WIDTH / WIDTH) + lane / WIDTH) * ROWS + r;
            rows.a[r][k] = row < height && column < leaf.width ? corner[row * leaf.a.row_stride + column] : constant(0);
        }
    }
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        UNROLLED
        for (int k = 0; k < WIDTH; k++)
            tile[(r * WARP_WIDTH + k * (WARP_WIDTH / WIDTH) + lane / WIDTH) * (WIDTH + 1) + column] = rows.a[r][k];
    }
    __syncwarp();
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        UNROLLED
        for (int k = 0; k < WIDTH; k++)
            rows.a[r][k] = tile[(r * WARP_WIDTH + lane) * (WIDTH + 1) + k];
    }
}

template <int WIDTH, int ROWS>
TEAM_INLINE void store_rows(const held_rows<WIDTH, ROWS> &rows, scalar *corner, const lu_leaf &leaf, int top,
                            const scalar *tile, row_moves *moves) {
    int lane = threadIdx.x % WARP_WIDTH, column = lane % WIDTH;
    __syncwarp();
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        int origin = top + lane * ROWS + r, position = rows.position[r];
        if (position >= 0 && position < leaf.width)
            moves->source[position] = origin;
        if (origin < leaf.width)
            moves->target[origin] = position < leaf.width ? -1 : position;
        UNROLLED_BY_4
        for (int owner = lane / WIDTH; owner < WARP_WIDTH; owner += WARP_WIDTH / WIDTH) {
            int row = __shfl_sync(WHOLE_WARP, position, owner);
            scalar x = tile[(r * WARP_WIDTH + owner) * (WIDTH + 1) + column];
            if (row >= 0 && column < leaf.width)
                corner[row * leaf.a.row_stride + column] = x;
        }
    }
}

template <int WIDTH, int ROWS>
static __global__ void __launch_bounds__(MOST_LEAF_THREADS, 1) leaf_kernel(const __grid_constant__ leaf_arguments p) {
    ballot_boxes *boxes = (ballot_boxes *)dynamic_shared_memory();
    int lane = threadIdx.x % WARP_WIDTH, thread = __shfl_sync(WHOLE_WARP, (int)threadIdx.x, lane);
    int rank = __shfl_sync(WHOLE_WARP, (int)(blockIdx.x % p.blocks), lane);
    place_in_leaf me = {thread, rank, FIRST_VOTER - thread / WARP_WIDTH};
    int top = (rank * (int)blockDim.x + thread - lane) * ROWS;
    int64_t member = p.member + blockIdx.x / p.blocks;
    scalar *tile = (scalar *)(boxes + 1) + (thread - lane) * ROWS * (WIDTH + 1);
    scalar *corner = (scalar *)p.leaf.a.data + entry_index(&p.leaf.a, member, p.leaf.first, p.leaf.first);
    bool is_cluster = p.blocks > 1 && !p.by_mail;
    // The hardware prepares a warp's counters one by one in any case, which racecheck takes for a race among its lanes.
    NOT_UNROLLED
    for (int step = 0; is_cluster && thread == 0 && step < WIDTH; step++) {
        int live = WIDTH - step / PHASE_STEPS<WIDTH> * PHASE_STEPS<WIDTH>;
        expect_arrivals(&boxes->arrivals[step], p.blocks * (HEADING_PACKETS + live / PER_PACKET) * sizeof(packet));
    }
    if (is_cluster)
        cluster_arrive();
    held_rows<WIDTH, ROWS> rows;
    load_rows(rows, corner, p.leaf, top, tile);
    if (thread >= (int)blockDim.x / WARP_WIDTH && thread < MOST_LEAF_WARPS)
        boxes->of_warps[thread] = INT32_MIN;
    post_key(nominate(rows, 0, me), me, boxes);
    if (is_cluster)
        cluster_wait();
    int exchanges = run_phases<WIDTH>(rows, p, me, boxes, tile + lane * (WIDTH + 1));
    store_rows(rows, corner, p.leaf, top, tile, p.leaf.moves + member);
    if (rank == 0 && thread == 0 && p.leaf.exchanges)
        p.leaf.exchanges[member] += exchanges;
}
