// Each thread takes a block of lines and parses it on trial, as if nothing came before it. The blocks are then accepted
// in order. One that failed its trial, or that conflicts with those before it, is parsed again in its true place, so
// the message is that of the file's first fault, with its line, whatever the number of threads.
#include "io/market_entries.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

#include "core/compiler.h"
#include "io/words.h"

// The text and its entries stay in a core's cache.
#define BLOCK_BYTES (256 << 10)
// A line with an entry has two bytes at least.
#define BLOCK_ENTRIES (BLOCK_BYTES / 2)
// A message counts this many words in a line.
#define MAX_WORDS 6

// How far the reading has come.
typedef struct {
    const market_header *header;
    input *in;
    int64_t entries;
    int64_t row, column; // of an array's next entry
    int triangle;        // of a file with a symmetry: 1 for the lower, -1 for the upper, 0 until one is seen
} bookmark;

typedef struct {
    claimed_lines lines;
    market_entry *entries;
} block;

// ---- Lines ----

// An array with a symmetry stores the lower triangle by columns, a skew one without its diagonal.
static int64_t first_stored_row(const market_header *header, int64_t column) {
    return header->symmetry == GENERAL ? 0 : column + (header->symmetry == SKEW_SYMMETRIC);
}

// By `count` entries of an array, which do not go beyond the column.
INLINE void move_down(bookmark *at, int64_t count) {
    if ((at->row += count) == at->header->rows)
        at->row = first_stored_row(at->header, ++at->column);
}

INLINE void locate(bookmark *at, market_entry *entry) {
    entry->row = at->row;
    entry->column = at->column;
    move_down(at, 1);
}

static void check_symmetry(bookmark *at, const market_entry *entry) {
    int triangle = (entry->row > entry->column) - (entry->row < entry->column);
    if (triangle * at->triangle < 0)
        reject(at->in, "a matrix with a symmetry stores one triangle, but this has entries in both");
    if (triangle == 0 && at->header->symmetry == SKEW_SYMMETRIC && entry->value != 0)
        reject(at->in, "the diagonal of a skew-symmetric matrix must be zero");
    if (triangle == 0 && at->header->symmetry == HERMITIAN && cimag(entry->value) != 0)
        reject(at->in, "the diagonal of a Hermitian matrix must be real");
    at->triangle = triangle ? triangle : at->triangle;
}

static void check_word_count(const bookmark *at, char *text) {
    int wanted = 2 * at->header->is_coordinate + at->header->numbers, found = count_words(text, MAX_WORDS);
    if (found != wanted)
        reject(at->in, "an entry here has %d numbers with spaces between, but this line has %d%s", wanted, found,
               found == MAX_WORDS ? " or more" : "");
}

// Returns the end of the words. A trial needs no cause, and does not know where an array's entries belong.
INLINE char *parse_entry(bookmark *at, char *line, market_entry *entry, bool is_trial) {
    const market_header *header = at->header;
    char *text = line;
    if (at->entries++ == header->stored)
        reject(at->in, "there are more than the %" PRId64 " entries that the header declares", header->stored);
    if (!is_trial)
        check_word_count(at, line);
    if (header->is_coordinate) {
        entry->row = take_integer(at->in, &text, "row", 1, header->rows) - 1;
        entry->column = take_integer(at->in, &text, "column", 1, header->columns) - 1;
    } else if (!is_trial) {
        locate(at, entry);
    }
    double real_part = header->numbers > 0 ? take_number(at->in, &text) : 1;
    entry->value = __builtin_complex(real_part, header->numbers > 1 ? take_number(at->in, &text) : 0.0);
    if (!ends_words(*text))
        check_word_count(at, line);
    if (header->symmetry != GENERAL && (header->is_coordinate || !is_trial))
        check_symmetry(at, entry);
    return text;
}

// ---- Blocks ----

INLINE void parse_block(bookmark *at, const block *b, bool is_trial) {
    market_entry *entry = b->entries;
    for (char *text = b->lines.text, *end = text + b->lines.length; text < end;) {
        at->in->line++;
        if (!is_trial)
            require_text(at->in, text);
        if (!ends_words(*(text = skip_blanks(text))))
            text = parse_entry(at, text, entry++, is_trial);
        if (*text == '%')
            text += strcspn(text, "\r\n");
        if (*text == '\0')
            require_text(at->in, text);
        text += 1 + (text[0] == '\r' && text[1] == '\n');
    }
}

