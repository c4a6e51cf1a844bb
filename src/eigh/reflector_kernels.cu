// The kernels of reflectors.h.
#include "eigh/on_card.h"
#include "eigh/reflectors.h"

// ---- The QR factorisation of a panel ----
//
// The panel stays in registers: a lane holds a strip of one column, a warp a strip of rows. One exchange among the
// blocks for each column gives its norm and its products with all the others, and that exchange bounds the speed.
// A finished column is replaced by tau v and goes on being reflected like the rest, which leaves Z = V T^H.

#define STRIP_ROWS 16
#define PANEL_WARPS (PANEL_BLOCK_ROWS / STRIP_ROWS)
#define COLLECTING_WARPS 8
#define COLLECTED_AT_ONCE 5

typedef struct {
    panel_qr qr;
    int blocks;
} panel_launch;

typedef struct {
    scalar column[PANEL_WARPS][STRIP_ROWS];
    scalar partial[PANEL_WARPS][PANEL_WIDTH], gathered[COLLECTING_WARPS][PANEL_WIDTH];
    scalar own_head[PANEL_WIDTH], head[PANEL_WIDTH]; // the row on the diagonal
} panel_memory;

typedef struct {
    scalar a[STRIP_ROWS];
    int lane, warp, top;
    scalar *in_panel, *in_v; // row top + lane, if the thread stores it
} panel_strip;

// The first row of slots is for the head.
INLINE int panel_slots(int blocks) { return (blocks + 1) * PANEL_WIDTH; }
INLINE int most_slots(int64_t rows) { return panel_slots((int)MIN(divide_up(rows, PANEL_WIDTH), MAX_PANEL_BLOCKS)); }
static size_t mail_bytes(int64_t rows_at_first) { return mailbox_bytes<scalar>(most_slots(rows_at_first)); }
static_assert(PANEL_WIDTH % 4 == 0, "a panel's last rounds must leave the tags as zeros have them");

// Shares the tail of column k within the warp, and its products with the strip within the block.
TEAM_INLINE void multiply_by_column(panel_memory &s, const panel_strip &r, const panel_qr &qr, int k) {
    if (r.lane == k) {
        UNROLLED
        for (int i = 0; i < STRIP_ROWS; i++)
            s.column[r.warp][i] = r.a[i];
    }
    __syncwarp();
    if (r.top <= k) {
        if (r.lane < STRIP_ROWS && r.top + r.lane <= k) {
            if (r.in_panel)
                r.in_panel[k * qr.panel.column_stride] = s.column[r.warp][r.lane];
            s.column[r.warp][r.lane] = constant(0);
        }
        UNROLLED
        for (int i = 0; i < STRIP_ROWS; i++)
            if (r.top + i == k)
                s.own_head[r.lane] = r.a[i];
        __syncwarp();
    }
    scalar sums[2] = {constant(0), constant(0)};
    UNROLLED
    for (int i = 0; i < STRIP_ROWS; i++)
        sums[i % 2] = add_product(sums[i % 2], conjugate(s.column[r.warp][i]), r.a[i]);
    s.partial[r.warp][r.lane] = add(sums[0], sums[1]);
}

template <int COUNT> TEAM_INLINE scalar sum_of_rows(const scalar (*rows)[PANEL_WIDTH], int lane) {
    if constexpr (COUNT == 1)
        return rows[0][lane];
    else
        return add(sum_of_rows<COUNT / 2>(rows, lane), sum_of_rows<COUNT / 2>(rows + COUNT / 2, lane));
}

// Brings the sums of all the blocks to `gathered`, and the first block's head to `head`.
TEAM_INLINE void exchange_products(panel_memory &s, const panel_strip &r, const panel_launch &p, mailbox<scalar> mail,
                                   int round) {
    int block = (int)(blockIdx.x % p.blocks), warps = (int)blockDim.x / WARP_WIDTH;
    int collectors = MIN(warps, COLLECTING_WARPS), step = collectors * PANEL_WIDTH, end = panel_slots(p.blocks);
    if (p.blocks == 1) {
        if (r.warp == 0) {
            s.gathered[0][r.lane] = sum_of_rows<PANEL_WARPS>(s.partial, r.lane);
            s.head[r.lane] = s.own_head[r.lane];
        }
        return;
    }
    if (r.warp == warps - 1) {
        if (block == 0)
            post(mail, round, r.lane, s.own_head[r.lane]);
        post(mail, round, (block + 1) * PANEL_WIDTH + r.lane, sum_of_rows<PANEL_WARPS>(s.partial, r.lane));
    }
    if (r.warp < collectors) {
        scalar sum = constant(0), parts[COLLECTED_AT_ONCE];
        for (int first = (int)threadIdx.x; first < end; first += COLLECTED_AT_ONCE * step) {
            collect<COLLECTED_AT_ONCE>(mail, round, first, step, 0, end, parts);
            if (first < PANEL_WIDTH) {
                s.head[first] = parts[0];
                parts[0] = constant(0);
            }
            UNROLLED
            for (int b = 0; b < COLLECTED_AT_ONCE; b++)
                sum = add(sum, parts[b]);
        }
        s.gathered[r.warp][r.lane] = sum;
    }
}

