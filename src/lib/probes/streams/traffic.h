/* Follows the traffic on pipes and sockets, for the markers of common/format/requests.h. Safe in a
 * signal handler; keeps errno; no cancellation point.
 *
 * No write says that it is the last of a reply. So a thread keeps its reply open until it turns to
 * something else: its loop's wait, a read or write on an accepted socket, an accept or a close.
 */
#pragma once

#include "lib/probes/streams/markers.h"

/* Only the thread and its handlers touch it. */
struct traffic {
    /* The last reply. */
    uint64_t reply_start_ticks; /* its request's arrival; 0 once it is recorded */
    uint64_t reply_end_ticks;
    struct stream *reply_stream;
    int reply_descriptor;
    uint32_t bytes_in;
    uint64_t bytes_out;
    uint64_t checked_ticks; /* when the kernel last confirmed a reply's socket */

    /* The last wait of its loop. */
    uint64_t woken_ticks;
    uint64_t slept_ticks; /* the start of the last if that was long, else 0 */
    uint8_t suspects;     /* how many more transfers may be what ended it */
    uint8_t late_turns;   /* for how many more it may be catching up after a long turn */

    bool splits_replies;   /* it has made one in several writes */
    uint32_t open_count;   /* requests that it has read and not answered */
    uint64_t served_ticks; /* the arrival of the one that it works on; see traffic.c */

    /* See open_request.h. */
    const struct stream *shown_stream; /* of the request in its slot, or NULL */
    bool found_no_more;                /* it has since tried to read on */
    const _Atomic bool *may_park; /* NULL, or whether it may be idle on a condition or a futex */
};

extern THREAD_LOCAL struct traffic traffic TRAFFIC_EXPORT(traffic);

/* Tells live threads apart. */
static inline uint32_t traffic_thread_tag(void)
{
    return (uint32_t)((uintptr_t)&traffic >> 6) | 1;
}

enum transfer_flag {
    TRANSFER_IS_PEEK = 1 << 0,
    TRANSFER_IS_CUT = 1 << 1, /* a write that left some for later */
};

/* Each follows a call that did not fail, or a write that found no room. */
void traffic_read(int descriptor, size_t bytes, unsigned flags, uint64_t start_ticks,
                  uint64_t end_ticks) TRAFFIC_EXPORT(traffic_read);
void traffic_write(int descriptor, size_t bytes, unsigned flags, uint64_t start_ticks,
                   uint64_t end_ticks) TRAFFIC_EXPORT(traffic_write);

/* Follows a read that would have had to wait. */
void traffic_read_nothing(int descriptor, uint64_t ticks) TRAFFIC_EXPORT(traffic_read_nothing);

/* The loop's long wait has given an event of this eventfd. */
void traffic_woken_by(int descriptor);

/* False if the descriptor is known to be no pipe, eventfd or socket. */
bool traffic_may_follow(int descriptor) TRAFFIC_EXPORT(traffic_may_follow);

/* Records the calling thread's open reply, if it has one. */
void traffic_end_reply(void) TRAFFIC_EXPORT(traffic_end_reply);

/* The same, before it waits for whatever comes next, or exits. */
void traffic_turn_away(void) TRAFFIC_EXPORT(traffic_turn_away);

/* Takes the open request out of its slot. */
void traffic_hide_request(void) TRAFFIC_EXPORT(traffic_hide_request);

/* The thread is about to read the descriptor, or to wait for it alone. */
void traffic_turn_to(int descriptor) TRAFFIC_EXPORT(traffic_turn_to);

/* These are called even while nothing is recorded. `ticks` is when the call began, or 0. */
void traffic_begin(int descriptor, enum stream_role role, uint64_t ticks)
    TRAFFIC_EXPORT(traffic_begin);
void traffic_begin_pair(const int descriptors[2]) TRAFFIC_EXPORT(traffic_begin_pair);
void traffic_close(unsigned first, unsigned last) TRAFFIC_EXPORT(traffic_close);

static inline bool traffic_is_followed(void)
{
    /* Pairs with the last store in traffic_configure(). */
    return atomic_load_explicit(&traffic_rules.is_on, memory_order_acquire);
}

static inline void traffic_before_read(int descriptor)
{
    if (UNLIKELY(traffic.reply_start_ticks != 0 || traffic.shown_stream != NULL))
        traffic_turn_to(descriptor);
}

enum {
    SUSPECT_COUNT = 4,
    LATE_TURN_COUNT = 64,
};

static inline void traffic_after_wait(uint64_t start_ticks, uint64_t end_ticks, bool has_events)
{
    int64_t long_ticks = (int64_t)LOAD(traffic_rules.long_ticks);
    bool has_slept = has_events && (int64_t)(end_ticks - start_ticks) >= long_ticks;
    if (UNLIKELY((int64_t)(end_ticks - traffic.woken_ticks) >= long_ticks))
        traffic.late_turns = LATE_TURN_COUNT;
    else
        traffic.late_turns -= traffic.late_turns != 0;
    traffic.woken_ticks = end_ticks;
    traffic.slept_ticks = has_slept ? start_ticks : 0;
    traffic.suspects = SUSPECT_COUNT;
    traffic.served_ticks = 0;
}
