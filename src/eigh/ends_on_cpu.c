#include "backend/cpu/threads.h"
#include "eigh/load.h"

// Tiles this wide keep a transposition within the first-level cache.
#define TILE 16

static void load_member(int64_t member, int thread, void *argument) {
    const triangle_load *p = argument;
    int n = (int)p->from.rows;
    square to = square_of((scalar *)p->to.data + member * p->to.batch_stride, 1, p->to.column_stride);
    real largest = 0, poison = 0;
    for (int left = 0; left < n; left += TILE) {
        for (int i = left; i < n; i++) {
            real of_row = 0;
            scalar sum = constant(0);
            for (int j = left; j < MIN(left + TILE, i + 1); j++) {
                scalar x = *at(to, i, j) = entry_to_load(p, member, i, j);
                of_row = real_max(of_row, largest_part(x));
                sum = add(sum, scale(x, 0));
            }
            largest = real_max(largest, of_row);
            poison += abs1(sum);
        }
    }
    member_state state = p->states[member] = state_after_load(p, largest + poison);
    for (int j = 0; j < n; j++)
        for (int i = j; i < n; i++)
            *at(to, i, j) = scaled_entry(*at(to, i, j), state);
    for (int left = 0; left < n && !p->skips_upper; left += TILE)
        for (int i = left; i < n; i++)
            for (int j = left; j < MIN(left + TILE, i); j++)
                *at(to, j, i) = zero_unless(!p->is_factor, conjugate(*at(to, i, j)));
    (void)thread;
}

static void store_member(int64_t member, int thread, void *argument) {
    const vector_store *p = argument;
    for (int j = 0; j < p->to.columns; j++)
        store_eigenvector(team_of_one(), eigenvector_to_store(p, member, j), (int)p->to.rows, &p->to,
                          (members){member, 1}, true, j);
    (void)thread;
}

static pumice_status load(pumice_context *ctx, const triangle_load *p) {
    parallel_for(p->from.batch, threads_for(p->from.batch), load_member, (void *)p);
    return (void)ctx, PUMICE_OK;
}

static pumice_status store(pumice_context *ctx, const vector_store *p) {
    parallel_for(p->to.batch, threads_for(p->to.batch), store_member, (void *)p);
    return (void)ctx, PUMICE_OK;
}

static pumice_status combine(pumice_context *ctx, const pencil_states *p) {
    for (int64_t member = 0; member < p->batch; member++)
        combine_states(p, member);
    return (void)ctx, PUMICE_OK;
}

const eigh_ends TYPED(eigh_ends_on_cpu) = {load, store, combine};
