/* A thread's `served_ticks` names the request on whose behalf it connects or writes upstream: the
 * one that it has just read, or whose upstream has just answered. With two such in one turn of its
 * loop, it names none until the next. */
#include "lib/probes/streams/traffic.h"

#include "lib/probes/streams/open_request.h"
#include "lib/probes/timed_calls.h"

#include <sys/param.h>
#include <unistd.h>

#define SERVED_UNCLEAR UINT64_MAX

enum {
    LARGE_WRITE_BYTES = 4096, /* the least that a pipe or a socket holds */
    DRAIN_MIN_BYTES = 1024,   /* a smaller read is not what makes room in a socket */
};

THREAD_LOCAL struct traffic traffic;

static inline bool is_long(uint64_t start_ticks, uint64_t end_ticks)
{
    return (int64_t)(end_ticks - start_ticks) >= (int64_t)LOAD(traffic_rules.long_ticks);
}

static inline bool is_slow(uint64_t start_ticks, uint64_t end_ticks)
{
    return (int64_t)(end_ticks - start_ticks) >= (int64_t)LOAD(traffic_rules.slow_ticks);
}

static inline void add(_Atomic uint32_t *count, size_t bytes)
{
    STORE(*count, LOAD(*count) + (uint32_t)bytes);
}

static inline void serve(uint64_t request_ticks)
{
    traffic.served_ticks = traffic.served_ticks == 0 ? request_ticks : SERVED_UNCLEAR;
}

/* Whether the descriptor is still the socket that was accepted. A raw system call can close it
 * unseen. With hundreds of clients every request is slow, so then only some are checked. */
static __attribute__((noinline)) bool reply_is_genuine(void)
{
    if (!is_slow(traffic.checked_ticks, traffic.reply_end_ticks))
        return true;
    traffic.checked_ticks = traffic.reply_end_ticks;
    uint64_t inode = LOAD(traffic.reply_stream->inode);
    uint64_t now = descriptor_inode(traffic.reply_descriptor);
    if (inode == 0 || now == 0 || now == inode)
        return true;
    stream_forget(stream_entry(traffic.reply_descriptor));
    return false;
}

void traffic_end_reply(void)
{
    uint64_t start_ticks = traffic.reply_start_ticks;
    traffic.reply_start_ticks = 0;
    if (start_ticks != 0 && traffic_is_followed() &&
        start_ticks >= LOAD(traffic_rules.from_ticks) &&
        call_is_long(start_ticks, traffic.reply_end_ticks, LOAD(traffic_rules.request_ticks)))
        request_record(traffic.reply_descriptor, start_ticks, traffic.reply_end_ticks,
                       traffic.bytes_in, traffic.bytes_out);
}

void traffic_hide_request(void)
{
    traffic.shown_stream = NULL;
    open_request_hide();
}

static inline void request_show(const struct stream *stream, uint64_t request_ticks)
{
    if (traffic.may_park != NULL && UNLIKELY(LOAD(*traffic.may_park)))
        return;
    traffic.shown_stream = stream;
    traffic.found_no_more = false;
    open_request_show(request_ticks);
}

void traffic_turn_away(void)
{
    if (traffic.shown_stream != NULL)
        traffic_hide_request();
    traffic_end_reply();
}

static inline void reply_end_on(int descriptor)
{
    if (descriptor == traffic.reply_descriptor || stream_known(descriptor) == traffic.reply_stream)
        traffic_end_reply();
}

void traffic_turn_to(int descriptor)
{
    if (traffic.reply_start_ticks != 0)
        reply_end_on(descriptor);
    const struct stream *stream = traffic.shown_stream != NULL ? stream_known(descriptor) : NULL;
    if (stream != NULL && LOAD(stream->role) == STREAM_ACCEPTED)
        traffic_hide_request();
}

/* Only at once: messages that keep coming and get no reply are not one long request. */
static inline void request_show_again(struct stream *stream, uint64_t ticks)
{
    uint64_t request_ticks = LOAD(stream->request_ticks);
    if (request_ticks != 0 && !is_slow(request_ticks, ticks) &&
        LOAD(stream->holder) == open_request_holder())
        request_show(stream, request_ticks);
}

