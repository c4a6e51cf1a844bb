// X = X Q^H for the Q of a bulge chase, on the FP64 tensor cores whatever the type.
//
// One station's reflectors of eight sweeps in a row form a group I - Y V^H, 40 rows tall. A station's groups are
// applied from the last sweep back, and need only those of the stations above it to have been applied. So a warp keeps
// 16 vectors' entries for a station or two in registers, and slides that window up by 8 for each group. A task is such
// a pass over a run of groups; those on one antidiagonal touch different entries, and share a launch. Bound by the
// tensor cores.
#pragma once

#include "backend/cuda/tensor_tile.h"
#include "eigh/chase.h"
#include "eigh/on_card.h"

#define GROUP_SWEEPS 8
#define GROUP_TILES (BAND / GROUP_SWEEPS + 1)
#define GROUP_ROWS (GROUP_TILES * GROUP_SWEEPS)
// A pass takes as many stations as the registers hold, since each pass reads and writes X.
#define PASS_STATIONS (IS_COMPLEX ? 1 : 2)
#define WINDOW_TILES (PASS_STATIONS * (GROUP_TILES - 1) + 1)
#define WARP_VECTORS 16
#define BACK_WARPS 4

// V and -conj(Y), as the lanes hand them to the tensor cores.
typedef struct {
    two_scalars v[GROUP_TILES][WARP_WIDTH], y[GROUP_TILES][WARP_WIDTH];
} reflector_group;

INLINE int groups_of(int n, int station) { return (int)divide_up(n - BAND * station, GROUP_SWEEPS); }
INLINE size_t first_group(int n, int station) {
    return (size_t)station * groups_of(n, 0) - (size_t)(GROUP_TILES - 1) * station * (station - 1) / 2;
}
INLINE size_t all_groups(int n) { return first_group(n, stations_of(n)); }

typedef struct {
    const scalar *reflectors;
    reflector_group *groups;
    int n;
} grouping_arguments;

// Members lie along z. A block to a group; Y_k = tau_k (v_k - sum_(i < k) Y_i v_i^H v_k).
static __global__ void group_reflectors(const __grid_constant__ grouping_arguments p) {
    __shared__ scalar v[GROUP_ROWS][GROUP_SWEEPS + 1], gram[GROUP_SWEEPS][GROUP_SWEEPS];
    int group = (int)blockIdx.x, station = (int)blockIdx.y, row = (int)threadIdx.x;
    if (group >= groups_of(p.n, station))
        return;
    scalar y[GROUP_SWEEPS];
    UNROLLED
    for (int k = 0; k < GROUP_SWEEPS; k++) {
        int sweep = group * GROUP_SWEEPS + k;
        bool is_stored = sweep > 0 && sweep < p.n - BAND * station && row >= k && row < k + BAND;
        y[k] = is_stored ? p.reflectors[blockIdx.z * chase_entries(p.n) + chase_offset(p.n, station, sweep) + row - k]
                         : constant(0);
        if (row < GROUP_ROWS)
            v[row][k] = y[k];
    }
    __syncthreads();
    scalar product = constant(0);
    for (int i = 0; i < GROUP_ROWS; i++)
        product = add_product(product, conjugate(v[i][row / GROUP_SWEEPS]), v[i][row % GROUP_SWEEPS]);
    gram[row / GROUP_SWEEPS][row % GROUP_SWEEPS] = product;
    __syncthreads();
    if (row >= GROUP_ROWS)
        return;
    reflector_group *to = p.groups + blockIdx.z * all_groups(p.n) + first_group(p.n, station) + group;
    int number = row / GROUP_SWEEPS, within = row % GROUP_SWEEPS;
    UNROLLED
    for (int k = 0; k < GROUP_SWEEPS; k++) {
        to->v[number][4 * k + within / 2].entry[within % 2] = y[k];
        UNROLLED
        for (int i = 0; i < k; i++)
            y[k] = subtract_product(y[k], y[i], gram[i][k]);
        real norm = real_part(gram[k][k]);
        y[k] = scale(y[k], norm > 0 ? 2 / norm : 0);
        to->y[number][4 * within + k / 2].entry[k % 2] = negate(conjugate(y[k]));
    }
}

TEAM_INLINE void apply_group(tensor_tile *window, const reflector_group *group, int lane) {
    tensor_tile weights = {}, more = {};
    UNROLLED
    for (int k = GROUP_TILES - 1; k >= 0; k--) // the first tile is the last to arrive
        add_tile_product(k % 2 && !IS_COMPLEX ? more : weights, window[k], group->v[k][lane]);
    UNROLLED
    for (int k = 0; k < 4 * !IS_COMPLEX; k++)
        weights.part[0][k] += more.part[0][k];
    UNROLLED
    for (int k = 0; k < GROUP_TILES; k++)
        add_tile_product(window[k], weights, group->y[k][lane]);
}

