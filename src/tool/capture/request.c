#include "tool/capture/request.h"

#include "common/format/clock.h"
#include "tool/util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

enum {
    POLL_NS = 20000000
};

struct exchange {
    const struct target *target;
    int fd;
    struct mailbox *mailbox;
    uint64_t timeout_ns;
    uint64_t deadline_ns;
};

static bool may_wait(const struct exchange *exchange)
{
    return clock_ns(CLOCK_MONOTONIC) < exchange->deadline_ns &&
           region_file_is_alive(&exchange->target->file);
}

static bool withdraw(struct mailbox *mailbox)
{
    uint32_t asked = MAILBOX_ASKED;
    return atomic_compare_exchange_strong(&mailbox->state, &asked, MAILBOX_EMPTY);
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

static bool answer_await(const struct exchange *exchange)
{
    for (uint32_t state; (state = atomic_load(&exchange->mailbox->state)) != MAILBOX_ANSWERED;) {
        if (!may_wait(exchange))
            return false;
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

static bool exchange_run(const struct exchange *exchange, const char *settings, GError **error)
{
    struct mailbox *mailbox = exchange->mailbox;
    if (!turn_take(exchange))
        return refuse_silence(exchange, "nothing was changed", error);
    g_strlcpy(mailbox->request, settings, sizeof mailbox->request);
    atomic_store(&mailbox->state, MAILBOX_ASKED);
    mailbox_ring(mailbox);

    if (answer_await(exchange))
        return true;
    if (withdraw(mailbox))
        return refuse_silence(exchange, "nothing was changed", error);
    return atomic_load(&mailbox->state) == MAILBOX_ANSWERED ||
           refuse_silence(exchange, "may still make the change", error);
}

static char *answer_take(const struct exchange *exchange, GError **error)
{
    g_autofree char *answer = g_strndup(exchange->mailbox->answer, MAILBOX_ANSWER_BYTES);
    if (exchange->mailbox->was_applied)
        return g_steal_pointer(&answer);
    fail(error, "%s changed nothing: %s", exchange->target->name, answer);
    return NULL;
}

static bool can_answer(const struct exchange *exchange, GError **error)
{
    const struct target *target = exchange->target;
    if (!atomic_load(&target->file.header->mailbox.is_served))
        return fail(error,
                    "%s runs no thread of Tacho's that could change its settings: it has called "
                    "tacho_stop(), or has service=off or totals=only",
                    target->name);
    return region_file_state(&target->file) != REGION_STOPPED ||
           refuse_silence(exchange, "nothing was changed", error);
}

char *request_send(const struct target *target, const char *settings, uint64_t timeout_ns,
                   GError **error)
{
    struct exchange exchange = {
        .target = target,
        .timeout_ns = timeout_ns,
        .deadline_ns = clock_ns(CLOCK_MONOTONIC) + timeout_ns,
    };
    if (!can_answer(&exchange, error))
        return NULL;

    /* The very file that was checked, whatever its path names by now. */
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
        answer = exchange_run(&exchange, settings, error) ? answer_take(&exchange, error) : NULL;
        munmap(region, REGION_HEADER_BYTES);
    }
    if (exchange.fd >= 0)
        close(exchange.fd);
    return answer;
}