void traffic_read_nothing(int descriptor, uint64_t ticks)
{
    struct stream *stream = stream_known(descriptor);
    if (stream == NULL || LOAD(stream->role) != STREAM_ACCEPTED)
        return;
    request_show_again(stream, ticks);
    traffic.found_no_more = true;
}

/* Any thread may answer a request, or close its socket. */
static inline void request_close(const struct stream *stream, uint64_t request_ticks)
{
    if (traffic.shown_stream == stream)
        traffic_hide_request();
    if (UNLIKELY(LOAD(stream->holder) != open_request_holder()))
        open_request_hide_in(LOAD(stream->holder), request_ticks);
    traffic.open_count -= traffic.open_count != 0;
    if (traffic.served_ticks == request_ticks)
        traffic.served_ticks = 0;
}

/* More bytes belong to the open request. But if the thread has waited for them, the time so far
 * was the client's, and the request has arrived only now. */
static inline void request_read(struct stream *stream, size_t bytes, unsigned flags,
                                uint64_t start_ticks, uint64_t end_ticks)
{
    if (traffic.reply_start_ticks != 0)
        traffic_end_reply();
    uint64_t request_ticks = LOAD(stream->request_ticks);
    if (LIKELY(request_ticks == 0)) {
        STORE(stream->request_bytes, 0);
    } else if (flags & TRANSFER_IS_PEEK) {
        request_show_again(stream, end_ticks);
        return;
    } else if (!is_slow(start_ticks, end_ticks) && !is_slow(request_ticks, traffic.woken_ticks)) {
        add(&stream->request_bytes, bytes);
        request_show_again(stream, end_ticks);
        return;
    } else {
        request_close(stream, request_ticks);
    }
    add(&stream->request_bytes, flags & TRANSFER_IS_PEEK ? 0 : bytes);
    STORE(stream->request_ticks, end_ticks);
    /* If earlier messages had no reply, and none ever had, this one may need none either. */
    if (LIKELY(request_ticks == 0) || LOAD(stream->written_ticks) != 0)
        request_show(stream, end_ticks);
    STORE(stream->holder, open_request_holder());
    traffic.open_count++;
    serve(end_ticks);
}

/* Returns the arrival of the request that the write answers, or 0. */
static inline uint64_t reply_write(struct stream *stream, int descriptor, size_t bytes,
                                   unsigned flags, uint64_t end_ticks)
{
    uint64_t request_ticks = LOAD(stream->request_ticks);
    if (request_ticks == 0 && traffic.reply_stream == stream) {
        traffic.splits_replies = true;
        if (traffic.reply_start_ticks == 0)
            return 0;
    } else {
        if (traffic.reply_start_ticks != 0)
            traffic_end_reply();
        if (request_ticks == 0)
            return 0;
        STORE(stream->request_ticks, 0);
        request_close(stream, request_ticks);
        traffic.reply_stream = stream;
        traffic.reply_descriptor = descriptor;
        traffic.bytes_in = LOAD(stream->request_bytes);
        traffic.bytes_out = LOAD(stream->replied_bytes);
        STORE(stream->replied_bytes, 0);
        traffic.reply_end_ticks = request_ticks;
        traffic.reply_start_ticks = request_ticks;
    }
    request_ticks = traffic.reply_start_ticks;
    bool has_become_slow = UNLIKELY(is_slow(request_ticks, end_ticks)) &&
                           !is_slow(request_ticks, traffic.reply_end_ticks);
    traffic.bytes_out += bytes;
    traffic.reply_end_ticks = end_ticks;
    if (UNLIKELY(has_become_slow) && !reply_is_genuine()) {
        traffic.reply_start_ticks = 0;
    } else if (UNLIKELY(flags & TRANSFER_IS_CUT)) {
        traffic.reply_start_ticks = 0;
        traffic.open_count++;
        STORE(stream->replied_bytes, traffic.bytes_out);
        STORE(stream->request_ticks, request_ticks);
    } else if (UNLIKELY(has_become_slow) && LOAD(stream->holder) != open_request_holder() &&
               !traffic.splits_replies) {
        /* A pool's worker may now sleep for good, and a dump should have its slow request. */
        traffic_end_reply();
    }
    return request_ticks;
}