TEAM_INLINE void reflect_strip(panel_memory &s, panel_strip &r, const panel_qr &qr, int k) {
    scalar product = sum_of_rows<COLLECTING_WARPS>(s.gathered, r.lane);
    householder h = reflector_of(s.head[k], real_part(from_lane(product, k)));
    scalar weight = scale(add_product(s.head[r.lane], conjugate(h.tail_factor), product), h.tau);
    int row = r.top + r.lane;
    if (r.in_panel) {
        scalar v = row == k ? constant(1) : multiply(s.column[r.warp][r.lane], h.tail_factor);
        s.column[r.warp][r.lane] = r.in_v[k * qr.v.column_stride] = v;
        if (row >= k)
            r.in_panel[k * qr.panel.column_stride] = row == k ? h.beta : v;
    }
    if (r.lane == k) {
        weight = from_real(-h.tau);
        UNROLLED
        for (scalar &a : r.a)
            a = constant(0);
    }
    __syncwarp();
    UNROLLED
    for (int i = 0; i < STRIP_ROWS; i++)
        r.a[i] = subtract_product(r.a[i], s.column[r.warp][i], weight);
    __syncwarp();
}

TEAM_INLINE void load_strip(panel_strip &r, const panel_qr &qr, int64_t member) {
    int rows = (int)qr.panel.rows - r.top;
    const scalar *from = strided_entry(qr.panel, member, r.top, r.lane);
    UNROLLED
    for (int i = 0; i < STRIP_ROWS; i++, from += qr.panel.row_stride)
        r.a[i] = i < rows ? *from : constant(0);
    r.in_panel = r.lane < MIN(rows, STRIP_ROWS) ? strided_entry(qr.panel, member, r.top + r.lane, 0) : NULL;
    r.in_v = entry_of(qr.v, member, r.top + r.lane, 0);
}

TEAM_INLINE void store_strip(const panel_strip &r, const pumice_matrix &z, int64_t member) {
    scalar *to = entry_of(z, member, r.top, r.lane);
    UNROLLED
    for (int i = 0; i < STRIP_ROWS; i++)
        if (i < (int)z.rows - r.top)
            to[i] = r.a[i];
}

static __global__ void __launch_bounds__(PANEL_WARPS *WARP_WIDTH)
    factor_panels(const __grid_constant__ panel_launch p) {
    panel_memory &s = *(panel_memory *)dynamic_shared_memory();
    const panel_qr &qr = p.qr;
    panel_strip r;
    r.lane = (int)threadIdx.x % WARP_WIDTH;
    r.warp = (int)threadIdx.x / WARP_WIDTH;
    r.top = (int)(blockIdx.x % p.blocks * (blockDim.x / WARP_WIDTH) + r.warp) * STRIP_ROWS;
    for (int i = (int)threadIdx.x; i < (int)(sizeof s / sizeof(scalar)); i += (int)blockDim.x)
        ((scalar *)&s)[i] = constant(0);
    __syncthreads();
    for (int64_t member = blockIdx.x / p.blocks; member < qr.panel.batch; member += gridDim.x / p.blocks) {
        mailbox<scalar> mail = mailbox_at<scalar>(qr.mail, most_slots(qr.rows_at_first), member);
        load_strip(r, qr, member);
        NOT_UNROLLED
        for (int k = 0; k < PANEL_WIDTH; k++) {
            multiply_by_column(s, r, qr, k);
            __syncthreads();
            exchange_products(s, r, p, mail, k);
            __syncthreads();
            reflect_strip(s, r, qr, k);
        }
        store_strip(r, qr.z, member);
        if (qr.z_copy.data)
            store_strip(r, qr.z_copy, member);
    }
}

