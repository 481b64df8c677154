/* Writes a recording again, each record once, without what an edit leaves out.
 *
 * Every section is rebuilt from what is kept, so nothing that was left out stays behind in the
 * file. Sections, names and trailing fields of entries that this version does not know are left out
 * too.
 */
#pragma once

#include "common/format/decode.h"
#include "tool/recording/read/image.h"
#include "tool/recording/read/recording.h"

#include <stdio.h>

enum removal {
    REMOVE_URLS = 1 << 0,
    REMOVE_PATHS = 1 << 1,    /* fields, and the directories of programs, libraries and sources */
    REMOVE_COMMANDS = 1 << 2, /* command lines, and the settings that can hold text */
    REMOVE_HOST = 1 << 3,     /* its name, and the user's id */
};

struct edit {
    const bool *processes; /* kept, by process index; NULL for all */
    struct filter filter;  /* the events that are kept */
    bool is_cut;           /* what is counted for a whole process no longer applies */
    bool picks_threads;    /* of a cut: the filter chooses threads one by one */
    /* Threads that the filter leaves out must leave no trace, so the markers that they aimed at
     * other threads go too. */
    bool hides_threads;
    unsigned removals;          /* enum removal */
    const bool *dropped_sites;  /* by site index; NULL for none */
    GHashTable *dropped_fields; /* a set of keys; may be NULL */
    const char *notice;         /* tells the file's reader of the edit; may be NULL */
};

#define EDIT_NOTHING ((struct edit){.filter = FILTER_ALL})

/* `resolver` names the frames of chunks that have no symbols. The caller checks `stream`. */
bool edit_write(struct recording *recording, const struct edit *edit,
                const struct resolver *resolver, FILE *stream, GError **error);

/* One pass of an edit: edit.c drives it, edit_records.c takes the records and edit_names.c the
 * catalogue and other text. */

struct editing {
    struct recording *recording;
    const struct edit *edit;
    const struct process_image *image; /* of the current chunk */

    GHashTable *outer_times;  /* of the ends, outside the window, of markers that reach into it */
    struct buffer fields;     /* of the current record, if they were changed */
    GHashTable *kept_objects; /* the marker types and creating stacks that something kept uses */
    GHashTable *hidden_names; /* of hidden threads and dropped sites */
};

static inline bool editing_keeps_thread(const struct editing *editing, const struct thread *thread)
{
    const struct edit *edit = editing->edit;
    return thread && (!edit->filter.threads || edit->filter.threads[thread->index]);
}

static inline bool editing_keeps_thread_id(const struct editing *editing, uint64_t id)
{
    return editing_keeps_thread(editing, image_thread(editing->image, id));
}

/* A wait belongs to the fiber that its thread had mounted, if there was one. */
static inline bool editing_keeps_waiter(const struct editing *editing, uint64_t thread_id,
                                        uint64_t fiber_id)
{
    if (editing->edit->hides_threads && !editing_keeps_thread_id(editing, thread_id))
        return false;
    return editing_keeps_thread(editing, image_fiber(editing->image, fiber_id)
                                             ?: image_thread(editing->image, thread_id));
}

static inline bool editing_keeps_site(const struct editing *editing, const struct site *site)
{
    const struct edit *edit = editing->edit;
    return site && !(edit->dropped_sites && edit->dropped_sites[site->index]);
}

static inline bool editing_overlaps_window(const struct editing *editing, int64_t start_ns,
                                           int64_t end_ns)
{
    const struct filter *filter = &editing->edit->filter;
    return end_ns >= filter->from_ns && start_ns <= filter->to_ns;
}

static inline bool editing_overlaps_ticks(const struct editing *editing, uint64_t start_ticks,
                                          uint64_t end_ticks)
{
    const struct timeline *timeline = editing->image->timeline;
    return editing_overlaps_window(editing, timeline_ns(timeline, start_ticks),
                                   timeline_ns(timeline, end_ticks));
}

static inline bool editing_removes_format(const struct editing *editing, unsigned format)
{
    return (format == TACHO_FORMAT_URL && editing->edit->removals & REMOVE_URLS) ||
           (format == TACHO_FORMAT_FILE_PATH && editing->edit->removals & REMOVE_PATHS);
}

/* Fills in `outer_times`. */
bool edit_records_prepare(struct editing *editing, GError **error);

/* For a struct record_filter whose state is the editing. */
bool edit_records_keep(void *state, const struct record_walk *walk, uint32_t index,
                       struct cursor *fields);

/* Fills in `kept_objects` and `hidden_names`. */
void edit_names_prepare(struct editing *editing);

/* Each appends the new content of a section. */
void edit_catalogue(const struct editing *editing, struct cursor catalogue, struct buffer *out);
void edit_process(const struct editing *editing, struct cursor section, struct buffer *out);
void edit_trigger(const struct editing *editing, struct cursor section, struct buffer *out);
void edit_faults(const struct editing *editing, struct cursor section, struct buffer *out);
void edit_notices(const struct editing *editing, struct buffer *out);

/* Text with each absolute path in it reduced to its last part. Free it with g_free(). */
char *edit_without_directories(const char *text);
