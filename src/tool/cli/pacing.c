#include "tool/cli/pacing.h"

#include "common/format/clock.h"

#include <signal.h>

enum {
    REGION_BYTES_PER_NS = 8, /* a flood is 1 byte a nanosecond, and this thread can be late */
    MIN_POLL_NS = 500000,
    MAX_POLL_NS = 50000000,
};

static sigset_t endings;

void pacing_catch_signals(void)
{
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, NULL);
}

bool pacing_pause(uint64_t pause_ns)
{
    struct timespec pause = {(time_t)(pause_ns / 1000000000), (long)(pause_ns % 1000000000)};
    return sigtimedwait(&endings, NULL, &pause) < 0;
}

uint64_t pacing_poll_ns(const struct target *target)
{
    return CLAMP(target->file.size_bytes / REGION_BYTES_PER_NS, MIN_POLL_NS, MAX_POLL_NS);
}

uint64_t pacing_now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}
