// One level of divide and conquer: the eigenproblems diag(D1, D2) + rho z z^T that join pairs of solved halves.
//
// The eigenvalues depend only on the first and last rows of the halves' eigenvectors, which are carried along in double
// precision; so they are the same with and without vectors. Deflation needs no sequential pass: poles are put in
// buckets as wide as the tolerance, and one reflector gathers a bucket's share of z in its first pole.
//
// A bidiagonal matrix is torn by taking out a row, which leaves the first half a null vector. The merge is then
// M = diag(D1, D2) + e_0 z^T (Gu and Eisenstat), and M^T M is the same kind of problem, so the values are the squares
// of the singular values. Rounding a square moves its root by a rounding error, and the tolerance applies to the roots.
#pragma once

#include "eigh/divide.h"
#include "eigh/secular.h"

// The diagonal of the padding rows, above any eigenvalue.
#define PADDING_VALUE 0x1p24
// Stands for the zero of a missing row, and sorts before any other.
#define NULL_VALUE (-DBL_MIN)
#define MAX_DEFLATION_THREADS 1024

// An eigenvector's first and last entries.
typedef struct PAIR_ALIGNED {
    double first, last;
} vector_ends;

// How a row takes part: with `share` of the unit vector of its pole, or with no pole (-1) if its z is negligible.
typedef struct PAIR_ALIGNED {
    double share;
    int pole, leads_bucket;
} merged_row;

// An eigenvector of the merge: factor z_i / (d_i - root) if `row` is -1, else column `row` of the bucket's reflector.
typedef struct {
    secular_root root;
    double factor;
    int row, pole;
} merged_column;

typedef struct {
    double value, factor;
    vector_ends ends;
    int row, pole;
} deflated_pair;

// Arrays with an entry for each padded row of the batch; a merge has `size` in a row.
typedef struct {
    double *values; // ascending within each half, and then within the merge
    vector_ends *ends;
    int *order;
    pole *poles;
    vector_ends *pole_ends;
    double *pole_z; // its sign, and then its exact value
    double *left_z; // of a bidiagonal matrix: that times the root of the pole
    deflated_pair *deflated;
    merged_row *rows;
    secular_root *roots;
    merged_column *columns;
    int *pole_counts; // one for each merge
} merge_arrays;

typedef struct {
    merge_arrays all;
    tridiagonal_batch t;
    int padded, size, seats;
    unsigned items; // padded rows in the batch
    double epsilon; // of the matrices' type
} merge_level;

TEAM_INLINE merge_arrays arrays_of_merge(const merge_level *level, unsigned merge) {
    merge_arrays m = level->all;
    size_t base = (size_t)merge * level->size;
    return {m.values + base,    m.ends + base,   m.order + base,   m.poles + base,
            m.pole_ends + base, m.pole_z + base, m.left_z + base,  m.deflated + base,
            m.rows + base,      m.roots + base,  m.columns + base, m.pole_counts + merge};
}

// T(row, row - 1), which is zero outside the matrix.
TEAM_INLINE double coupling_above(const double *beside, int n, int64_t member, int row) {
    return row > 0 && row < n ? beside[member * n + row - 1] : 0;
}

// The term rho z z^T, where z is the last row of the upper half's vectors and the first of the lower's, times these.
typedef struct {
    double rho, upper, lower;
    bool has_null_vector;
} joint;

TEAM_INLINE joint joint_of_merge(const merge_level *level, unsigned merge) {
    unsigned middle = merge * level->size + level->size / 2;
    int64_t member = middle / level->padded;
    int n = level->t.n, row = (int)(middle % level->padded);
    double coupling = coupling_above(level->t.beside, n, member, row);
    if (!level->t.is_bidiagonal)
        return {fabs(coupling), 1, with_sign(1, coupling), false};
    return {1, row < n ? level->t.diagonal[member * n + row - 1] : 0, coupling, row < n};
}

