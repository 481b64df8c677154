/* What the sections of a raw chunk are made of, and how each entry is written and read.
 *
 * An entry is a count of uints, the uints, a count of texts and the texts, in the order of its
 * struct. That order is stored: append to either list, and older entries read as zero there.
 *
 * TYPE_put() appends an entry to a section. TYPE_get() reads the next; it returns false at the end,
 * and fails the cursor if the entry is bad. Cursors in the result point into the section.
 */
#pragma once

#include "common/format/buffer.h"
#include "common/format/catalogue.h"
#include "common/format/cursor.h"
#include "common/format/region.h"

/* The only entry of SECTION_PROCESS. Counts are over the whole life of the image so far. */
struct process_entry {
    uint64_t region_id;
    uint64_t parent_region_id;
    uint64_t pid_namespace;
    uint64_t pid;
    uint64_t parent_pid;
    uint64_t uid;
    uint64_t clock_kind;
    struct clock_reading started;
    struct clock_reading checked;  /* the process's own latest */
    struct clock_reading followed; /* the consumer's; zeroes if it ran on another boot */
    uint64_t seen_monotonic_ns;    /* when it was last seen alive, or died; 0 if unknown */
    uint64_t cpu_ns;
    uint64_t is_dead;
    uint64_t ending;
    uint64_t exit_status; /* plus 1; 0 if unknown */
    uint64_t signal;
    uint64_t overwritten_events;
    uint64_t loss[LOSS_CAUSE_CAPACITY];
    uint64_t consumer_id;  /* chunks of one consumer never hold the same record */
    uint64_t chunk_number; /* counts the consumer's from 1 */
    uint64_t window_ticks; /* where the window starts that the chunk was cut to; else 0 */
    uint64_t history_ticks[CHANNEL_COUNT]; /* earlier records were overwritten; 0 if none were */
    uint64_t after_ticks; /* earlier records are in earlier chunks, or were not asked for */
    uint64_t lowest_rate_hz;
    uint64_t highest_rate_hz;
    struct resource_limits limits;
    uint64_t machine;
    uint64_t joined_region_id;    /* of the same image, which this was recorded beside; else 0 */
    uint64_t peak_resident_bytes; /* 0 if unknown */
    uint64_t region_bytes;        /* of the region's pages that exist */
    uint64_t obstacles;           /* enum obstacle */
    uint64_t lists_names;         /* the recording has every name that settings can have matched */
    /* What `tacho cut` kept: a window by CLOCK_MONOTONIC, with 0 for an open end, and whether only
     * some threads. The counts above are not cut, so that merged cuts give the whole again. */
    uint64_t cut_from_ns;
    uint64_t cut_to_ns;
    uint64_t is_cut_to_threads;
    uint64_t cut_loss[LOSS_CAUSE_CAPACITY]; /* the part of `loss` of the threads that it left out */
    uint64_t cpu_count; /* the CPUs that its launcher could run on; 0 if unknown */
    struct cursor boot_id;
    struct cursor host;
    struct cursor executable;
    struct cursor command;
    struct cursor settings;
};

struct thread_entry {
    uint64_t id;
    uint64_t parent_id;
    uint64_t tid;
    uint64_t name_version;
    uint64_t start_ticks;
    uint64_t end_ticks;
    uint64_t cpu_ns;
    uint64_t loss[LOSS_CAUSE_CAPACITY]; /* the thread's own */
    uint64_t creating_stack;
    uint64_t is_fiber; /* if so, the rest is as in struct fiber_state */
    uint64_t run_word;
    uint64_t since_ticks;
    uint64_t carrier_id;
    struct cursor name;
};

/* If the site is a marker's, this is an unended marker: an open socket.request. */
struct open_zone_entry {
    uint64_t thread_id;
    uint64_t site;
    uint64_t start_ticks;
    uint64_t context;
};

struct open_wait_entry {
    uint64_t thread_id;
    uint64_t fiber_id;
    uint64_t context;
    uint64_t state;
    uint64_t start_ticks;
    uint64_t seen_ticks;
    uint64_t blocked_ticks; /* this and the rest are as in struct wait_cause, or 0 */
    uint64_t held_from_ticks;
    uint64_t held_to_ticks;
    uint64_t threshold_ticks;
    uint64_t global;
    uint64_t kind;
    uint64_t flags;
    uint64_t address;
    uint64_t descriptor; /* plus 1 */
    uint64_t holder;
    struct cursor call;
    struct cursor stack; /* a field of common/format/record.h that keeps no frames */
    struct cursor name;
};

struct total_entry {
    uint64_t site;
    uint64_t calls;
    uint64_t ticks;
    uint64_t max_ticks;
    struct cursor histogram; /* for each bucket that has calls: uint bucket, uint calls */
};

/* An entry of the region's catalogue. */
struct name_entry {
    uint64_t kind;
    uint64_t id;
    struct cursor content;
};

/* The only entry of SECTION_SPAN: what packing learned about the chunk's records. */
struct span_entry {
    uint64_t first_ticks;
    uint64_t last_ticks;
    uint64_t damaged_blocks;
};

/* An entry's struct is `uint_count` uint64_t and then `text_count` cursors. */
struct entry_layout {
    size_t uint_count;
    size_t text_count;
};

void entry_put(struct buffer *section, const void *entry, struct entry_layout layout);
bool entry_get(struct cursor *section, void *entry, struct entry_layout layout);

#define ENTRY_FUNCTIONS(type, texts)                                                        \
    static const struct entry_layout type##_layout = {                                      \
        (sizeof(struct type) - (texts) * sizeof(struct cursor)) / sizeof(uint64_t), texts}; \
    static inline void type##_put(struct buffer *section, const struct type *entry)         \
    {                                                                                       \
        entry_put(section, entry, type##_layout);                                           \
    }                                                                                       \
    static inline bool type##_get(struct cursor *section, struct type *entry)               \
    {                                                                                       \
        return entry_get(section, entry, type##_layout);                                    \
    }

ENTRY_FUNCTIONS(process_entry, 5)
ENTRY_FUNCTIONS(thread_entry, 1)
ENTRY_FUNCTIONS(open_zone_entry, 0)
ENTRY_FUNCTIONS(open_wait_entry, 3)
ENTRY_FUNCTIONS(total_entry, 1)
ENTRY_FUNCTIONS(name_entry, 1)
ENTRY_FUNCTIONS(span_entry, 0)

/* Reads the content of a CATALOGUE_MODULE. */
bool module_identity_read(struct cursor content, struct module_identity *module);

struct bucket_entry {
    uint64_t bucket; /* below HISTOGRAM_BUCKETS */
    uint64_t calls;
};

/* Reads the next bucket of a total_entry's histogram. False at the end; a bad one fails the cursor.
 */
bool bucket_entry_get(struct cursor *histogram, struct bucket_entry *entry);
