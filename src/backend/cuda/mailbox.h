// Numbers that resident blocks pass to one another in rounds, in one trip through L2 and without a fence or barrier.
//
// A message is cut into 8-byte units, which are written and read whole. The lowest bit of each, the last place of a
// floating-point number, is given up for a tag that tells this round's unit from a stale one; the number is first
// rounded, ties to even, so the loss has no bias. Rounds use two buffers in turn, so a sender may be one round ahead of
// its slowest reader: it must have heard from that reader in the round before. The memory starts as zeros.
#pragma once

#include <stdint.h>
#include <string.h>

#include "backend/cuda/primitives.h"

// `Message` consists of finite floats or doubles.
template <typename Message> struct mailbox {
    static constexpr int UNITS = (sizeof(Message) + 7) / 8;
    volatile uint64_t *units;
    int slots;
};

template <typename Message> INLINE size_t mailbox_bytes(int slots) {
    return 2 * (size_t)mailbox<Message>::UNITS * slots * sizeof(uint64_t);
}

// Mailbox `number` of several that lie in a row.
template <typename Message> TEAM_INLINE mailbox<Message> mailbox_at(void *memory, int slots, int64_t number) {
    return {(volatile uint64_t *)((char *)memory + number * mailbox_bytes<Message>(slots)), slots};
}

TEAM_INLINE unsigned tag_of_round(int round) { return ~round >> 1 & 1; }

template <typename Message>
TEAM_INLINE volatile uint64_t *unit_of(mailbox<Message> box, int round, int slot, int unit) {
    return box.units + (((round & 1) * box.UNITS + unit) * box.slots + slot);
}

// Rounds count from 0.
template <typename Message> TEAM_INLINE void post(mailbox<Message> box, int round, int slot, Message message) {
    uint64_t units[mailbox<Message>::UNITS] = {};
    memcpy(units, &message, sizeof message);
    UNROLLED
    for (int u = 0; u < box.UNITS; u++)
        *unit_of(box, round, slot, u) = ((units[u] + (units[u] >> 1 & 1)) & ~(uint64_t)1) | tag_of_round(round);
}

// Waits for the COUNT slots first, first + step, ..., with all their loads in flight at once. Those outside begin ..
// end - 1 give zeros.
template <int COUNT, typename Message>
TEAM_INLINE void collect(mailbox<Message> box, int round, int first, int step, int begin, int end, Message *messages) {
    uint64_t units[COUNT][mailbox<Message>::UNITS];
    unsigned tag = tag_of_round(round);
    for (;;) {
        unsigned stale = 0;
        UNROLLED
        for (int k = 0; k < COUNT; k++) {
            UNROLLED
            for (int u = 0; u < box.UNITS; u++)
                units[k][u] = first + k * step >= begin && first + k * step < end
                                  ? *unit_of(box, round, first + k * step, u)
                                  : tag;
        }
        UNROLLED
        for (int k = 0; k < COUNT; k++) {
            UNROLLED
            for (int u = 0; u < box.UNITS; u++)
                stale |= (unsigned)(units[k][u] ^= tag);
        }
        if (!(stale & 1))
            break;
        let_others_run();
    }
    UNROLLED
    for (int k = 0; k < COUNT; k++)
        memcpy(&messages[k], units[k], sizeof(Message));
}
