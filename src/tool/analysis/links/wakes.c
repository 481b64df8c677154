/* An address belongs to one process, unless the wake says that its object is shared. Then every
 * process that waits at that address counts, as those do that were forked with the mapping. */
#include "tool/analysis/links/wakes.h"

#include "common/format/scheduling.h"
#include "tool/analysis/links/records.h"
#include "tool/analysis/wall.h"

#include <inttypes.h>

#define SHARED UINT32_MAX /* in place of a process's index */

enum {
    LOOKS_MAX = 64, /* at the wakes that others took, or at their waits */
    STEPS_MAX = 64 * LINK_RECORDS_MAX,
};

struct object {
    uint64_t address;
    uint32_t scope;
    uint32_t kind; /* enum wake_kind */
};

struct wake {
    struct object object;
    int64_t time_ns;
    int64_t held_ns; /* since when */
    const struct thread *thread;
    const struct stack *stack;
    bool wakes_all;
    bool is_taken;
};

struct wait {
    struct object object;
    int64_t start_ns;
    int64_t end_ns;
    const struct thread *thread;
    union {
        uint64_t mutex;      /* of a condition */
        uint32_t holder_tid; /* of a lock, unless it is known to have changed hands */
    };
    bool is_lock;
    bool has_failed;
    bool has_releases; /* the recorder saw unlocks, unlike that of an older recording */
};

struct wakes {
    struct link_search *search;
    GArray *wakes; /* sorted in the end by object, then time */
    GArray *waits; /* likewise, by their ends */
    struct wake_room room;
    struct thread_ids *ids;
    guint link_count;
    guint steps;
};

static void *begin(struct link_search *search)
{
    struct wakes wakes = {.search = search,
                          .wakes = g_array_new(false, false, sizeof(struct wake)),
                          .waits = g_array_new(false, false, sizeof(struct wait))};
    return g_memdup2(&wakes, sizeof wakes);
}

static void add_wake(struct wakes *wakes, const struct marker_event *marker, enum wake_kind kind)
{
    if (kind == WAKE_FILE_LOCK || kind == WAKE_SIGNAL ||
        !wake_room_take(&wakes->room, wakes->search, marker->start_ns))
        return;
    bool is_shared = field_number(marker, WAKE_FIELD_IS_SHARED, 0);
    struct wake wake = {
        .object = {(uint64_t)field_number(marker, WAKE_FIELD_ADDRESS, 0),
                   is_shared ? SHARED : marker->carrier->process->index, kind},
        .time_ns = marker->start_ns,
        .held_ns = field_number(marker, WAKE_FIELD_HELD_SINCE, INT64_MIN),
        .thread = marker->carrier,
        .stack = marker->stack,
        .wakes_all = field_number(marker, WAKE_FIELD_WAKES_ALL, 0),
    };
    g_array_append_val(wakes->wakes, wake);
}

#define CALL_KIND_OF(kind, name, call_kind) call_kind,

static enum wake_kind kind_that_ends(enum call_kind call)
{
    static const enum call_kind CALLS[] = {WAKE_KINDS(CALL_KIND_OF)};
    enum wake_kind kind = 0;
    while (kind < WAKE_KIND_COUNT && CALLS[kind] != call)
        kind++;
    return kind;
}

static void add_wait(struct wakes *wakes, const struct marker_event *marker, enum call_kind call)
{
    enum wake_kind kind = kind_that_ends(call);
    if (kind == WAKE_FILE_LOCK || kind >= WAKE_SIGNAL)
        return;
    bool has_lock_fields = kind <= WAKE_RWLOCK || kind == WAKE_FUTEX;
    struct wait wait = {
        .object = {(uint64_t)field_number(marker, CALL_FIELD_ADDRESS, 0),
                   marker->carrier->process->index, kind},
        .start_ns = marker->start_ns,
        .end_ns = marker_end_ns(marker),
        .thread = marker->carrier,
        .is_lock = kind <= WAKE_RWLOCK ||
                   (kind == WAKE_FUTEX && wait_kind_of_futex(marker->stack) == WAIT_LOCK),
        .has_failed =
            field_text(marker, has_lock_fields ? CALL_FIELD_LOCK_ERROR : CALL_FIELD_WAIT_ERROR),
    };
    wait.has_releases = has_lock_fields && marker->payload.type->field_count > CALL_FIELD_RELEASES;
    if (kind == WAKE_CONDITION)
        wait.mutex = (uint64_t)field_number(marker, CALL_FIELD_MUTEX, 0);
    else if (has_lock_fields && field_number(marker, CALL_FIELD_RELEASES, 0) == 0)
        wait.holder_tid = (uint32_t)field_number(marker, CALL_FIELD_HOLDER_TID, 0);
    record_keep(wakes->search, wakes->waits, &wait);
}