// How many of the ascending value(0) .. value(count - 1) come before x.
template <typename Values> TEAM_INLINE int count_before(Values value, int count, double x, bool includes_equal) {
    int low = 0;
    while (low < count) {
        int middle = (low + count) / 2;
        double other = value(middle);
        if (other < x || (includes_equal && other == x))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

// How many threads before this one have the flag, added to *total, which then grows by the block's count.
TEAM_INLINE int flags_before(bool is_set, int *total) {
    __shared__ int of_warp[WARP_WIDTH];
    unsigned votes = __ballot_sync(WHOLE_WARP, is_set), lane = threadIdx.x % WARP_WIDTH;
    __syncthreads();
    if (lane == 0)
        of_warp[threadIdx.x / WARP_WIDTH] = __popc(votes);
    __syncthreads();
    int before = *total + __popc(votes & ((1u << lane) - 1));
    for (unsigned warp = 0; warp < blockDim.x / WARP_WIDTH; warp++) {
        before += warp < threadIdx.x / WARP_WIDTH ? of_warp[warp] : 0;
        *total += of_warp[warp];
    }
    return before;
}

// The rank-one problem, in the halves' order of rows.
struct rank_one {
    merge_arrays m;
    int half;
    joint term;
    bool has_squares;
    double tolerance, buckets_per_unit;

    __device__ bool is_null(int row) const { return row == 0 && term.has_null_vector; }
    __device__ double value(int row) const { return has_squares ? sqrt(fmax(m.values[row], 0.0)) : m.values[row]; }
    __device__ double z(int row) const {
        double entry = row < half ? term.upper * m.ends[row].last : term.lower * m.ends[row].first;
        return is_null(row) && fabs(entry) < tolerance / 16 ? tolerance / 16 : entry; // it cannot be deflated
    }
    __device__ vector_ends ends(int row) const {
        return {row < half ? m.ends[row].first : 0, row < half ? 0 : m.ends[row].last};
    }
    __device__ bool matters(int row) const { return is_null(row) || fabs(term.rho * z(row)) > tolerance; }
    __device__ double bucket(int row) const { return rint(value(row) * buckets_per_unit); }
};

// Sorts the rows into m.order, and returns the largest value in modulus.
TEAM_INLINE double sort_poles(team t, const rank_one &r) {
    merge_arrays m = r.m;
    int half = r.half;
    double largest = 0;
    for (int row = t.rank; row < 2 * half; row += t.size) {
        bool is_upper = row < half;
        const double *others = m.values + (is_upper ? half : 0);
        double value = m.values[row];
        m.order[row - (is_upper ? 0 : half) + count_before([=](int k) { return others[k]; }, half, value, !is_upper)] =
            row;
        largest = fmax(largest, r.value(row) < PADDING_VALUE ? fabs(r.value(row)) : 0);
    }
    team_sync(t);
    return team_max(t, largest);
}

TEAM_INLINE bool leads_bucket(const rank_one &r, int place) {
    int row = r.m.order[place];
    if (!r.matters(row))
        return false;
    while (--place >= 0 && r.bucket(r.m.order[place]) == r.bucket(row))
        if (r.matters(r.m.order[place]))
            return false;
    return true;
}

// Makes one pole of the bucket that begins at `place`, and deflates its other rows.
TEAM_INLINE void gather_bucket(const rank_one &r, int place, int number) {
    merge_arrays m = r.m;
    int leader = m.order[place], end = place;
    double squared = 0;
    vector_ends sum = {0, 0};
    for (; end < 2 * r.half && r.bucket(m.order[end]) == r.bucket(leader); end++) {
        int row = m.order[end];
        double z = r.matters(row) ? r.z(row) : 0;
        squared += z * z;
        sum = {sum.first + z * r.ends(row).first, sum.last + z * r.ends(row).last};
    }
    double unit = with_sign(reciprocal_sqrt(squared), r.z(leader)), lead = r.z(leader) * unit;
    m.poles[number] = {r.is_null(leader) ? 0 : m.values[leader], r.term.rho * squared};
    m.pole_ends[number] = sum = {sum.first * unit, sum.last * unit};
    m.pole_z[number] = unit;
    m.rows[leader] = {lead, number, true};
    sum = {sum.first + r.ends(leader).first, sum.last + r.ends(leader).last};
    while (++place < end) {
        int row = m.order[place];
        if (!r.matters(row))
            continue;
        double share = r.z(row) * unit, factor = share * reciprocal(1 + lead);
        vector_ends ends = {r.ends(row).first - factor * sum.first, r.ends(row).last - factor * sum.last};
        m.rows[row] = {share, number, false};
        m.deflated[place - number - 1] = {m.values[row], factor, ends, row, number};
    }
}

// A block to a merge.
static __global__ void __launch_bounds__(MAX_DEFLATION_THREADS) deflate(const __grid_constant__ merge_level level) {
    team t = team_of_block(1);
    rank_one r = {arrays_of_merge(&level, blockIdx.x), level.size / 2, joint_of_merge(&level, blockIdx.x),
                  level.t.is_bidiagonal};
    double coupling = r.term.rho * fmax(fabs(r.term.upper), fabs(r.term.lower));
    r.tolerance = level.epsilon * fmax(fmax(sort_poles(t, r), coupling), 1.0);
    r.buckets_per_unit = reciprocal(r.tolerance);
    int count = 0;
    for (int first = 0; first < level.size; first += t.size) {
        int place = first + t.rank;
        bool is_row = place < level.size, leads = is_row && leads_bucket(r, place);
        int before = flags_before(leads, &count), row = is_row ? r.m.order[place] : 0;
        if (leads) {
            gather_bucket(r, place, before);
        } else if (is_row && !r.matters(row)) {
            r.m.rows[row] = {0, -1, false};
            r.m.deflated[place - before] = {r.m.values[row], 0, r.ends(row), row, -1};
        }
    }
    if (t.rank == 0)
        *r.m.pole_counts = count;
}

// The next three kernels give a team to each row of the batch, and are bound by arithmetic.
typedef struct {
    team t;
    merge_arrays m;
    unsigned merge;
    int index, poles;
    bool exists, is_pole;
} merge_item;

TEAM_INLINE merge_item item_of_thread(const merge_level *level) {
    team t = team_of_warp(level->seats);
    unsigned item = (blockIdx.x * (blockDim.x / WARP_WIDTH) + threadIdx.x / WARP_WIDTH) * t.seats + t.seat;
    bool exists = item < level->items;
    unsigned merge = exists ? item / level->size : 0;
    merge_arrays m = arrays_of_merge(level, merge);
    int index = (int)(item % level->size);
    return {t, m, merge, index, *m.pole_counts, exists, exists && index < *m.pole_counts};
}

static __global__ void find_roots(const __grid_constant__ merge_level level) {
    merge_item w = item_of_thread(&level);
    joint term = joint_of_merge(&level, w.merge);
    double total = 1.03125 * term.rho * (term.upper * term.upper + term.lower * term.lower);
    secular_root root =
        solve_secular(w.t, w.m.poles, w.is_pole ? w.poles : 0, w.index, total, fmax(2 * EPSILON, level.epsilon / 16));
    if (w.is_pole && w.t.rank == 0)
        w.m.roots[w.index] = root;
}

static __global__ void refit_weights(const __grid_constant__ merge_level level) {
    merge_item w = item_of_thread(&level);
    double weight = exact_weight(w.t, w.m.poles, w.m.roots, w.is_pole ? w.poles : 0, w.index);
    if (!w.is_pole || w.t.rank > 0)
        return;
    double z = w.m.pole_z[w.index] = with_sign(sqrt(weight), w.m.pole_z[w.index]);
    if (level.t.is_bidiagonal)
        w.m.left_z[w.index] = z * sqrt(w.m.poles[w.index].value);
}

// Normalises the eigenvectors, finds their ends, and sorts the roots among the deflated eigenvalues.
static __global__ void order_pairs(const __grid_constant__ merge_level level) {
    merge_item w = item_of_thread(&level);
    merge_arrays m = w.m;
    secular_root root = m.roots[w.is_pole ? w.index : 0];
    double squared = 0, first = 0, last = 0;
    UNROLLED_BY_4
    for (int i = w.t.rank; i < (w.is_pole ? w.poles : 0); i += w.t.size) {
        double entry = m.pole_z[i] * reciprocal(distance_to_pole(root, m.poles[i].value));
        squared += entry * entry;
        first += entry * m.pole_ends[i].first;
        last += entry * m.pole_ends[i].last;
    }
    double factor = reciprocal_sqrt(team_sum(w.t, squared));
    deflated_pair pair = {
        root.origin + root.offset, factor, {team_sum(w.t, first) * factor, team_sum(w.t, last) * factor}, -1, -1};
    if (!w.exists || w.t.rank > 0)
        return;
    int place = w.is_pole ? w.index : w.index - w.poles;
    if (w.is_pole) {
        place += count_before([=](int k) { return m.deflated[k].value; }, level.size - w.poles, pair.value, false);
    } else {
        pair = m.deflated[place];
        place += count_before([=](int k) { return m.roots[k].origin + m.roots[k].offset; }, w.poles, pair.value, true);
    }
    m.values[place] = pair.value;
    m.ends[place] = pair.ends;
    m.columns[place] = {root, pair.factor, pair.row, pair.pole};
}

TEAM_INLINE double merged_entry(merge_arrays m, int i, merged_column column) {
    merged_row row = m.rows[i];
    int number = MAX(row.pole, 0);
    double in_root = row.share * m.pole_z[number] * reciprocal(distance_to_pole(column.root, m.poles[number].value));
    double in_reflector = row.pole == column.pole ? -(row.share + row.leads_bucket) : 0;
    return column.factor * (column.row >= 0 ? in_reflector : row.pole >= 0 ? in_root : 0) + (i == column.row);
}

// The left vector is M v / sigma, whose first entry comes from z^T v = -1. The bucket of the null vector is reflected
// on the right only. Turns `m` and `column` into what merged_entry() needs for the others, and returns that entry.
TEAM_INLINE double turn_to_left(merge_arrays *m, merged_column *column) {
    m->pole_z = m->left_z;
    if (column->row < 0)
        return -(column->factor *= reciprocal_sqrt(column->root.origin + column->root.offset));
    column->factor = column->pole == 0 ? 0 : column->factor;
    return 0;
}