/* The start of the loop's long wait if this transfer may be what ended it, else 0. Requests that
 * are open meanwhile were not waiting for a socket that is not theirs. */
static inline uint64_t loop_suspicion(const struct stream *stream, uint32_t own_requests)
{
    if (LIKELY(traffic.slept_ticks == 0) || traffic.suspects == 0)
        return 0;
    traffic.suspects--;
    return LOAD(stream->role) < STREAM_SOCKET || traffic.open_count <= own_requests
               ? traffic.slept_ticks
               : 0;
}

static inline void wait_note(struct handoff *handoff, uint64_t start_ticks, uint64_t end_ticks,
                             uint64_t request_ticks)
{
    if (LOAD(traffic_rules.woken_ticks) == 0 || end_ticks <= LOAD(traffic_rules.from_ticks))
        return;
    handoff->since_ticks = MAX(start_ticks, LOAD(traffic_rules.from_ticks));
    handoff->ticks = end_ticks;
    handoff->request_ticks = request_ticks;
    handoff_record(handoff);
}

static inline void wake_note(struct handoff *handoff, uint64_t ticks, uint64_t request_ticks)
{
    if (!LOAD(traffic_rules.has_wakes))
        return;
    handoff->since_ticks = 0;
    handoff->ticks = ticks;
    handoff->request_ticks = request_ticks;
    handoff_record(handoff);
}

bool traffic_may_follow(int descriptor)
{
    const struct stream *stream = stream_entry(descriptor);
    return stream == NULL || LOAD(stream->role) != STREAM_OTHER;
}

/* NULL unless it is a pipe, an eventfd or a socket. */
static inline struct stream *stream_at(int descriptor, uint64_t ticks)
{
    struct stream *stream = stream_entry(descriptor);
    uint8_t role = stream != NULL ? LOAD(stream->role) : STREAM_UNCHECKED;
    if (LIKELY(role >= STREAM_OTHER))
        return role != STREAM_OTHER ? stream : NULL;
    if ((role == STREAM_OPENED && !is_long(LOAD(stream->written_ticks), ticks)) ||
        !thread_may_record_calls())
        return NULL;
    stream = stream_check(descriptor);
    return stream != NULL && LOAD(stream->role) != STREAM_OTHER ? stream : NULL;
}

static __attribute__((noinline)) void read_hand_off(struct stream *stream, int descriptor,
                                                    size_t bytes, uint64_t start_ticks,
                                                    uint64_t end_ticks)
{
    struct handoff handoff = {stream, descriptor, .offset = LOAD(stream->read_bytes)};
    uint8_t role = LOAD(stream->role);
    uint64_t asked_ticks = role == STREAM_SOCKET ? LOAD(stream->asked_ticks) : 0;
    uint64_t request_ticks = role == STREAM_SOCKET ? LOAD(stream->request_ticks) : 0;
    bool is_own = request_ticks != 0 || (role == STREAM_ACCEPTED && LOAD(stream->request_ticks));
    uint64_t slept_ticks = loop_suspicion(stream, is_own);
    if (is_long(start_ticks, end_ticks)) {
        wait_note(&handoff, start_ticks, end_ticks, 0);
    } else {
        if (slept_ticks != 0)
            wait_note(&handoff, slept_ticks, traffic.woken_ticks, 0);
        if (request_ticks != 0 && asked_ticks != 0 && traffic.woken_ticks > asked_ticks &&
            is_long(asked_ticks, end_ticks))
            wait_note(&handoff, asked_ticks, end_ticks, request_ticks);
    }
    bool may_make_room = bytes >= DRAIN_MIN_BYTES ||
                         (role == STREAM_PIPE && bytes > 0 && !is_long(start_ticks, end_ticks));
    if (may_make_room && is_long(LOAD(stream->drained_ticks), end_ticks)) {
        STORE(stream->drained_ticks, end_ticks);
        wake_note(&handoff, start_ticks, 0);
    }
    if (asked_ticks != 0) {
        STORE(stream->asked_ticks, 0);
        if (request_ticks != 0 && traffic.served_ticks != request_ticks)
            serve(request_ticks);
    }
}