// Fewer rows to a block make its part of a column quicker, and more blocks the exchange slower.
static pumice_status launch_panels(pumice_context *ctx, const panel_qr *qr) {
    int rows = (int)qr->panel.rows, least = (int)tuned(ctx, EIGH_GPU_PANEL_MIN_ROWS, SCALAR_TYPE);
    int64_t blocks = MIN(tuned(ctx, EIGH_GPU_PANEL_BLOCKS, SCALAR_TYPE),
                         MIN(resident_blocks(ctx) / qr->panel.batch, MAX_PANEL_BLOCKS));
    int block_rows = (int)MIN(round_up(MAX(divide_up(rows, MAX(blocks, 1)), least), PANEL_WIDTH), PANEL_BLOCK_ROWS);
    panel_launch p = {*qr, (int)divide_up(rows, block_rows)};
    int threads = (int)divide_up(MAX(MIN(rows, block_rows), PANEL_WIDTH), STRIP_ROWS) * WARP_WIDTH;
    if (p.blocks == 1)
        return launch(ctx, factor_panels, qr->panel.batch, threads, sizeof(panel_memory), p);
    int64_t groups = MAX(1, MIN(qr->panel.batch, resident_blocks(ctx) / p.blocks));
    return launch_resident(ctx, factor_panels, groups * p.blocks, threads, sizeof(panel_memory), p);
}

// ---- Blocks of reflectors ----

#define BLOCK_THREADS 128

// Writes the implied ones and zeros. A warp takes a column.
static __global__ void expose_reflectors(const __grid_constant__ reflector_set q) {
    int64_t column = (int64_t)blockIdx.x * (blockDim.x / WARP_WIDTH) + threadIdx.x / WARP_WIDTH;
    int64_t member = column / q.v.columns;
    int j = (int)(column % q.v.columns), end = j < q.count ? j + q.shift + 1 : (int)q.v.rows;
    for (int i = (int)threadIdx.x % WARP_WIDTH; member < q.v.batch && i < end; i += WARP_WIDTH)
        *entry_of(q.v, member, i, j) = constant(j < q.count && i == end - 1);
}

static pumice_status expose(pumice_context *ctx, const reflector_set *q) {
    return launch(ctx, expose_reflectors, divide_up(q->v.batch * q->v.columns, BLOCK_THREADS / WARP_WIDTH),
                  BLOCK_THREADS, 0, *q);
}

typedef struct {
    pumice_matrix grams;
    scalar *factors;
} factor_arguments;

// T(i, l) = tau_l (delta_il - sum_(j < l) T(i, j) G(j, l)), with tau_l = 2 / G(l, l). A warp takes a row of T.
static __global__ void form_block_factors(const __grid_constant__ factor_arguments p) {
    constexpr int PARTS = MAX_REFLECTOR_BLOCK / WARP_WIDTH;
    int64_t row = (int64_t)blockIdx.x * (blockDim.x / WARP_WIDTH) + threadIdx.x / WARP_WIDTH;
    int width = (int)p.grams.rows, stride = (int)p.grams.column_stride, i = (int)(row % width),
        lane = (int)threadIdx.x % WARP_WIDTH;
    int64_t block = row / width;
    if (block >= p.grams.batch)
        return;
    const scalar *gram = entry_of(p.grams, block, 0, 0);
    scalar *factor = p.factors + block * width * width;
    scalar sums[PARTS];
    UNROLLED
    for (int part = 0; part < PARTS; part++)
        sums[part] = constant(lane + part * WARP_WIDTH == i);
    for (int base = 0; base < width; base += WARP_WIDTH) { // sums[0] is always that of column base + lane
        int own = base + lane;
        real norm = own < width ? real_part(gram[own * (stride + 1)]) : 0, tau = norm > 0 ? 2 / norm : 0;
        scalar result = constant(0);
        UNROLLED_BY_4
        for (int l = MAX(base, i); l < MIN(base + WARP_WIDTH, width); l++) {
            scalar entry = from_lane(scale(sums[0], tau), l - base);
            result = own == l ? entry : result;
            UNROLLED
            for (int part = 0; part < PARTS; part++)
                if (own + part * WARP_WIDTH < width)
                    sums[part] =
                        subtract_product(sums[part], entry, conjugate(gram[own + part * WARP_WIDTH + l * stride]));
        }
        if (own < width)
            factor[i + own * width] = result;
        UNROLLED
        for (int part = 0; part + 1 < PARTS; part++)
            sums[part] = sums[part + 1];
    }
}

static pumice_status form_factors(pumice_context *ctx, pumice_matrix grams, void *factors) {
    return launch(ctx, form_block_factors, divide_up(grams.batch * grams.rows, BLOCK_THREADS / WARP_WIDTH),
                  BLOCK_THREADS, 0, factor_arguments{grams, (scalar *)factors});
}

const reflector_kernels TYPED(reflector_kernels) = {mail_bytes, launch_panels, expose, form_factors};
