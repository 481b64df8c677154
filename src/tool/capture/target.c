/* Finds the region that the user named, starts a ring consumer on it, and sends its process
 * requests through the mailbox of common/format/region.h.
 */
#include "tool/capture/target.h"

#include "common/format/clock.h"
#include "common/format/entries.h"
#include "common/region/liveness.h"
#include "common/region/view.h"
#include "tool/capture/outside/proc_files.h"
#include "tool/capture/process_tree.h"
#include "tool/capture/region_list.h"
#include "tool/recording/chunks/digest.h"
#include "tool/recording/chunks/sections.h"
#include "tool/recording/read/timeline.h"
#include "tool/util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    REGION_ID_DIGITS = 16,
    REGION_BYTES_PER_NS = 8, /* a flood is 1 byte a nanosecond, and the reader can be late */
    MIN_DRAIN_NS = 500000,
    MAX_DRAIN_NS = 50000000,
    ASLEEP_NS = 200000000,
};

static int rank_of(const struct listed_region *region)
{
    if (region->state == REGION_RUNNING || region->state == REGION_STOPPED)
        return identity_is_local(&region->identity) ? 3 : 2;
    return region->state == REGION_DEAD;
}

static bool refuse_pid(const struct region_list *list, pid_t pid, GError **error)
{
    if (kill(pid, 0) == 0 && process_runs(pid))
        return fail(error,
                    "process %d has no region in %s; start it with `tacho exec` or TACHO=on, and "
                    "run tacho as the same user with the same TACHO_DIR",
                    pid, list->directory);
    if (kill(pid, 0) != 0 && errno == EPERM)
        return fail(error, "process %d belongs to another user; run tacho as that user", pid);
    return fail(error,
                "there is no process %d, and it left no region in %s (a clean exit leaves none); "
                "`tacho ps` lists what there is",
                pid, list->directory);
}

static char *find_pid(const struct region_list *list, pid_t pid, GError **error)
{
    const struct listed_region *best = NULL;
    bool is_ambiguous = false;
    for (guint i = 0; i < list->regions->len; i++) {
        const struct listed_region *region = &g_array_index(list->regions, struct listed_region, i);
        if ((pid_t)region->identity.pid != pid || (best && rank_of(region) < rank_of(best)))
            continue;
        is_ambiguous = best && rank_of(region) == rank_of(best) &&
                       region->identity.pid_namespace != best->identity.pid_namespace;
        best = region;
    }
    /* The process that has the PID now may record elsewhere, as after setuid. */
    char *held = best && rank_of(best) >= 2 ? NULL : held_region_find(pid);
    if (held)
        return held;
    if (!best)
        refuse_pid(list, pid, error);
    else if (is_ambiguous)
        fail(error, "several containers have a process %d; give a region's id from `tacho ps`",
             pid);
    return best && !is_ambiguous ? g_strdup(best->path) : NULL;
}

static char *find_id(const struct region_list *list, uint64_t id, GError **error)
{
    for (guint i = 0; i < list->regions->len; i++) {
        const struct listed_region *region = &g_array_index(list->regions, struct listed_region, i);
        if (region->identity.region_id == id)
            return g_strdup(region->path);
    }
    /* If the file is there and was refused, opening it says why. */
    g_autofree char *path = g_strdup_printf("%s/%016" PRIx64 REGION_SUFFIX, list->directory, id);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&path);
    fail(error, "there is no region %016" PRIx64 " in %s; `tacho ps` lists what there is", id,
         list->directory);
    return NULL;
}

static char *find_path(const char *typed, GError **error)
{
    g_autofree char *word = g_strstrip(g_strdup(typed));
    guint64 number;
    bool is_id = strlen(word) == REGION_ID_DIGITS &&
                 g_ascii_string_to_unsigned(word, 16, 0, UINT64_MAX, &number, NULL);
    if (!is_id && !g_ascii_string_to_unsigned(word, 10, 1, INT32_MAX, &number, NULL)) {
        if (strchr(typed, '/') || g_str_has_suffix(typed, REGION_SUFFIX))
            return g_strdup(typed);
        fail(error, "'%s' is not one PID, region id or path of a region; `tacho ps` lists them",
             typed);
        return NULL;
    }
    struct region_list *list = region_list_new(error);
    if (!list)
        return NULL;
    char *path = is_id ? find_id(list, number, error) : find_pid(list, (pid_t)number, error);
    region_list_free(list);
    return path;
}

