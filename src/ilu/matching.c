// The order of the rows that puts the largest product on the diagonal, on the host. It is an assignment problem with
// the costs -log |a_ij|, solved by shortest augmenting paths: Dijkstra's search on costs that dual variables keep
// positive.
#include <math.h>
#include <string.h>

#include "ilu/ilu.h"
#include "operator/operator.h"

#define NONE (-1)

typedef struct {
    double distance;
    int32_t column;
} reached;

typedef struct {
    sparse_rows a;
    double *costs;
    double *duals;     // of the columns; a matched row's follows from its entry, whose reduced cost is zero
    int32_t *row_of;   // each column
    int64_t *entry_of; // each row
    double *distances; // of the columns, in the current search
    int32_t *from_row; // and how each was reached
    int64_t *from_entry;
    reached *heap;    // it may hold stale items
    int32_t *touched; // the columns whose distance is finite
    int64_t heap_count, touched_count;
} matching;

static void push(matching *m, reached item) {
    int64_t place = m->heap_count++;
    for (; place > 0 && m->heap[(place - 1) / 2].distance > item.distance; place = (place - 1) / 2)
        m->heap[place] = m->heap[(place - 1) / 2];
    m->heap[place] = item;
}

static reached pop(matching *m) {
    reached nearest = m->heap[0], item = m->heap[--m->heap_count];
    int64_t place = 0;
    for (int64_t child; (child = 2 * place + 1) < m->heap_count; place = child) {
        child += child + 1 < m->heap_count && m->heap[child + 1].distance < m->heap[child].distance;
        if (m->heap[child].distance >= item.distance)
            break;
        m->heap[place] = m->heap[child];
    }
    m->heap[place] = item;
    return nearest;
}

static double reduced_cost(const matching *m, int64_t e) { return m->costs[e] - m->duals[m->a.indices[e]]; }

// Offers the row's columns at `distance` and beyond, and keeps in *goal the nearest that is free.
static void relax(matching *m, int32_t row, double distance, double row_dual, reached *goal) {
    for (int64_t e = m->a.starts[row]; e < m->a.starts[row + 1]; e++) {
        reached next = {distance + fmax(reduced_cost(m, e) - row_dual, 0), m->a.indices[e]};
        if (!(next.distance < fmin(m->distances[next.column], goal->distance)))
            continue;
        if (isinf(m->distances[next.column]))
            m->touched[m->touched_count++] = next.column;
        m->distances[next.column] = next.distance, m->from_row[next.column] = row, m->from_entry[next.column] = e;
        if (m->row_of[next.column] == NONE)
            *goal = next;
        else
            push(m, next);
    }
}

// False if no path leads from the row to a free column.
static bool augment(matching *m, int32_t first_row) {
    reached goal = {INFINITY, NONE};
    m->heap_count = m->touched_count = 0;
    relax(m, first_row, 0, 0, &goal);
    while (m->heap_count > 0 && m->heap[0].distance < goal.distance) {
        reached next = pop(m);
        int32_t row = m->row_of[next.column];
        if (next.distance == m->distances[next.column])
            relax(m, row, next.distance, reduced_cost(m, m->entry_of[row]), &goal);
    }
    if (goal.column == NONE)
        return false;
    for (const int32_t *column = m->touched; column < m->touched + m->touched_count; column++)
        m->duals[*column] += fmin(m->distances[*column] - goal.distance, 0), m->distances[*column] = INFINITY;
    for (int32_t column = goal.column; column != NONE;) {
        int32_t row = m->row_of[column] = m->from_row[column];
        int64_t given_up = m->entry_of[row];
        m->entry_of[row] = m->from_entry[column];
        column = given_up == NONE ? NONE : m->a.indices[given_up];
    }
    return true;
}