void traffic_read(int descriptor, size_t bytes, unsigned flags, uint64_t start_ticks,
                  uint64_t end_ticks)
{
    struct stream *stream = stream_at(descriptor, end_ticks);
    if (stream == NULL)
        return;
    bool is_accepted = LOAD(stream->role) == STREAM_ACCEPTED;
    if (UNLIKELY(!is_accepted || traffic.slept_ticks != 0 || bytes >= DRAIN_MIN_BYTES ||
                 is_long(start_ticks, end_ticks)))
        read_hand_off(stream, descriptor, bytes, start_ticks, end_ticks);
    add(&stream->read_bytes, flags & TRANSFER_IS_PEEK ? 0 : bytes);
    if (LOAD(stream->backlog) != BACKLOG_FULL)
        STORE(stream->backlog, 0);
    if (is_accepted && bytes > 0)
        request_read(stream, bytes, flags, start_ticks, end_ticks);
}

void traffic_woken_by(int descriptor)
{
    struct handoff handoff = {stream_entry(descriptor), .descriptor = descriptor};
    if (handoff.stream != NULL && LOAD(handoff.stream->role) == STREAM_EVENTFD &&
        traffic_is_followed())
        wait_note(&handoff, traffic.slept_ticks, traffic.woken_ticks, 0);
}

static void upstream_ask(struct stream *stream, uint64_t ticks)
{
    bool is_clear = traffic.served_ticks != SERVED_UNCLEAR;
    STORE(stream->asked_ticks, ticks);
    STORE(stream->request_ticks, is_clear ? traffic.served_ticks : 0);
    if (is_clear)
        traffic.served_ticks = 0;
}

/* While a loop keeps up, a client whose request was short has not waited long, however rarely it
 * asks. The first reply is always noted, so that the client's peer is known to be recorded. */
static inline bool write_may_wake(const struct stream *stream, uint64_t request_ticks,
                                  uint64_t ticks)
{
    uint64_t written_ticks = LOAD(stream->written_ticks);
    return is_long(written_ticks, ticks) &&
           (request_ticks == 0 || written_ticks == 0 || traffic.late_turns != 0 ||
            is_long(MIN(request_ticks, traffic.woken_ticks), ticks));
}

/* A write into an empty buffer is long only if the thread lost its CPU, often to the reader. */
static __attribute__((noinline)) void write_hand_off(struct stream *stream, int descriptor,
                                                     uint64_t request_ticks, uint64_t start_ticks,
                                                     uint64_t end_ticks)
{
    struct handoff handoff = {stream, descriptor, true, .offset = LOAD(stream->written_bytes)};
    if (write_may_wake(stream, request_ticks, start_ticks))
        wake_note(&handoff, start_ticks, request_ticks);
    uint8_t backlog = LOAD(stream->backlog);
    uint64_t slept_ticks = backlog == BACKLOG_FULL ? loop_suspicion(stream, request_ticks != 0) : 0;
    if (backlog >= BACKLOG_LARGE && is_long(start_ticks, end_ticks))
        wait_note(&handoff, start_ticks, end_ticks, 0);
    else if (slept_ticks != 0)
        wait_note(&handoff, slept_ticks, traffic.woken_ticks, 0);
}

void traffic_write(int descriptor, size_t bytes, unsigned flags, uint64_t start_ticks,
                   uint64_t end_ticks)
{
    struct stream *stream = stream_at(descriptor, end_ticks);
    if (stream == NULL)
        return;
    uint64_t request_ticks = 0;
    if (LOAD(stream->role) == STREAM_ACCEPTED)
        request_ticks = reply_write(stream, descriptor, bytes, flags, end_ticks);
    else if (LOAD(stream->role) == STREAM_SOCKET && LOAD(stream->asked_ticks) == 0)
        upstream_ask(stream, start_ticks);
    uint8_t backlog = LOAD(stream->backlog);
    if (UNLIKELY(bytes >= LARGE_WRITE_BYTES) && backlog < BACKLOG_LARGE)
        STORE(stream->backlog, backlog = BACKLOG_LARGE);
    if (LIKELY(bytes > 0)) {
        if (UNLIKELY(write_may_wake(stream, request_ticks, start_ticks) ||
                     backlog >= BACKLOG_LARGE))
            write_hand_off(stream, descriptor, request_ticks, start_ticks, end_ticks);
        STORE(stream->written_ticks, start_ticks);
        add(&stream->written_bytes, bytes);
    }
    STORE(stream->backlog,
          flags & TRANSFER_IS_CUT ? BACKLOG_FULL : (uint8_t)MIN(backlog + 1, BACKLOG_LARGE));
}