static void add_marker(void *state, const struct marker_event *marker)
{
    struct wakes *wakes = state;
    enum wake_kind kind;
    enum call_kind call;
    if (wake_kind_of(marker, &kind))
        add_wake(wakes, marker, kind);
    else if (wanted_call_of(wakes->search, marker, &call))
        add_wait(wakes, marker, call);
}

static int compare_objects(const struct object *a, const struct object *b)
{
    return ORDER(a->address, b->address) ?: ORDER(a->kind, b->kind) ?: ORDER(a->scope, b->scope);
}

static int compare_wakes(const void *left, const void *right)
{
    const struct wake *a = left;
    const struct wake *b = right;
    return compare_objects(&a->object, &b->object) ?: ORDER(a->time_ns, b->time_ns);
}

/* Whatever their processes, since the object may be shared. */
static int compare_waits(const void *left, const void *right)
{
    const struct wait *a = left;
    const struct wait *b = right;
    return ORDER(a->object.address, b->object.address) ?: ORDER(a->end_ns, b->end_ns);
}

/* The index after the last wake that is no later than that. */
static guint wakes_until(const struct wakes *wakes, struct object object, int64_t time_ns)
{
    struct wake key = {.object = object, .time_ns = time_ns};
    return records_until(wakes->wakes, &key, compare_wakes);
}

struct run {
    struct wake *first;
    guint count;
};

/* The wakes of an object after `from_ns`. */
static struct run wakes_within(const struct wakes *wakes, struct object object, int64_t from_ns,
                               int64_t to_ns)
{
    for (;; object.scope = SHARED) {
        guint first = wakes_until(wakes, object, from_ns);
        guint after = wakes_until(wakes, object, to_ns);
        if (first < after)
            return (struct run){&g_array_index(wakes->wakes, struct wake, first), after - first};
        if (object.scope == SHARED)
            return (struct run){0};
    }
}

static struct link link_of(const struct wakes *wakes, enum link_kind kind, const struct wait *wait,
                           uint64_t address)
{
    char text[sizeof "0x0123456789abcdef"];
    g_snprintf(text, sizeof text, "0x%" PRIx64, address);
    if (wait->object.kind == WAKE_GIL)
        g_strlcpy(text, WAIT_CALL_GIL, sizeof text);
    return (struct link){.kind = kind,
                         .waiter = wait->thread,
                         .start_ns = wait->start_ns,
                         .end_ns = wait->end_ns,
                         .object = g_string_chunk_insert_const(wakes->search->texts, text)};
}

/* Gives each release its own hold, from the last back, since those of readers overlap. A process
 * does not see another's releases, so its hold may in truth have begun at the one before. */
static void link_holds(struct wakes *wakes, struct link whole, struct run releases)
{
    int64_t until_ns = whole.end_ns;
    for (guint i = releases.count; i-- > 0 && until_ns > whole.start_ns;) {
        const struct wake *release = &releases.first[i];
        struct link link = whole;
        link.waker = release->thread;
        link.waker_stack = release->stack;
        link.start_ns = MAX(whole.start_ns, release->held_ns);
        if (i > 0 && (release->object.kind != WAKE_RWLOCK || release->object.scope == SHARED))
            link.start_ns = MAX(link.start_ns, release[-1].time_ns);
        link.end_ns = MIN(until_ns, release->time_ns);
        until_ns = MIN(until_ns, link.start_ns);
        wakes->search->is_cut_short |= wakes->steps == STEPS_MAX;
        if (wakes->steps == STEPS_MAX || !link_keep(wakes->search, &wakes->link_count, link))
            return;
        wakes->steps++;
    }
}

/* When the first other wait for the lock ended during this one, so that it changed hands. */
static int64_t first_hold_end_ns(const struct wakes *wakes, const struct wait *wait,
                                 const struct thread *holder)
{
    const struct wait *first = (const struct wait *)wakes->waits->data;
    int64_t end_ns = wait->end_ns;
    for (const struct wait *other = wait; other > first && wait - other < LOOKS_MAX;) {
        other--;
        if (other->object.address != wait->object.address || other->end_ns <= wait->start_ns)
            break;
        bool is_near = other->thread->process == wait->thread->process ||
                       holder->process != wait->thread->process;
        if (is_near && !other->has_failed && other->thread != holder)
            end_ns = other->end_ns;
    }
    return end_ns;
}