static bool pid_has_region(pid_t pid, bool accepts_dead)
{
    struct region_list *list = region_list_new(NULL);
    bool is_listed = false;
    for (guint i = 0; list && i < list->regions->len; i++) {
        const struct listed_region *region = &g_array_index(list->regions, struct listed_region, i);
        is_listed |= (pid_t)region->identity.pid == pid &&
                     (rank_of(region) >= 2 || (accepts_dead && !region->is_spent));
    }
    g_clear_pointer(&list, region_list_free);
    g_autofree char *held = is_listed ? NULL : held_region_find(pid);
    struct region_file file;
    if (!held || region_file_open(&file, held, NULL) != REGION_OPENED)
        return is_listed;
    region_file_close(&file);
    return true;
}

pid_t target_bare_pid(const char *typed, bool accepts_dead)
{
    g_autofree char *word = g_strstrip(g_strdup(typed));
    guint64 number;
    if (strlen(word) == REGION_ID_DIGITS ||
        !g_ascii_string_to_unsigned(word, 10, 1, INT32_MAX, &number, NULL))
        return 0;
    pid_t pid = (pid_t)number;
    return process_runs(pid) && !pid_has_region(pid, accepts_dead) ? task_process(pid) : 0;
}

enum region_opening target_open_path(struct target *target, const char *path, GError **error)
{
    enum region_opening opening = region_file_open(&target->file, path, error);
    if (opening != REGION_OPENED)
        return opening;
    const struct process_identity *identity = &target->file.header->identity;
    g_autofree char *executable = g_strndup(identity->executable, sizeof identity->executable);
    g_autofree char *name = g_path_get_basename(executable);
    target->name = g_strdup_printf("%s (pid %" PRIu32 ")", name, identity->pid);
    target->path = g_strdup(path);
    return REGION_OPENED;
}

bool target_open(struct target *target, const char *typed, GError **error)
{
    g_autofree char *path = find_path(typed, error);
    return path && target_open_path(target, path, error) == REGION_OPENED;
}

uint64_t target_poll_ns(const struct target *target)
{
    return CLAMP(target->file.size_bytes / REGION_BYTES_PER_NS, MIN_DRAIN_NS, MAX_DRAIN_NS);
}

bool target_open_live(struct target *target, const char *typed, GError **error)
{
    if (!target_open(target, typed, error))
        return false;
    if (region_file_is_alive(&target->file))
        return true;
    fail(error, "%s is dead; save what it left with `tacho dump %s`", target->name, typed);
    target_close(target);
    return false;
}

