#include "lapack/session.h"

#include <stdatomic.h>
#include <stdlib.h>

// Opening a context and allocating on a GPU take as long as a small problem, so idle sessions keep their lesser blocks.
#define IDLE_SESSIONS 16
#define KEPT_BLOCK_BYTES (64 << 20)

// No lock guards these, so a fork finds none held.
static _Atomic(session *) idle[IDLE_SESSIONS];

session *open_session(pumice_device device) {
    session *s = NULL;
    for (int k = 0; k < IDLE_SESSIONS && !s; k++)
        s = atomic_exchange(&idle[k], NULL);
    if (!s && (s = calloc(1, sizeof *s)))
        s->status = pumice_context_create(&s->ctx, device);
    return s;
}

static size_t bytes_of(pumice_matrix a) { return a.rows * a.columns * pumice_type_size(a.type); }

static void free_blocks_above(session *s, size_t bytes) {
    for (pumice_matrix *b = s->blocks; b < s->blocks + MAX_BLOCKS; b++) {
        if (bytes_of(*b) > bytes) {
            pumice_free(*b);
            *b = pumice_none();
        }
    }
}

void close_session(session *s) {
    bool is_reusable = s->status >= PUMICE_OK;
    free_blocks_above(s, KEPT_BLOCK_BYTES);
    s->status = PUMICE_OK;
    s->reason = NULL;
    s->has_overwritten_input = false;
    s->blocks_used = 0;
    for (int k = 0; is_reusable && k < IDLE_SESSIONS; k++)
        if (atomic_compare_exchange_strong(&idle[k], &(session *){NULL}, s))
            return;
    free_blocks_above(s, 0);
    pumice_context_destroy(s->ctx);
    free(s->fetched);
    free(s);
}

pumice_matrix take(session *s, pumice_type type, int64_t rows, int64_t columns) {
    pumice_matrix *b = &s->blocks[s->blocks_used++], view = pumice_column_major(NULL, type, rows, columns, 1);
    if (s->status == PUMICE_OK && (!b->data || bytes_of(*b) < bytes_of(view))) {
        pumice_free(*b);
        s->status = pumice_allocate(s->ctx, type, rows, MAX(columns, 1), 1, b);
    }
    view.data = b->data;
    view.location = b->location;
    return view;
}

pumice_matrix fetch(session *s, pumice_matrix from) {
    if (s->status == PUMICE_OK && s->fetched_bytes < bytes_of(from)) {
        free(s->fetched);
        s->fetched = malloc(bytes_of(from));
        s->fetched_bytes = bytes_of(from);
        if (!s->fetched) {
            s->status = PUMICE_OUT_OF_MEMORY;
            s->reason = "out of host memory";
        }
    }
    pumice_matrix to = pumice_column_major(s->fetched, from.type, from.rows, from.columns, 1);
    return STEP(s, pumice_copy(s->ctx, from, to)) == PUMICE_OK ? to : pumice_none();
}

// A copy that runs out of memory does so before it writes.
void overwrite(session *s, pumice_matrix from, pumice_matrix to) {
    if (s->status == PUMICE_OK && STEP(s, pumice_copy(s->ctx, from, to)) != PUMICE_OUT_OF_MEMORY)
        s->has_overwritten_input = true;
}
