// A leaf of LU: a few columns of any height, eliminated with partial pivoting in one launch.
//
// A thread keeps whole rows of the leaf in registers. Rows never move there: each carries the position that the
// exchanges have given it. A step shifts every row left by one as it updates it, so one short loop serves all the
// steps. The speed is set by the latency of one election of a pivot: in each warp, then in the block, then among the
// blocks.
#pragma once

#include "factor/tiles.h"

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
    packet row[TILE / PER_PACKET];
} candidate;

static_assert(sizeof(candidate) == MAIL_WORDS(SCALAR_TYPE) * sizeof(int), "a letter holds one candidate");

// Steps alternate between two sets, so a warp or a block may be one step ahead of the others.
typedef struct {
    candidate of_warps[2][MOST_LEAF_WARPS], of_blocks[2][MOST_CLUSTER_BLOCKS];
    uint64_t arrivals[TILE];
} ballot_boxes;

template <int WIDTH> constexpr int PHASE_STEPS = MAX(WIDTH / PHASES, PER_PACKET);

// The leading bits of |x|, which are zero only for zero. Entries that agree in them are equally good pivots.
TEAM_INLINE int magnitude_key(scalar x) {
    real size = abs1(x);
    word_bits bits;
    memcpy(&bits, &size, sizeof bits);
    return ((int)(bits >> (REAL_BITS - 32)) | (REAL_BITS > 32 && (int)bits != 0)) & INT32_MAX;
}

// The first lane with the largest key.
TEAM_INLINE int leading_lane(int key) {
    return __ffs(__ballot_sync(WHOLE_WARP, key == __reduce_max_sync(WHOLE_WARP, key))) - 1;
}

TEAM_INLINE const candidate *best_of(const candidate *candidates, int count) {
    int lane = threadIdx.x % WARP_WIDTH;
    return candidates + leading_lane(lane < count ? candidates[lane].key : INT32_MIN);
}

template <int WIDTH, int ROWS> struct held_rows {
    scalar a[ROWS][WIDTH];
    int position[ROWS]; // below the step once the row has been a pivot, and negative past the matrix
};

template <int LIVE, int WIDTH, int ROWS>
TEAM_INLINE void nominate(const held_rows<WIDTH, ROWS> &rows, int step, candidate *place) {
    int key = -1, best = 0;
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        int own = rows.position[r] >= step ? magnitude_key(rows.a[r][0]) : -1;
        best = own > key ? r : best;
        key = MAX(own, key);
    }
    bool leads = leading_lane(key) == (int)threadIdx.x % WARP_WIDTH;
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        if (!leads || best != r)
            continue;
        place->key = key;
        place->position = rows.position[r];
        UNROLLED
        for (int p = 0; p < LIVE / PER_PACKET; p++) {
            packet entries;
            UNROLLED
            for (int e = 0; e < PER_PACKET; e++)
                entries.of[e] = rows.a[r][p * PER_PACKET + e];
            place->row[p] = entries;
        }
    }
}

