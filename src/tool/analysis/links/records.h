/* What the sources of links by timed calls share: the values of markers, bounded lists of what they
 * keep, and threads by their ids. */
#pragma once

#include "common/format/wakes.h"
#include "tool/analysis/links/source.h"

/* Returns false for any other marker. If true, it has WAKE_FIELD_COUNT fields and a carrier. */
bool wake_kind_of(const struct marker_event *marker, enum wake_kind *kind);

/* For a timed call that has a carrier and touches the search's windows. */
bool wanted_call_of(struct link_search *search, const struct marker_event *marker,
                    enum call_kind *kind);

/* These take a field that is null, or that an older recording lacks. The text may be NULL. */
int64_t field_number(const struct marker_event *marker, uint32_t field, int64_t otherwise);
const char *field_text(const struct marker_event *marker, uint32_t field);

static inline int64_t marker_end_ns(const struct marker_event *marker)
{
    return marker->start_ns + marker->duration_ns;
}

/* Appends to `records`, unless they are at their limit. */
bool record_keep(struct link_search *search, GArray *records, const void *record);

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* In sorted records, the index after the last that is no greater than the key. */
guint records_until(GArray *records, const void *key, GCompareFunc compare);

/* A wait can end outside the windows, so wakes there are kept too, in a share of the room. */
struct wake_room {
    guint inside;
    guint outside;
    bool lacks_inside;
    bool lacks_any;
    int64_t lacks_from_ns;
    int64_t lacks_to_ns;
};

bool wake_room_take(struct wake_room *room, struct link_search *search, int64_t time_ns);

/* Whether the wake that ended such a wait would have been kept. */
bool wake_room_covers(const struct wake_room *room, struct link_search *search, int64_t start_ns,
                      int64_t end_ns);

/* Leaves out one that is empty or leads back to its waiter. Returns false if there is no room. */
bool link_keep(struct link_search *search, guint *count, struct link link);

/* "process 4711", which lives as long as the links. */
const char *peer_named(struct link_search *search, const char *what, uint32_t id);

struct thread_ids;

struct thread_ids *thread_ids_new(const struct recording *recording);
void thread_ids_free(struct thread_ids *ids);

/* The threads, in order of their starts, that had this id at some time between the two. A process
 * that execs has a new main thread under the old id. Free the array alone. */
GPtrArray *thread_ids_find(const struct thread_ids *ids, uint32_t tid, int64_t from_ns,
                           int64_t to_ns);

/* The one of `near`, or else the only one. Ids repeat in other PID namespaces. */
const struct thread *thread_ids_pick(const struct thread_ids *ids, uint32_t tid, int64_t time_ns,
                                     const struct process *near);
