// The second of two stages: from a band to a tridiagonal matrix, by a systolic chase of the bulges (Lang, 1993).
//
// Sweep s eliminates column s - 1, and at its station j reflects rows s + BAND j and the BAND - 1 after them. A block
// serves one station for all the sweeps, with the two squares that it touches in shared memory; they slide down the
// diagonal by a row at each sweep, so they are indexed modulo BAND. A station hands its reflector down and the row that
// leaves its squares up, and the round trip between two neighbours bounds a sweep's time.
#pragma once

#include "eigh/reflectors.h"
#include "eigh/tridiagonal.h"

#define BAND PANEL_WIDTH
#define CHASE_WARPS 4
#define CHASE_COLUMNS (BAND / CHASE_WARPS)
// Registers and shared memory allow this many stations on a multiprocessor.
#define STATIONS_PER_PROCESSOR (IS_COMPLEX && REAL_BITS == 64 ? 5 : 8)

// Station j has sweeps 1 .. n - 1 - BAND j.
INLINE int stations_of(int n) { return (int)divide_up(n - 1, BAND); }
// The reflectors are kept by stations, BAND entries for each sweep from 0, which is unused.
INLINE size_t chase_offset(int n, int station, int sweep) {
    return BAND * ((size_t)station * n - (size_t)BAND * station * (station - 1) / 2 + sweep);
}
INLINE size_t chase_entries(int n) { return chase_offset(n, stations_of(n), 0); }

typedef struct {
    pumice_matrix band;
    tridiagonal_sink to;
    scalar *reflectors; // or NULL
    void *mail;
    int64_t member;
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
    int number, sweeps, lane, warp;
    mailbox<scalar> mail, up, down;
} station_post;

TEAM_INLINE scalar sum_of_partials(const scalar (*partial)[BAND], int lane) {
    return add(add(partial[0][lane], partial[1][lane]), add(partial[2][lane], partial[3][lane]));
}

TEAM_INLINE void load_station(const chase_arguments &p, station_memory &s, const station_post &at) {
    auto in_band = [&](int i, int j) {
        return j >= 0 && i < p.band.rows && i - j <= BAND ? *entry_of(p.band, p.member, i, j) : constant(0);
    };
    int top = 1 + BAND * at.number, i = top + (at.lane + BAND - 1) % BAND;
    for (int c = at.warp; c < BAND; c += CHASE_WARPS) {
        int j = top + (c + BAND - 1) % BAND;
        s.left[c][at.lane] = in_band(i, j - BAND);
        s.diagonal[c][at.lane] = i > j   ? in_band(i, j)
                                 : i < j ? conjugate(in_band(j, i))
                                         : from_real(real_part(in_band(i, i)));
    }
    if (at.warp == 0) {
        s.above[at.lane] = constant(0);
        s.above_tau = 0;
    }
    if (at.number == 0 && threadIdx.x == 0)
        put_diagonal(p.to, p.member, 0, in_band(0, 0));
}