static void eventfd_identify(struct stream *stream)
{
    static _Atomic uint32_t count;
    uint64_t id = UINT64_C(1) << 63 | (uint64_t)getpid() << 32 | count++;
    STORE(stream->end, id);
    STORE(stream->other_end, id);
    STORE(stream->peer_name[0], 0);
    STORE(stream->reach, REACH_LOCAL);
}

void traffic_begin(int descriptor, enum stream_role role, uint64_t ticks)
{
    /* A descriptor that needs no entry is not worth a page. */
    if (role <= STREAM_OPENED && !traffic_is_followed() && stream_entry(descriptor) == NULL)
        return;
    bool is_asked = role == STREAM_ACCEPTED && traffic_is_followed();
    struct stream *stream =
        stream_begin(descriptor, role, is_asked ? descriptor_inode(descriptor) : 0);
    if (stream == NULL)
        return;
    if (traffic.reply_stream == stream) {
        traffic_end_reply();
        traffic.reply_stream = NULL;
    }
    if (is_asked)
        stream_remember(descriptor, stream);
    else if (role == STREAM_OPENED)
        STORE(stream->written_ticks, ticks);
    else if (role == STREAM_SOCKET)
        upstream_ask(stream, ticks);
    else if (role == STREAM_EVENTFD)
        eventfd_identify(stream);
}

void traffic_begin_pair(const int descriptors[2])
{
    if (!traffic_is_followed()) {
        traffic_begin(descriptors[0], STREAM_UNCHECKED, 0);
        traffic_begin(descriptors[1], STREAM_UNCHECKED, 0);
        return;
    }
    uint64_t inodes[] = {descriptor_inode(descriptors[0]), descriptor_inode(descriptors[1])};
    for (int i = 0; i < 2; i++) {
        struct stream *stream = stream_begin(descriptors[i], STREAM_PAIR, inodes[i]);
        if (stream != NULL) {
            STORE(stream->other_end, inodes[1 - i]);
            stream_remember(descriptors[i], stream);
        }
    }
}

/* A reader that waits for the end of the data is woken by the close. */
static void stream_close(int descriptor, struct stream *stream)
{
    uint8_t role = LOAD(stream->role);
    if (role == STREAM_ACCEPTED && LOAD(stream->request_ticks) != 0)
        request_close(stream, LOAD(stream->request_ticks));
    if (role > STREAM_OTHER && role != STREAM_EVENTFD && role != STREAM_SOCKET &&
        LOAD(stream->reach) >= REACH_LOCAL &&
        LOAD(stream->written_ticks) >= LOAD(traffic_rules.from_ticks) && traffic_is_followed()) {
        uint64_t ticks = recorder_now();
        struct handoff handoff = {stream, descriptor, true, .offset = LOAD(stream->written_bytes)};
        if (is_long(LOAD(stream->written_ticks), ticks))
            wake_note(&handoff, ticks, 0);
    }
    stream_forget(stream);
}

void traffic_close(unsigned first, unsigned last)
{
    for (unsigned descriptor = first; descriptor <= MIN(last, STREAM_LIMIT - 1); descriptor++) {
        struct stream *stream = stream_entry((int)descriptor);
        if (stream == NULL) {
            descriptor |= STREAMS_PER_PAGE - 1;
        } else if (LOAD(stream->role) != STREAM_UNCHECKED) {
            if (traffic.reply_start_ticks != 0)
                reply_end_on((int)descriptor);
            stream_close((int)descriptor, stream);
        }
    }
}