typedef struct {
    pumice_matrix x;
    const reflector_group *groups;
    int run_groups, first_run, antidiagonal;
} back_arguments;

// A lane's part of X: two entries of each tile, of vectors 2 g and 2 g + 1, which stand in the tile's rows g and g + 8.
struct lane_of_x {
    scalar *data;
    int64_t stride;
    int first, end; // entries

    __device__ void load(int number, two_scalars *to) const {
        UNROLLED
        for (int e = 0; e < 2; e++) {
            int i = number * GROUP_SWEEPS + first + e;
            to[e] = i < end && number >= 0 ? *(const two_scalars *)(data + i * stride) : two_scalars{};
        }
    }
    __device__ void store(int number, const tensor_tile &t) const {
        UNROLLED
        for (int e = 0; e < 2; e++) {
            int i = number * GROUP_SWEEPS + first + e;
            if (i < end)
                *(two_scalars *)(data + i * stride) = {{tile_entry(t, 0, e), tile_entry(t, 1, e)}};
        }
    }
};

static __global__ void __launch_bounds__(BACK_WARPS *WARP_WIDTH, 3)
    apply_groups(const __grid_constant__ back_arguments p) {
    int n = (int)p.x.columns, lane = (int)threadIdx.x % WARP_WIDTH, run = p.first_run + (int)blockIdx.y;
    int station = (p.antidiagonal + run) * PASS_STATIONS, top = station * (GROUP_TILES - 1);
    int vector = (int)(blockIdx.x * BACK_WARPS + threadIdx.x / WARP_WIDTH) * WARP_VECTORS;
    if (vector >= p.x.rows)
        return;
    vector += lane / 4 * 2;
    lane_of_x x = {entry_of(p.x, blockIdx.z, vector, 0), p.x.column_stride, lane % 4 * 2, vector < p.x.rows ? n : 0};
    int first = run * p.run_groups, last = MIN(first + p.run_groups, groups_of(n, station)) - 1;
    const reflector_group *groups = p.groups + blockIdx.z * all_groups(n);
    tensor_tile window[WINDOW_TILES];
    two_scalars coming[2];
    UNROLLED
    for (int k = 0; k < WINDOW_TILES - 1; k++) {
        x.load(top + last + 1 + k, coming);
        window[k] = tile_of(coming);
    }
    x.load(top + last, coming);
    NOT_UNROLLED
    for (int group = last; group >= first; group--) {
        UNROLLED
        for (int k = WINDOW_TILES - 1; k > 0; k--)
            window[k] = window[k - 1];
        window[0] = tile_of(coming);
        x.load(group > first ? top + group - 1 : -1, coming);
        UNROLLED
        for (int k = 0; k < PASS_STATIONS; k++)
            if (k == 0 || (station + k < stations_of(n) && group < groups_of(n, station + k)))
                apply_group(window + k * (GROUP_TILES - 1), groups + first_group(n, station + k) + group, lane);
        x.store(top + group + WINDOW_TILES - 1, window[WINDOW_TILES - 1]);
    }
    UNROLLED
    for (int k = 0; k < WINDOW_TILES - 1; k++)
        x.store(top + first + k, window[k]);
}

static pumice_status apply_antidiagonals(pumice_context *ctx, pumice_matrix x, const reflector_group *groups) {
    int n = (int)x.columns, passes = (int)divide_up(stations_of(n), PASS_STATIONS);
    int run_groups =
        (int)MAX(1, tuned(ctx, x.rows < n / 4 ? EIGH_GPU_SHORT_RUN_GROUPS : EIGH_GPU_RUN_GROUPS, SCALAR_TYPE));
    for (int antidiagonal = 1 - (int)divide_up(groups_of(n, 0), run_groups); antidiagonal < passes; antidiagonal++) {
        int first = MAX(0, -antidiagonal), end = first;
        while (antidiagonal + end < passes && end * run_groups < groups_of(n, (antidiagonal + end) * PASS_STATIONS))
            end++;
        TRY(launch(ctx, apply_groups,
                   dim3((unsigned)divide_up(x.rows, BACK_WARPS * WARP_VECTORS), end - first, (unsigned)x.batch),
                   BACK_WARPS * WARP_WIDTH, 0, back_arguments{x, groups, run_groups, first, antidiagonal}));
    }
    return PUMICE_OK;
}
