// A systolic chase of the bulges (Lang, 1993).
//
// Sweep s eliminates column s - 1, and at its station j reflects rows s + BAND j and the BAND - 1 after them. A block
// serves one station for all the sweeps, with the two squares that it touches in shared memory; they slide down the
// diagonal by a row at each sweep, so they are indexed modulo BAND. A station hands its reflector down and the row that
// leaves its squares up, and the round trip between two neighbours bounds a sweep's time.
//
// On its way to bidiagonal form, the diagonal square gets a second reflector from the right, and that one is handed
// down.
#include "eigh/chase.h"

#include "eigh/chase_back.h"

#define CHASE_WARPS 4
#define CHASE_COLUMNS (BAND / CHASE_WARPS)
// Registers and shared memory allow this many stations on a multiprocessor.
#define STATIONS_PER_PROCESSOR (IS_COMPLEX && REAL_BITS == 64 ? 5 : 8)

typedef struct {
    band_chase c;
    void *mail;
    int64_t first_member;
} chase_arguments;

// A station's mail: the reflector from above with its tau in place of the 1, and the row and diagonal entry from below.
enum { FROM_ABOVE = 0, FROM_BELOW = BAND, DIAGONAL_FROM_BELOW = 2 * BAND, STATION_SLOTS = 3 * BAND };

typedef struct {
    scalar left[BAND][BAND + 1], diagonal[BAND][BAND + 1]; // [column][row]
    scalar above[BAND];                                    // the last station's reflector
    scalar partial[3][CHASE_WARPS][BAND];
    scalar own[CHASE_WARPS][3][BAND]; // each warp's copy of three vectors
    real above_tau;
} station_memory;

typedef struct {
    int64_t member;
    int number, sweeps, lane, warp;
    mailbox<scalar> mail, up, down;
} station_post;

TEAM_INLINE scalar sum_of_partials(const scalar (*partial)[BAND], int lane) {
    return add(add(partial[0][lane], partial[1][lane]), add(partial[2][lane], partial[3][lane]));
}

TEAM_INLINE void load_station(const band_chase &p, station_memory &s, const station_post &at) {
    auto in_band = [&](int i, int j) {
        return j >= 0 && i < p.band.rows && i - j <= BAND ? *strided_entry(p.band, at.member, i, j) : constant(0);
    };
    int top = 1 + BAND * at.number, i = top + (at.lane + BAND - 1) % BAND;
    for (int c = at.warp; c < BAND; c += CHASE_WARPS) {
        int j = top + (c + BAND - 1) % BAND;
        s.left[c][at.lane] = in_band(i, j - BAND);
        s.diagonal[c][at.lane] = p.bidiagonal ? (i >= j ? in_band(i, j) : constant(0))
                                 : i > j      ? in_band(i, j)
                                 : i < j      ? conjugate(in_band(j, i))
                                              : from_real(real_part(in_band(i, i)));
    }
    if (at.warp == 0) {
        s.above[at.lane] = constant(0);
        s.above_tau = 0;
    }
    if (at.number == 0 && threadIdx.x == 0 && p.bidiagonal)
        p.bidiagonal[2 * at.member * p.band.rows] = in_band(0, 0);
    else if (at.number == 0 && threadIdx.x == 0)
        put_diagonal(p.to, at.member, 0, in_band(0, 0));
}

// Index `old` leaves the squares as their first, and comes back as their last.
TEAM_INLINE void slide_squares(station_memory &s, const station_post &at, int sweep, bool is_hermitian) {
    int old = (sweep - 1) % BAND, r = at.lane;
    scalar from_below[2] = {constant(0), constant(0)}, leaving = s.diagonal[old][r];
    if (sweep - 1 <= at.sweeps - BAND)
        collect<2>(at.mail, sweep - 2, FROM_BELOW + r, DIAGONAL_FROM_BELOW - FROM_BELOW - r, 0, STATION_SLOTS,
                   from_below);
    if (r != old) {
        s.left[r][old] = constant(0);
        s.diagonal[r][old] = from_below[0];
    }
    s.left[old][r] = r == old ? from_below[0] : leaving;
    s.diagonal[old][r] = r == old ? from_below[1] : zero_unless(is_hermitian, conjugate(from_below[0]));
}

TEAM_INLINE void receive_reflector(station_memory &s, const station_post &at, int sweep) {
    scalar entry;
    collect<1>(at.mail, sweep - 1, FROM_ABOVE + at.lane, 0, 0, STATION_SLOTS, &entry);
    s.above[at.lane] = at.lane == sweep % BAND ? constant(1) : entry;
    if (at.lane == sweep % BAND)
        s.above_tau = real_part(entry);
}