bool target_is_at(const struct target *target, const char *path)
{
    struct stat own;
    struct stat other;
    return fstat(target->file.fd, &own) == 0 && stat(path, &other) == 0 &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

void target_close(struct target *target)
{
    region_file_close(&target->file);
    g_free(target->path);
    g_free(target->name);
}

static struct consumer *consumer_of(const struct target *target, struct chunk_sink sink,
                                    GError **error)
{
    struct consumer *consumer =
        consumer_create(target->file.header, target->file.size_bytes, FOLLOW_FROM_NOW, sink);
    if (!consumer)
        fail(error, "cannot read the region of %s: %s", target->name,
             errno == EINVAL ? "the process wrote over it" : g_strerror(errno));
    return consumer;
}

static void raise_to_last_record(void *state, struct buffer chunk)
{
    uint64_t *last_ticks = state;
    struct sections sections = {0};
    struct buffer digest = {0};
    struct cursor body = cursor_make(chunk.data, chunk.size);
    cursor_take(&body, sizeof(struct chunk_header));
    if (sections_parse(&sections, body))
        digest_blocks(sections_blocks(&sections), &digest, NULL);
    struct cursor entries = cursor_make(digest.data, digest.size);
    struct span_entry span;
    if (span_entry_get(&entries, &span))
        *last_ticks = MAX(*last_ticks, span.last_ticks);
    buffer_free(&digest);
    sections_free(&sections);
    buffer_free(&chunk);
}

/* A dead process may have gone on recording long after its last check. */
static uint64_t last_sign_of_life(const struct target *target, uint64_t checked_ticks)
{
    uint64_t ticks = checked_ticks;
    struct chunk_sink sink = {.state = &ticks, .chunk = raise_to_last_record};
    struct consumer *consumer = consumer_of(target, sink, NULL);
    if (consumer)
        consumer_flush(consumer, NULL);
    consumer_destroy(consumer);
    return ticks;
}

static uint64_t window_start_ticks(const struct target *target, uint64_t last_ns)
{
    const struct region_header *region = target->file.header;
    struct process_status status;
    view_copy_newest(&region->status_count, region->status, &status, sizeof status);
    struct timeline timeline = {0};
    timeline_add(&timeline, region->identity.started);
    timeline_add(&timeline, status.now);
    if (identity_is_of_this_boot(&region->identity))
        timeline_add(&timeline, clock_read(region->identity.clock_kind));
    timeline_settle(&timeline, region->identity.clock_kind, 0);

    uint64_t end_ticks = region_file_is_alive(&target->file)
                             ? timeline.last.ticks
                             : last_sign_of_life(target, status.now.ticks);
    __uint128_t ticks = ((__uint128_t)last_ns << TICK_FRACTION_BITS) / MAX(timeline.tick_length, 1);
    return ticks < end_ticks ? end_ticks - (uint64_t)ticks : 0;
}

struct consumer *target_follow(const struct target *target, uint64_t last_ns,
                               struct chunk_sink sink, GError **error)
{
    struct consumer *consumer = consumer_of(target, sink, error);
    if (consumer && last_ns != ALL_HISTORY)
        consumer_skip_before(consumer, window_start_ticks(target, last_ns));
    return consumer;
}

bool target_flush(const struct target *target, struct consumer *consumer)
{
    bool is_alive = region_file_is_alive(&target->file);
    consumer_flush(consumer, is_alive ? NULL : &(struct process_death){0});
    return is_alive;
}

enum {
    POLL_NS = 20000000
};

struct exchange {
    const struct target *target;
    int fd;
    struct mailbox *mailbox;
    _Atomic uint32_t *is_summoned;
    bool *is_pending;
    uint64_t timeout_ns;
    uint64_t deadline_ns;
};

static bool may_wait(const struct exchange *exchange)
{
    return clock_ns(CLOCK_MONOTONIC) < exchange->deadline_ns &&
           region_file_is_alive(&exchange->target->file);
}

static bool state_change(struct mailbox *mailbox, uint32_t from, uint32_t to)
{
    return atomic_compare_exchange_strong(&mailbox->state, &from, to);
}

static bool withdraw(struct mailbox *mailbox)
{
    return state_change(mailbox, MAILBOX_ASKED, MAILBOX_EMPTY);
}

/* A client that was killed can have left a request behind. */
static bool turn_take(const struct exchange *exchange)
{
    struct flock lock = {.l_type = F_WRLCK, .l_len = 1};
    while (fcntl(exchange->fd, F_OFD_SETLK, &lock) != 0 ||
           (!withdraw(exchange->mailbox) && exchange->mailbox->state == MAILBOX_TAKEN)) {
        if (!may_wait(exchange))
            return false;
        g_usleep(1000);
    }
    return true;
}

/* Whether a process that has no service thread has not run since the call before. */
static bool process_stays_asleep(const struct exchange *exchange, uint64_t *cpu_ns)
{
    const struct process_identity *identity = &exchange->target->file.header->identity;
    if (atomic_load(&exchange->mailbox->is_served) || !identity_is_local(identity))
        return false;
    uint64_t before_ns = *cpu_ns;
    *cpu_ns = proc_cpu_ns((pid_t)identity->pid);
    struct proc_stat stat;
    return *cpu_ns == before_ns && proc_read_stat((pid_t)identity->pid, 0, &stat) &&
           stat.state != 'R';
}

static bool answer_await(const struct exchange *exchange)
{
    uint64_t cpu_ns = 0;
    uint64_t look_ns = 0;
    for (uint32_t state; (state = atomic_load(&exchange->mailbox->state)) != MAILBOX_ANSWERED;) {
        if (!may_wait(exchange))
            return false;
        if (state == MAILBOX_ASKED && clock_ns(CLOCK_MONOTONIC) >= look_ns) {
            if (process_stays_asleep(exchange, &cpu_ns))
                return false;
            look_ns = clock_ns(CLOCK_MONOTONIC) + ASLEEP_NS;
        }
        mailbox_wait(&exchange->mailbox->state, state, POLL_NS);
    }
    return true;
}

static bool refuse_silence(const struct exchange *exchange, const char *outcome, GError **error)
{
    const struct target *target = exchange->target;
    switch (region_file_state(&target->file)) {
    case REGION_RUNNING:
        return fail(error, "%s did not answer within %s, and %s; try again, or raise --timeout",
                    target->name, text_duration((int64_t)exchange->timeout_ns).text, outcome);
    case REGION_STOPPED:
        return fail(error, "%s is stopped, and %s; let it continue first", target->name, outcome);
    default:
        return fail(error, "%s ended before it answered", target->name);
    }
}

/* Fills the mailbox, after what an earlier client has left pending there. */
static bool request_write(const struct exchange *exchange, const char *settings, GError **error)
{
    struct mailbox *mailbox = exchange->mailbox;
    bool was_left = state_change(mailbox, MAILBOX_LEFT, MAILBOX_EMPTY);
    if (!was_left && !turn_take(exchange))
        return refuse_silence(exchange, "nothing was changed", error);
    size_t length = was_left ? strnlen(mailbox->request, sizeof mailbox->request) : 0;
    if (length + strlen(settings) >= sizeof mailbox->request) {
        atomic_store(&mailbox->state, MAILBOX_LEFT);
        return fail(error, "%s has too many changes pending, and this one was not added",
                    exchange->target->name);
    }
    g_strlcpy(mailbox->request + length, settings, sizeof mailbox->request - length);
    return true;
}

static bool exchange_run(const struct exchange *exchange, const char *settings, GError **error)
{
    struct mailbox *mailbox = exchange->mailbox;
    if (!turn_take(exchange))
        return refuse_silence(exchange, "nothing was changed", error);
    if (!request_write(exchange, settings, error))
        return false;
    atomic_store(&mailbox->state, MAILBOX_ASKED);
    atomic_store(exchange->is_summoned, true);
    mailbox_ring(mailbox);

    if (answer_await(exchange))
        return true;
    *exchange->is_pending = !atomic_load(&mailbox->is_served) &&
                            region_file_is_alive(&exchange->target->file) &&
                            state_change(mailbox, MAILBOX_ASKED, MAILBOX_LEFT);
    if (*exchange->is_pending)
        return true;
    if (atomic_load(&mailbox->state) == MAILBOX_TAKEN && answer_await(exchange))
        return true;
    if (withdraw(mailbox))
        return refuse_silence(exchange, "nothing was changed", error);
    return atomic_load(&mailbox->state) == MAILBOX_ANSWERED ||
           refuse_silence(exchange, "may still make the change", error);
}

static char *answer_take(const struct exchange *exchange, GError **error)
{
    if (*exchange->is_pending)
        return g_strdup("");
    g_autofree char *answer = g_strndup(exchange->mailbox->answer, MAILBOX_ANSWER_BYTES);
    if (exchange->mailbox->was_applied)
        return g_steal_pointer(&answer);
    fail(error, "%s changed nothing: %s", exchange->target->name, answer);
    return NULL;
}

static bool can_answer(const struct exchange *exchange, GError **error)
{
    const struct target *target = exchange->target;
    const struct region_header *region = target->file.header;
    if (!atomic_load(&region->mailbox.is_served) && !atomic_load(&region->takes_requests))
        return fail(error,
                    "%s runs no thread of Tacho's that could change its settings: it has called "
                    "tacho_stop(), or started with totals=only",
                    target->name);
    return region_file_state(&target->file) != REGION_STOPPED ||
           refuse_silence(exchange, "nothing was changed", error);
}

char *request_send(const struct target *target, const char *settings, uint64_t timeout_ns,
                   bool *is_pending, GError **error)
{
    *is_pending = false;
    struct exchange exchange = {
        .target = target,
        .is_pending = is_pending,
        .timeout_ns = timeout_ns,
        .deadline_ns = clock_ns(CLOCK_MONOTONIC) + timeout_ns,
    };
    if (!can_answer(&exchange, error))
        return NULL;

    /* Reopen the file that was checked, even if its path now names another. */
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", target->file.fd);
    exchange.fd = open(path, O_RDWR | O_CLOEXEC);
    struct region_header *region =
        exchange.fd < 0
            ? MAP_FAILED
            : mmap(NULL, REGION_HEADER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, exchange.fd, 0);
    char *answer = NULL;
    if (region == MAP_FAILED) {
        fail(error, "cannot write to %s: %s", target->path, g_strerror(errno));
    } else {
        exchange.mailbox = &region->mailbox;
        exchange.is_summoned = &region->is_summoned;
        answer = exchange_run(&exchange, settings, error) ? answer_take(&exchange, error) : NULL;
        munmap(region, REGION_HEADER_BYTES);
    }
    if (exchange.fd >= 0)
        close(exchange.fd);
    return answer;
}