__attribute__((noinline)) static void parse_on_trial(bookmark *trial, const block *b) { parse_block(trial, b, true); }

static bool passes_trial(bookmark *trial, const block *b) {
    if (setjmp(*trial->in->on_fault))
        return false;
    parse_on_trial(trial, b);
    return true;
}

// Moves past a block that passed its trial, unless it conflicts with what came before.
static bool accept_block(bookmark *at, const bookmark *trial, const block *b) {
    bookmark after = *at;
    if ((after.entries += trial->entries) > at->header->stored || trial->triangle * at->triangle < 0)
        return false;
    for (int64_t k = 0, count; !at->header->is_coordinate && k < trial->entries; k += count) {
        if (at->header->symmetry == HERMITIAN && after.row == after.column && cimag(b->entries[k].value) != 0)
            return false;
        move_down(&after, count = MIN(trial->entries - k, at->header->rows - after.row));
    }
    after.triangle = trial->triangle ? trial->triangle : at->triangle;
    *at = after;
    at->in->line += trial->in->line;
    return true;
}

// ---- Threads ----

typedef struct {
    const market_header *header;
    input *in;
    entry_sink *sink;
    void *target;
    bool needs_order;
    pthread_mutex_t input_lock;
    int64_t blocks_taken;
    atomic_llong blocks_accepted;
    bookmark at;
} shared_reading;

// The block's number, or -1 if there is none.
static int64_t take_block(shared_reading *r, char *text, block *b) {
    pthread_mutex_lock(&r->input_lock);
    b->lines = claim_lines(r->in, text, BLOCK_BYTES);
    int64_t number = b->lines.length > 0 ? r->blocks_taken++ : -1;
    pthread_mutex_unlock(&r->input_lock);
    return number;
}

static void deliver(const shared_reading *r, bookmark start, market_entry *entries, int64_t count) {
    for (int64_t k = 0; !r->header->is_coordinate && k < count; k++)
        locate(&start, &entries[k]);
    r->sink(r->target, entries, start.entries, count);
}

static void read_block(shared_reading *r, const block *b, int64_t number) {
    jmp_buf on_fault;
    bookmark trial = {r->header, &(input){.on_fault = &on_fault}};
    int error_number = load_lines(r->in, b->lines);
    bool has_passed = error_number == 0 && passes_trial(&trial, b);

    while (r->blocks_accepted < number) // a wait is shorter than waking up from it would be
        sched_yield();
    if (error_number != 0)
        reject(r->in, "%s", strerror(error_number));
    bookmark start = r->at;
    if (!has_passed || !accept_block(&r->at, &trial, b))
        parse_block(&r->at, b, false);
    int64_t count = r->at.entries - start.entries;
    if (r->needs_order)
        deliver(r, start, b->entries, count);
    r->blocks_accepted++;
    if (!r->needs_order)
        deliver(r, start, b->entries, count);
}

static void read_blocks(shared_reading *r) {
    char *text = allocate_zeros(BLOCK_BYTES + DECIMAL_OVERREAD, 1);
    block b = {.entries = allocate_zeros(BLOCK_ENTRIES, sizeof *b.entries)};
    for (int64_t number; (number = take_block(r, text, &b)) >= 0;)
        read_block(r, &b, number);
    free(text);
    free(b.entries);
}

// A line that no block takes: it is very long, has no line end, or could not be read. False at the end of the file.
static bool read_odd_line(shared_reading *r) {
    char *text = read_line(r->in);
    market_entry entry;
    if (text && !ends_words(*(text = skip_blanks(text)))) {
        parse_entry(&r->at, text, &entry, false);
        r->sink(r->target, &entry, r->at.entries - 1, 1);
    }
    return text != NULL;
}

void read_stored_entries(const market_header *header, input *in, entry_sink *sink, void *target, bool needs_order) {
    shared_reading r = {header,
                        in,
                        sink,
                        target,
                        needs_order,
                        PTHREAD_MUTEX_INITIALIZER,
                        .at = {header, in, .row = first_stored_row(header, 0)}};
    do {
#pragma omp parallel num_threads(threads_for_lines(header->stored))
        read_blocks(&r);
    } while (read_odd_line(&r));
    if (r.at.entries < header->stored)
        reject(in, "the file is truncated: it ends after %" PRId64 " of its %" PRId64 " entries", r.at.entries,
               header->stored);
}
