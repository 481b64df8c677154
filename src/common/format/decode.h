/* The one walk over the records of a block (common/format/record.h), as a chunk stores it. */
#pragma once

#include "common/format/cursor.h"
#include "common/format/loss.h"

/* SECTION_BLOCKS and SECTION_RECORDS are runs of this header and its data. */
struct stored_block {
    uint64_t base_ticks;
    uint64_t missed_events; /* that its first thread made just before it, and the consumer lost */
    uint32_t data_bytes;
    /* The start of a block that was still open may be in an earlier chunk too. It is repeated
     * because the rest is written as differences from it. */
    uint32_t delivered_bytes;

    /* Its place in the process, which is the same for every consumer. See common/format/block.h. */
    uint64_t number;
    uint64_t events_before;
    uint32_t stream;
    uint16_t event_count;
    /* An edited file may hold a block in parts (tool/recording/chunks/record_filter.h). This many
     * of the block's records that have a time came before this part. */
    uint16_t records_before;
};

enum {
    RECORD_MAX_FRAMES = 2 * STACK_MAX_FRAMES /* leaves room for the open zones among them */
};

struct record {
    uint32_t kind; /* an enum record_kind, or one from a later version */
    uint64_t thread_id;
    uint64_t owner;
    uint64_t context;
    uint64_t ticks;
    struct cursor fields; /* all that follows the time; not set for a short zone */
    union {
        struct {
            uint32_t tid;
            uint32_t name_version;
            struct cursor name;
        } thread;
        struct {
            uint64_t parent_id;
            uint64_t creating_stack;
        } start;
        struct {
            uint64_t cpu_ns;
            uint64_t loss[LOSS_CAUSE_CAPACITY];
        } end;
        struct {
            uint32_t site;
            uint64_t duration_ticks;
            struct cursor details; /* the rest of a RECORD_MARK or RECORD_DATA_ZONE */
        } event;                   /* a zone or a mark */
        struct {
            uint64_t weight_ns;
            enum sample_state state;
            uint64_t flags; /* enum sample_flag */
        } sample;
        struct {
            uint64_t duration_ticks;
            uint64_t thread_id;
            uint64_t fiber_id;
            uint64_t context;
            enum sample_state state;
            struct cursor call;
        } wait;
        struct {
            uint64_t id;
            uint64_t parent_id;
            struct cursor name;
            uint64_t alive_ticks;
            uint64_t running_ticks;
            uint64_t parked_ticks;
            uint64_t carrier_id;
        } fiber; /* a start or an end; of a RECORD_OWNER, the name alone */
        struct {
            uint64_t from_id;
            uint64_t ran_ticks;
            uint64_t parked_ticks;
        } turn; /* a RECORD_SWITCH */
    };
};

struct recorded_stack {
    enum stack_end end;
    uint32_t depth;
    struct cursor field;               /* the bytes that it was last read from */
    frame_t frames[RECORD_MAX_FRAMES]; /* outermost first */
};

struct record_walk {
    struct stored_block block;
    struct cursor rest;          /* fails at the first record that makes no sense */
    struct record record;        /* the current one */
    struct recorded_stack stack; /* of the latest record that had one */
};

/* Starts on the next block of a section. Returns false at its end. */
bool record_walk_begin(struct record_walk *walk, struct cursor *section);

/* Reads a stack field on top of the previous stack. */
void recorded_stack_read(struct recorded_stack *stack, struct cursor *fields);

/* Such a record sets state for the records that follow it, such as their thread. */
bool record_kind_is_timeless(uint32_t kind);

/* Decodes any other record than a short zone. */
bool record_walk_long(struct record_walk *walk);

static inline uint32_t short_zone_site(uint64_t word)
{
    return (uint16_t)word >> 2;
}

static inline uint64_t short_zone_advance(uint64_t word)
{
    return word >> 16 & ((1U << SHORT_ZONE_TICK_BITS) - 1);
}

static inline uint64_t short_zone_duration(uint64_t word)
{
    return word >> 40;
}

static inline bool short_zone_is_next(const struct cursor *rest)
{
    return rest->left >= SHORT_ZONE_BYTES && (*rest->at & 1);
}

/* Decodes a short zone, which must be next and whole. */
static inline void record_walk_short(struct record_walk *walk)
{
    uint64_t word;
    cursor_copy(&walk->rest, &word, sizeof word);
    walk->record.kind = RECORD_ZONE;
    walk->record.ticks += short_zone_advance(word);
    walk->record.event.site = short_zone_site(word);
    walk->record.event.duration_ticks = short_zone_duration(word);
}

/* Moves to the next record. Records that an earlier chunk delivered are skipped, except those that
 * set the thread or context. */
static inline bool record_walk_next(struct record_walk *walk)
{
    for (;;) {
        bool is_new = walk->block.data_bytes - walk->rest.left >= walk->block.delivered_bytes;
        if (short_zone_is_next(&walk->rest) && walk->record.thread_id)
            record_walk_short(walk);
        else if (!record_walk_long(walk))
            return false;
        if (is_new || walk->record.kind == RECORD_THREAD || walk->record.kind == RECORD_CONTEXT)
            return true;
    }
}