/* With no release on record, as after a timeout or in an older recording. */
static void link_first_holder(struct wakes *wakes, const struct wait *wait, struct link link)
{
    link.waker =
        thread_ids_pick(wakes->ids, wait->holder_tid, wait->start_ns, wait->thread->process);
    /* The holder let go before the wait was long, and the waiter was slow to wake. */
    if (link.waker && link.waker->process == wait->thread->process && wait->has_releases &&
        !wait->has_failed)
        return;
    if (!link.waker)
        link.peer = peer_named(wakes->search, "thread", wait->holder_tid);
    else if (wait->object.kind != WAKE_GIL) /* whose marker names a holder only for all of it */
        link.end_ns = first_hold_end_ns(wakes, wait, link.waker);
    link_keep(wakes->search, &wakes->link_count, link);
}

static void link_lock(struct wakes *wakes, const struct wait *wait)
{
    struct link link = link_of(wakes, LINK_LOCK, wait, wait->object.address);
    struct run releases = wakes_within(wakes, wait->object, wait->start_ns, wait->end_ns);
    if (releases.count > 0)
        link_holds(wakes, link, releases);
    else if (wait->holder_tid != 0)
        link_first_holder(wakes, wait, link);
}

/* The last that no wait which ended sooner has used up. */
static const struct wake *wake_take(struct run run, const struct thread *waiter)
{
    for (guint i = run.count; i-- > 0 && run.count - i <= LOOKS_MAX;) {
        struct wake *wake = &run.first[i];
        if (!wake->is_taken && wake->thread != waiter) {
            wake->is_taken = !wake->wakes_all;
            return wake;
        }
    }
    return NULL;
}

/* Once signalled, a thread waits for whoever has the mutex. A signal that came soon is not on
 * record, and then only a hold that lasted until nearly the end is known to have mattered. */
static void link_mutex_again(struct wakes *wakes, const struct wait *wait,
                             const struct wake *signal)
{
    struct object mutex = {wait->mutex, wait->object.scope, WAKE_MUTEX};
    int64_t from_ns = signal ? signal->time_ns : wait->start_ns;
    struct run releases = wakes_within(wakes, mutex, from_ns, wait->end_ns);
    if (releases.count == 0)
        return;
    struct link link = link_of(wakes, LINK_LOCK, wait, wait->mutex);
    link.start_ns = from_ns;
    if (!signal) {
        releases = (struct run){&releases.first[releases.count - 1], 1};
        int64_t held_ns = releases.first->time_ns - MAX(releases.first->held_ns, from_ns);
        if (held_ns < (wait->end_ns - wait->start_ns) / 2)
            return;
    }
    link_holds(wakes, link, releases);
}

static void link_wake(struct wakes *wakes, const struct wait *wait)
{
    enum wake_kind kind = wait->object.kind;
    const struct wake *wake =
        wake_take(wakes_within(wakes, wait->object, wait->start_ns, wait->end_ns), wait->thread);
    if (wake) {
        struct link link = link_of(wakes,
                                   kind == WAKE_CONDITION   ? LINK_CONDITION
                                   : kind == WAKE_SEMAPHORE ? LINK_SEMAPHORE
                                                            : LINK_FUTEX,
                                   wait, wait->object.address);
        link.waker = wake->thread;
        link.waker_stack = wake->stack;
        link.end_ns = wake->time_ns;
        link_keep(wakes->search, &wakes->link_count, link);
    }
    if (kind == WAKE_CONDITION && wait->mutex != 0)
        link_mutex_again(wakes, wait, wake);
}

static void finish(void *state)
{
    struct wakes *wakes = state;
    g_array_sort(wakes->wakes, compare_wakes);
    g_array_sort(wakes->waits, compare_waits);
    wakes->ids = thread_ids_new(wakes->search->recording);
    for (guint i = 0; i < wakes->waits->len; i++) {
        const struct wait *wait = &g_array_index(wakes->waits, struct wait, i);
        if (!wake_room_covers(&wakes->room, wakes->search, wait->start_ns, wait->end_ns))
            continue;
        if (wait->is_lock)
            link_lock(wakes, wait);
        else if (!wait->has_failed)
            link_wake(wakes, wait);
    }
    thread_ids_free(wakes->ids);
    g_array_unref(wakes->wakes);
    g_array_unref(wakes->waits);
    g_free(wakes);
}

const struct link_source LINKS_OF_WAKES = {begin, add_marker, NULL, finish};
