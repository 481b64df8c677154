/* What the builder's files share: processes.c has processes and chunks, threads.c the records
 * of a thread, markers.c sites and their values, and interpreted.c an interpreter's names. */
#pragma once

#include "common/format/decode.h"
#include "common/format/entries.h"
#include "tool/recording/build/builder.h"

#include <glib.h>

enum {
    KERNEL_MODULE_ID = 1 /* in every process */
};

struct recording_builder {
    struct chunk_sink sink;
    GQueue processes;
    size_t pending_bytes;
    uint64_t unix_offset_ns; /* the date less CLOCK_MONOTONIC */
    char *boot_id;
    GHashTable *kernel_functions; /* frame to name */
};

/* Each thread is a stream of blocks (common/format/block.h), numbered by its id. */
struct built_thread {
    bool is_hidden;
    struct built_process *process;
    GList link;
    struct thread_entry entry; /* without its name */
    char *name;

    struct buffer block; /* the open one's data; empty if there is none */
    struct stored_block header;
    uint64_t clock_ns;
    GArray *last_stack; /* of frame_t, in the open block */

    struct built_wait open_wait;   /* owns its call and frames */
    struct buffer open_wait_entry; /* empty if there is no open wait */
};

struct built_process {
    struct recording_builder *builder;
    GList link;
    struct process_entry entry; /* without its texts */
    bool is_held;
    char *executable;
    char *settings;
    struct buffer command;

    GQueue threads;
    struct built_thread *unowned; /* has the id 0, and carries the loss that is no thread's */
    uint64_t last_thread_id;

    struct buffer catalogue;
    uint32_t last_ids[CATALOGUE_KIND_COUNT];
    GHashTable *module_ids;      /* by GBytes of the catalogue's content */
    GHashTable *site_ids;        /* by struct built_site */
    GHashTable *interpreted_ids; /* by GBytes of the kind and the content */
    size_t interpreted_bytes;

    /* Since its last chunk. */
    struct buffer blocks;
    struct buffer notices;
    GHashTable *thread_patterns; /* those in the catalogue; NULL until there is one */
    GHashTable *kernel_frames;
    size_t pending_bytes;
};

static inline struct cursor cursor_of_string(const char *string)
{
    return cursor_make(string, string ? strlen(string) : 0);
}

/* Appends a text as the catalogue has them. */
static inline void buffer_put_terminated(struct buffer *buffer, const char *string)
{
    buffer_put(buffer, string ?: "", strlen(string ?: "") + 1);
}

/* Frees `content`, and returns the new entry's id. */
uint32_t built_process_add_name(struct built_process *process, enum catalogue_kind kind,
                                struct buffer *content);

/* Gives the sink chunks if enough has gathered, which closes every open block. */
void built_process_count_pending(struct built_process *process, size_t bytes);

struct built_thread *built_thread_new(struct built_process *process);
void built_thread_free(struct built_thread *thread);

/* Appends the thread to SECTION_THREADS and SECTION_OPEN_WAITS, and closes its block. */
void built_thread_dump(struct built_thread *thread, struct buffer *threads, struct buffer *waits);
void built_thread_close_block(struct built_thread *thread);

/* A record is begun, gets its fields appended to the thread's `block`, and is ended with the
 * position that beginning it gave. */
size_t built_record_begin(struct built_thread *thread, uint64_t time_ns, int time_shift);
void built_record_end(struct built_thread *thread, size_t position, enum record_kind kind);

/* Appends a stack field that keeps no frames. */
void built_stack_put(struct built_process *process, struct buffer *out, struct built_stack stack);