// Shares the product of this warp's columns of a square with those entries of x.
TEAM_INLINE void multiply_columns(scalar (*square)[BAND + 1], const scalar *x, const station_post &at,
                                  scalar (*partial)[BAND]) {
    scalar sums[2] = {constant(0), constant(0)};
    UNROLLED
    for (int k = 0; k < CHASE_COLUMNS; k++) {
        int c = at.warp * CHASE_COLUMNS + k;
        sums[k % 2] = add_product(sums[k % 2], square[c][at.lane], x[c]);
    }
    partial[at.warp][at.lane] = add(sums[0], sums[1]);
}

// Changes this warp's columns of a square, with as many loads in flight as the registers allow.
template <typename Change>
TEAM_INLINE void update_columns(scalar (*square)[BAND + 1], const station_post &at, Change change) {
    constexpr int AT_ONCE = MIN(CHASE_COLUMNS, 64 / sizeof(scalar));
    NOT_UNROLLED
    for (int done = 0; done < CHASE_COLUMNS; done += AT_ONCE) {
        int first = at.warp * CHASE_COLUMNS + done;
        scalar changed[AT_ONCE];
        UNROLLED
        for (int k = 0; k < AT_ONCE; k++)
            changed[k] = change(square[first + k][at.lane], first + k);
        UNROLLED
        for (int k = 0; k < AT_ONCE; k++)
            square[first + k][at.lane] = changed[k];
    }
}

// Entry `lane` of x^H times this warp's rows of a square.
TEAM_INLINE scalar multiply_rows(scalar (*square)[BAND + 1], const scalar *x, const station_post &at) {
    scalar sum = constant(0);
    UNROLLED
    for (int k = 0; k < CHASE_COLUMNS; k++) {
        int row = at.warp * CHASE_COLUMNS + k;
        sum = add_product(sum, conjugate(x[row]), square[at.lane][row]);
    }
    return sum;
}

// Every warp forms the vectors for itself, a lane to an entry.
typedef struct {
    householder h;
    scalar v;
} lane_reflector;

TEAM_INLINE lane_reflector reflector_of_lanes(scalar x, const station_post &at, int first) {
    householder h = reflector_of(from_lane(x, first), warp_sum(at.lane == first ? 0 : abs_squared(x)));
    return {h, at.lane == first ? constant(1) : multiply(x, h.tail_factor)};
}

TEAM_INLINE void hand_down(const station_post &at, int sweep, lane_reflector r) {
    if (at.warp == 1 && sweep <= at.sweeps - BAND)
        post(at.down, sweep - 1, FROM_ABOVE + at.lane, at.lane == sweep % BAND ? from_real(r.h.tau) : r.v);
}

TEAM_INLINE void keep_entry(scalar *reflectors, int n, const station_post &at, int sweep, scalar v) {
    if (at.warp == CHASE_WARPS - 1 && reflectors)
        reflectors[at.member * chase_entries(n) + chase_offset(n, at.number, sweep) +
                   (at.lane + BAND - sweep % BAND) % BAND] = v;
}

// With u the reflector from above and y = tau_u L u, the left square L becomes P (L - y u^H), where P eliminates the
// first column of L - y u^H.
typedef struct {
    lane_reflector p;
    scalar y, top_row;
} left_step;

enum { OWN_V, OWN_G, OWN_W };

// Shares the parts of v^H (L - y u^H) in partial[1].
TEAM_INLINE left_step begin_left_square(station_memory &s, const station_post &at, int sweep, bool hands_down) {
    int first = sweep % BAND, r = at.lane, pivot = at.number > 0 ? first : (sweep - 1) % BAND;
    scalar *own_v = s.own[at.warp][OWN_V], *own_y = s.own[at.warp][OWN_G];
    multiply_columns(s.left, s.above, at, s.partial[0]);
    __syncthreads();

    scalar y = scale(sum_of_partials(s.partial[0], r), s.above_tau), u = conjugate(s.above[r]), overlap = constant(0);
    left_step step = {reflector_of_lanes(subtract(s.left[pivot][r], y), at, first), y,
                      subtract_product(s.left[r][first], from_lane(y, first), u)};
    if (hands_down)
        hand_down(at, sweep, step.p);
    own_v[r] = step.p.v;
    own_y[r] = y;
    __syncwarp();
    UNROLLED
    for (int k = 0; k < CHASE_COLUMNS; k++)
        overlap =
            add_product(overlap, conjugate(own_v[at.warp * CHASE_COLUMNS + k]), own_y[at.warp * CHASE_COLUMNS + k]);
    s.partial[1][at.warp][r] = subtract_product(multiply_rows(s.left, own_v, at), overlap, u);
    return step;
}