// Each block writes its candidate into the shared memory of all.
template <int PACKETS>
TEAM_INLINE const candidate *elect_in_cluster(const candidate *own, int blocks, int step, ballot_boxes *boxes) {
    candidate *box = boxes->of_blocks[step % 2];
    packet *place = (packet *)&box[blockIdx.x % blocks];
    NOT_UNROLLED
    for (int e = threadIdx.x; e < blocks * PACKETS; e += blockDim.x)
        send_to_block(place + e % PACKETS, (const packet *)own + e % PACKETS, &boxes->arrivals[step], e / PACKETS);
    await_arrivals(&boxes->arrivals[step]);
    return best_of(box, blocks);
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
TEAM_INLINE const candidate *elect_by_mail(const candidate *own, const leaf_arguments &p, int step,
                                           ballot_boxes *boxes) {
    constexpr int WORDS = PACKETS * sizeof(packet) / sizeof(int), LETTER = MAIL_WORDS(SCALAR_TYPE);
    uint32_t stamp = p.leaf.stamp + step;
    int rank = blockIdx.x % p.blocks, lane = threadIdx.x % WARP_WIDTH;
    uint64_t *letters = p.leaf.mailbox + (step % 2 * gridDim.x + blockIdx.x - rank) * LETTER;
    if ((int)threadIdx.x - lane < WORDS) {
        for (int w = threadIdx.x; w < WORDS; w += blockDim.x)
            store_relaxed(letters + rank * LETTER + w, (uint64_t)stamp << 32 | ((const uint32_t *)own)[w]);
        int key = INT32_MIN, sender = 0;
        for (int block = lane; block < p.blocks; block += WARP_WIDTH) {
            int posted = read_mail(letters + block * LETTER, stamp);
            sender = posted > key ? block : sender;
            key = MAX(posted, key);
        }
        sender = -__reduce_max_sync(WHOLE_WARP, key == __reduce_max_sync(WHOLE_WARP, key) ? -sender : INT32_MIN);
        for (int w = threadIdx.x; w < WORDS; w += blockDim.x) {
            int contents = read_mail(letters + sender * LETTER + w, stamp);
            memcpy((int *)boxes->of_blocks + w, &contents, sizeof contents);
        }
    }
    __syncthreads();
    return boxes->of_blocks[0];
}

// Leaves column `step` of L and U in `finished`, whose rows are WIDTH + 1 apart.
template <int LIVE, int WIDTH, int ROWS>
TEAM_INLINE void eliminate_column(held_rows<WIDTH, ROWS> &rows, const candidate *pivot, int step, scalar *finished) {
    divisor d = divisor_of(pivot->row[0].of[0]);
    int vacated = pivot->position;
    scalar multiples[ROWS];
    UNROLLED
    for (int r = 0; r < ROWS; r++) {
        int position = rows.position[r];
        rows.position[r] = position = position == vacated ? step : position == step ? vacated : position;
        multiples[r] = zero_unless(position > step, divide(rows.a[r][0], d));
        finished[r * WARP_WIDTH * (WIDTH + 1) + step] = position > step ? multiples[r] : rows.a[r][0];
    }
    UNROLLED
    for (int p = 0; p < LIVE / PER_PACKET; p++) {
        packet u = pivot->row[p];
        UNROLLED
        for (int k = MAX(p * PER_PACKET, 1); k < (p + 1) * PER_PACKET; k++) {
            UNROLLED
            for (int r = 0; r < ROWS; r++)
                rows.a[r][k - 1] = subtract_product(rows.a[r][k], multiples[r], u.of[k % PER_PACKET]);
        }
    }
}

// The steps at which rows have at most LIVE entries left. Returns the number of exchanges.
template <int LIVE, int WIDTH, int ROWS>
TEAM_INLINE int run_phases(held_rows<WIDTH, ROWS> &rows, const leaf_arguments &p, ballot_boxes *boxes,
                           scalar *finished) {
    constexpr int PACKETS = 1 + LIVE / PER_PACKET, NEXT = LIVE - PHASE_STEPS<WIDTH>;
    int exchanges = 0;
    NOT_UNROLLED
    for (int step = WIDTH - LIVE; step < MIN(WIDTH - NEXT, p.leaf.width); step++) {
        nominate<LIVE>(rows, step, &boxes->of_warps[step % 2][threadIdx.x / WARP_WIDTH]);
        __syncthreads();
        const candidate *pivot = best_of(boxes->of_warps[step % 2], blockDim.x / WARP_WIDTH);
        if (p.by_mail)
            pivot = elect_by_mail<PACKETS>(pivot, p, step, boxes);
        else if (p.blocks > 1)
            pivot = elect_in_cluster<PACKETS>(pivot, p.blocks, step, boxes);
        exchanges += pivot->position != step;
        eliminate_column<LIVE>(rows, pivot, step, finished);
    }
    if constexpr (NEXT > 0)
        exchanges += run_phases<NEXT>(rows, p, boxes, finished);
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
static __global__ void __launch_bounds__(MOST_LEAF_THREADS) leaf_kernel(const __grid_constant__ leaf_arguments p) {
    ballot_boxes *boxes = (ballot_boxes *)dynamic_shared_memory();
    int thread = threadIdx.x, lane = thread % WARP_WIDTH, rank = blockIdx.x % p.blocks;
    int top = (rank * (int)blockDim.x + thread - lane) * ROWS;
    int64_t member = p.member + blockIdx.x / p.blocks;
    scalar *tile = (scalar *)(boxes + 1) + (thread - lane) * ROWS * (WIDTH + 1);
    scalar *corner = (scalar *)p.leaf.a.data + entry_index(&p.leaf.a, member, p.leaf.first, p.leaf.first);
    bool is_cluster = p.blocks > 1 && !p.by_mail;
    if (is_cluster && thread < WIDTH) {
        int live = WIDTH - thread / PHASE_STEPS<WIDTH> * PHASE_STEPS<WIDTH>;
        expect_arrivals(&boxes->arrivals[thread], p.blocks * (1 + live / PER_PACKET) * sizeof(packet));
    }
    if (is_cluster)
        cluster_arrive();
    held_rows<WIDTH, ROWS> rows;
    load_rows(rows, corner, p.leaf, top, tile);
    if (is_cluster)
        cluster_wait();
    int exchanges = run_phases<WIDTH>(rows, p, boxes, tile + lane * (WIDTH + 1));
    store_rows(rows, corner, p.leaf, top, tile, p.leaf.moves + member);
    if (rank == 0 && thread == 0 && p.leaf.exchanges)
        p.leaf.exchanges[member] += exchanges;
}