// Each row's are measured from its largest entry.
static void find_costs(pumice_type type, matching *m) {
    int parts = is_complex_type(type) ? 2 : 1;
    for (int64_t row = 0; row < m->a.rows; row++) {
        double least = INFINITY;
        for (int64_t e = m->a.starts[row]; e < m->a.starts[row + 1]; e++) {
            double modulus = 0;
            for (int64_t k = parts * e; k < parts * (e + 1); k++)
                modulus = hypot(modulus, is_single(type) ? ((float *)m->a.values)[k] : ((double *)m->a.values)[k]);
            least = fmin(least, m->costs[e] = -log(modulus));
        }
        for (int64_t e = m->a.starts[row]; e < m->a.starts[row + 1]; e++)
            m->costs[e] -= least;
    }
}

static pumice_status find_order(scratch *memory, pumice_type type, matching *m, bool *is_new) {
    int64_t n = m->a.rows;
    TRY(TAKE_ON_HOST(memory, m->costs, m->a.entries));
    TRY(TAKE_ON_HOST(memory, m->heap, m->a.entries));
    TRY(TAKE_ON_HOST(memory, m->duals, n));
    TRY(TAKE_ON_HOST(memory, m->row_of, n));
    TRY(TAKE_ON_HOST(memory, m->entry_of, n));
    TRY(TAKE_ON_HOST(memory, m->distances, n));
    TRY(TAKE_ON_HOST(memory, m->from_row, n));
    TRY(TAKE_ON_HOST(memory, m->from_entry, n));
    TRY(TAKE_ON_HOST(memory, m->touched, n));
    find_costs(type, m);
    for (int64_t i = 0; i < n; i++)
        m->duals[i] = 0, m->distances[i] = INFINITY, m->row_of[i] = NONE, m->entry_of[i] = NONE;
    for (int32_t row = 0; row < n; row++) // a diagonal entry that is the largest of its row starts matched
        for (int64_t e = m->a.starts[row]; e < m->a.starts[row + 1]; e++)
            if (m->a.indices[e] == row && m->costs[e] == 0)
                m->row_of[row] = row, m->entry_of[row] = e;
    *is_new = false;
    for (int32_t row = 0; row < n; row++) {
        if (m->entry_of[row] == NONE && !augment(m, row))
            return PUMICE_OK;
        if (row % 4096 == 0)
            TRY(poll_progress(memory->ctx, 0));
    }
    for (int32_t column = 0; column < n; column++)
        *is_new |= m->row_of[column] != column;
    return PUMICE_OK;
}

static void gather_rows(size_t size, sparse_rows from, const int32_t *order, sparse_rows to) {
    to.starts[0] = 0;
    for (int64_t row = 0; row < from.rows; row++) {
        int64_t first = from.starts[order[row]], count = from.starts[order[row] + 1] - first, place = to.starts[row];
        memcpy(to.indices + place, from.indices + first, count * sizeof *to.indices);
        memcpy((char *)to.values + place * size, (char *)from.values + first * size, count * size);
        to.starts[row + 1] = place + count;
    }
}

pumice_status permute_rows(scratch *memory, pumice_type type, ilu_job *job) {
    pumice_context *ctx = memory->ctx;
    SCRATCH(own, ctx);
    sparse_rows wide = job->a;
    wide.format = pumice_real_type(type);
    TRY(take_bytes(&own, ctx->device, wide.entries * pumice_type_size(type), &wide.values));
    TRY(kernels_for(ctx, type)->widen(ctx, job->a, 0, wide.entries, wide.values));
    matching m = {wide};
    bool is_new;
    TRY(take_rows(&own, PUMICE_CPU, type, &m.a));
    TRY(move_rows(ctx, type, wide, m.a));
    TRY(find_order(&own, type, &m, &is_new));
    if (!is_new)
        return PUMICE_OK;
    sparse_rows permuted = job->a = wide;
    int32_t *order;
    TRY(take_rows(&own, PUMICE_CPU, type, &permuted));
    gather_rows(pumice_type_size(type), m.a, m.row_of, permuted);
    TRY(take_rows(memory, ctx->device, type, &job->a));
    TRY(move_rows(ctx, type, permuted, job->a));
    TRY(TAKE(memory, order, wide.rows));
    job->order = order;
    return move_bytes(ctx, m.row_of, order, wide.rows * sizeof *order);
}