TEAM_INLINE void hand_up_row(station_memory &s, const station_post &at, int sweep, const left_step &step) {
    scalar g = s.own[at.warp][OWN_G][at.lane] = scale(sum_of_partials(s.partial[1], at.lane), step.p.h.tau);
    if (at.warp == 0 && at.number > 0)
        post(at.up, sweep - 1, FROM_BELOW + at.lane,
             at.lane == sweep % BAND ? step.p.h.beta : subtract(step.top_row, g));
}

TEAM_INLINE void update_left_square(station_memory &s, const station_post &at, const left_step &step) {
    update_columns(s.left, at, [&](scalar a, int c) {
        return subtract_product(subtract_product(a, step.y, conjugate(s.above[c])), step.p.v, s.own[at.warp][OWN_G][c]);
    });
}

// The diagonal square D becomes P D P.
TEAM_INLINE void reflect_hermitian(const band_chase &p, station_memory &s, const station_post &at, int sweep) {
    int first = sweep % BAND, r = at.lane;
    scalar *own_v = s.own[at.warp][OWN_V], *own_w = s.own[at.warp][OWN_W];
    left_step step = begin_left_square(s, at, sweep, true);
    real corner = real_part(s.diagonal[first][first]), tau = step.p.h.tau;
    multiply_columns(s.diagonal, own_v, at, s.partial[2]);
    __syncthreads();

    scalar v = step.p.v, w = scale(sum_of_partials(s.partial[2], r), tau);
    hand_up_row(s, at, sweep, step);
    w = subtract(w, scale(v, tau / 2 * warp_sum(real_part(multiply(conjugate(v), w)))));
    if (at.warp == 0 && r == first) {
        scalar leaving = from_real(corner - 2 * real_part(w));
        if (at.number > 0) {
            post(at.up, sweep - 1, DIAGONAL_FROM_BELOW, leaving);
        } else {
            put_diagonal(p.to, at.member, sweep, leaving);
            put_beside(p.to, at.member, sweep - 1, step.p.h.beta);
        }
    }
    keep_entry(p.of_q, (int)p.band.rows, at, sweep, v);
    own_w[r] = w;
    __syncwarp();
    update_left_square(s, at, step);
    update_columns(s.diagonal, at, [&](scalar a, int c) {
        return subtract_product(subtract_product(a, v, conjugate(own_w[c])), w, conjugate(own_v[c]));
    });
}

// D becomes P D P', where P' eliminates the first row of P D = D - v w.
TEAM_INLINE void reflect_triangular(const band_chase &p, station_memory &s, const station_post &at, int sweep) {
    int first = sweep % BAND, r = at.lane, n = (int)p.band.rows;
    scalar *own_v = s.own[at.warp][OWN_V], *own_w = s.own[at.warp][OWN_W];
    left_step step = begin_left_square(s, at, sweep, false);
    s.partial[2][at.warp][r] = multiply_rows(s.diagonal, own_v, at);
    __syncthreads();

    scalar w = scale(sum_of_partials(s.partial[2], r), step.p.h.tau);
    hand_up_row(s, at, sweep, step);
    lane_reflector right = reflector_of_lanes(conjugate(subtract(s.diagonal[r][first], w)), at, first);
    hand_down(at, sweep, right);
    if (at.warp == 0 && r == first) {
        if (at.number > 0) {
            post(at.up, sweep - 1, DIAGONAL_FROM_BELOW, conjugate(right.h.beta));
        } else {
            p.bidiagonal[2 * (at.member * n + sweep) - 1] = step.p.h.beta;
            p.bidiagonal[2 * (at.member * n + sweep)] = conjugate(right.h.beta);
        }
    }
    keep_entry(p.of_q, n, at, sweep, step.p.v);
    keep_entry(p.of_w, n, at, sweep, conjugate(right.v));
    own_v[r] = right.v;
    own_w[r] = w;
    __syncwarp();
    multiply_columns(s.diagonal, own_v, at, s.partial[0]);
    scalar overlap = team_sum_scalar(team_of_warp(1), multiply(w, right.v));
    update_left_square(s, at, step);
    __syncthreads();

    scalar y = scale(subtract_product(sum_of_partials(s.partial[0], r), step.p.v, overlap), right.h.tau);
    update_columns(s.diagonal, at, [&](scalar a, int c) {
        return subtract_product(subtract_product(a, step.p.v, own_w[c]), y, conjugate(own_v[c]));
    });
}