// Index `old` leaves the squares as their first, and comes back as their last.
TEAM_INLINE void slide_squares(station_memory &s, const station_post &at, int sweep) {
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
    s.diagonal[old][r] = r == old ? from_below[1] : conjugate(from_below[0]);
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

// With u the reflector from above and y = tau_u L u, the left square L becomes P (L - y u^H) and the diagonal one P D
// P, where P eliminates the first column of L - y u^H. Every warp forms the vectors for itself, a lane to an entry.
TEAM_INLINE void reflect_squares(const chase_arguments &p, station_memory &s, const station_post &at, int sweep) {
    int first = sweep % BAND, r = at.lane, pivot = at.number > 0 ? first : (sweep - 1) % BAND;
    scalar *own_v = s.own[at.warp][0], *own_g = s.own[at.warp][1], *own_w = s.own[at.warp][2];
    multiply_columns(s.left, s.above, at, s.partial[0]);
    __syncthreads();

    scalar y = scale(sum_of_partials(s.partial[0], r), s.above_tau), x = subtract(s.left[pivot][r], y);
    scalar u = conjugate(s.above[r]), top_row = subtract_product(s.left[r][first], from_lane(y, first), u);
    real corner = real_part(s.diagonal[first][first]);
    householder h = reflector_of(from_lane(x, first), warp_sum(r == first ? 0 : abs_squared(x)));
    scalar v = r == first ? constant(1) : multiply(x, h.tail_factor);
    if (at.warp == 1 && sweep <= at.sweeps - BAND)
        post(at.down, sweep - 1, FROM_ABOVE + r, r == first ? from_real(h.tau) : v);
    own_v[r] = v;
    own_g[r] = y;
    __syncwarp();
    scalar from_left = constant(0), overlap = constant(0);
    UNROLLED
    for (int i = 0; i < CHASE_COLUMNS; i++) {
        int row = at.warp * CHASE_COLUMNS + i;
        from_left = add_product(from_left, conjugate(own_v[row]), s.left[r][row]);
        overlap = add_product(overlap, conjugate(own_v[row]), own_g[row]);
    }
    s.partial[1][at.warp][r] = subtract_product(from_left, overlap, u);
    multiply_columns(s.diagonal, own_v, at, s.partial[2]);
    __syncthreads();

    scalar g = scale(sum_of_partials(s.partial[1], r), h.tau), w = scale(sum_of_partials(s.partial[2], r), h.tau);
    if (at.warp == 0 && at.number > 0)
        post(at.up, sweep - 1, FROM_BELOW + r, r == first ? h.beta : subtract(top_row, g));
    w = subtract(w, scale(v, h.tau / 2 * warp_sum(real_part(multiply(conjugate(v), w)))));
    if (at.warp == 0 && r == first) {
        scalar leaving = from_real(corner - 2 * real_part(w));
        if (at.number > 0) {
            post(at.up, sweep - 1, DIAGONAL_FROM_BELOW, leaving);
        } else {
            put_diagonal(p.to, p.member, sweep, leaving);
            put_beside(p.to, p.member, sweep - 1, h.beta);
        }
    }
    if (at.warp == CHASE_WARPS - 1 && p.reflectors)
        p.reflectors[chase_offset(p.to.t.n, at.number, sweep) + (r - first + BAND) % BAND] = v;
    own_g[r] = g;
    own_w[r] = w;
    __syncwarp();
    update_columns(s.left, at, [&](scalar a, int c) {
        return subtract_product(subtract_product(a, y, conjugate(s.above[c])), v, own_g[c]);
    });
    update_columns(s.diagonal, at, [&](scalar a, int c) {
        return subtract_product(subtract_product(a, v, conjugate(own_w[c])), w, conjugate(own_v[c]));
    });
}

static __global__ void __launch_bounds__(CHASE_WARPS *WARP_WIDTH, STATIONS_PER_PROCESSOR)
    chase_bulges(const __grid_constant__ chase_arguments p) {
    station_memory &s = *(station_memory *)dynamic_shared_memory();
    int number = (int)blockIdx.x;
    station_post at = {number,
                       p.to.t.n - 1 - BAND * number,
                       (int)threadIdx.x % WARP_WIDTH,
                       (int)threadIdx.x / WARP_WIDTH,
                       mailbox_at<scalar>(p.mail, STATION_SLOTS, number),
                       mailbox_at<scalar>(p.mail, STATION_SLOTS, MAX(number - 1, 0)),
                       mailbox_at<scalar>(p.mail, STATION_SLOTS, number + 1)};
    load_station(p, s, at);
    for (int sweep = 1; sweep <= at.sweeps; sweep++) {
        __syncthreads();
        if (at.warp == 0 && sweep > 1)
            slide_squares(s, at, sweep);
        if (at.warp == 1 && number > 0)
            receive_reflector(s, at, sweep);
        __syncthreads();
        reflect_squares(p, s, at, sweep);
    }
}

static int most_stations(const pumice_context *ctx) {
    size_t fitting = ctx->gpu->shared_bytes / (sizeof(station_memory) + STATIC_SHARED_BYTES);
    return ctx->gpu->processors * (int)MIN(fitting, STATIONS_PER_PROCESSOR);
}

// `reflectors` has chase_entries() for each member, if they are wanted.
static pumice_status chase_to_tridiagonal(pumice_context *ctx, pumice_matrix band, tridiagonal_sink to,
                                          scalar *reflectors) {
    int stations = stations_of(to.t.n);
    size_t bytes = stations * mailbox_bytes<scalar>(STATION_SLOTS);
    return with_workspace(ctx, bytes, [&](void *mail) {
        for (int64_t member = 0; member < band.batch; member++) {
            chase_arguments p = {band, to, reflectors ? reflectors + member * chase_entries(to.t.n) : NULL, mail,
                                 member};
            TRY(cuda_backend.clear(ctx, mail, bytes));
            TRY(launch_resident(ctx, chase_bulges, stations, CHASE_WARPS * WARP_WIDTH, sizeof(station_memory), p));
        }
        return PUMICE_OK;
    });
}