// The members that are chased at once lie along y.
template <bool IS_HERMITIAN>
static __global__ void __launch_bounds__(CHASE_WARPS *WARP_WIDTH, STATIONS_PER_PROCESSOR)
    chase_bulges(const __grid_constant__ chase_arguments p) {
    station_memory &s = *(station_memory *)dynamic_shared_memory();
    int number = (int)blockIdx.x, box = (int)(blockIdx.y * gridDim.x) + number;
    station_post at = {p.first_member + blockIdx.y,
                       number,
                       (int)p.c.band.rows - 1 - BAND * number,
                       (int)threadIdx.x % WARP_WIDTH,
                       (int)threadIdx.x / WARP_WIDTH,
                       mailbox_at<scalar>(p.mail, STATION_SLOTS, box),
                       mailbox_at<scalar>(p.mail, STATION_SLOTS, MAX(box - 1, 0)),
                       mailbox_at<scalar>(p.mail, STATION_SLOTS, box + 1)};
    load_station(p.c, s, at);
    for (int sweep = 1; sweep <= at.sweeps; sweep++) {
        __syncthreads();
        if (at.warp == 0 && sweep > 1)
            slide_squares(s, at, sweep, IS_HERMITIAN);
        if (at.warp == 1 && number > 0)
            receive_reflector(s, at, sweep);
        __syncthreads();
        if (IS_HERMITIAN)
            reflect_hermitian(p.c, s, at, sweep);
        else
            reflect_triangular(p.c, s, at, sweep);
    }
}

static int most_stations(const pumice_context *ctx) {
    size_t fitting = ctx->gpu->shared_bytes / (sizeof(station_memory) + STATIC_SHARED_BYTES);
    return ctx->gpu->processors * (int)MIN(fitting, STATIONS_PER_PROCESSOR);
}

bool TYPED(can_chase)(const pumice_context *ctx, int n) { return stations_of(n) <= most_stations(ctx); }

pumice_status TYPED(chase_band)(pumice_context *ctx, band_chase chase) {
    int stations = stations_of((int)chase.band.rows);
    int64_t batch = chase.band.batch, at_once = divide_up(batch, divide_up(batch, most_stations(ctx) / stations));
    size_t bytes = at_once * stations * mailbox_bytes<scalar>(STATION_SLOTS);
    return with_workspace(ctx, bytes, [&](void *mail) {
        for (int64_t first = 0; first < batch; first += at_once) {
            TRY(cuda_backend.clear(ctx, mail, bytes));
            TRY(launch_resident(ctx, chase.bidiagonal ? chase_bulges<false> : chase_bulges<true>,
                                dim3(stations, (unsigned)MIN(at_once, batch - first)), CHASE_WARPS * WARP_WIDTH,
                                sizeof(station_memory), chase_arguments{chase, mail, first}));
        }
        return PUMICE_OK;
    });
}

// A batch whose groups would fill a good part of a chunk goes in two halves.
size_t TYPED(chase_back_bytes)(int n) { return all_groups(n) * sizeof(reflector_group) / 2; }

pumice_status TYPED(apply_chase)(pumice_context *ctx, const scalar *reflectors, pumice_matrix x) {
    int n = (int)x.columns;
    int64_t bytes = (int64_t)(all_groups(n) * sizeof(reflector_group));
    int64_t at_once = x.batch * bytes > tuned(ctx, CHUNK_BYTES, SCALAR_TYPE) / 4 ? divide_up(x.batch, 2) : x.batch;
    return with_workspace(ctx, at_once * bytes, [&](void *memory) {
        for (int64_t first = 0; first < x.batch; first += at_once) {
            pumice_matrix some = pumice_members(x, first, MIN(at_once, x.batch - first));
            grouping_arguments p = {reflectors + first * chase_entries(n), (reflector_group *)memory, n};
            TRY(launch(ctx, group_reflectors, dim3(groups_of(n, 0), stations_of(n), (unsigned)some.batch),
                       GROUP_SWEEPS * GROUP_SWEEPS, 0, p));
            TRY(apply_antidiagonals(ctx, some, p.groups));
        }
        return PUMICE_OK;
    });
}
