#include "tool/util/progress.h"

#include "tool/util/text.h"

#include <stdio.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

enum {
    FIRST_DRAW_US = 500 * 1000,
    REDRAW_US = 100 * 1000
};

static const int64_t NEVER = INT64_MAX;

static GMutex drawing;
static bool is_silenced;
static bool has_drawn;

/* A job in the background must not write over the shell's prompt. */
static bool terminal_is_ours(void)
{
    return tcgetpgrp(STDERR_FILENO) == getpgrp() && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

struct progress progress_begin(const char *label, uint64_t total)
{
    return (struct progress){
        .label = label,
        .total = total,
        .next_draw_us = terminal_is_ours() ? g_get_monotonic_time() + FIRST_DRAW_US : NEVER,
    };
}

void progress_update(struct progress *progress, uint64_t done)
{
    if (progress->next_draw_us == NEVER)
        return;
    int64_t now_us = g_get_monotonic_time();
    if (now_us < progress->next_draw_us)
        return;
    progress->next_draw_us = now_us + REDRAW_US;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&drawing);
    if (is_silenced)
        return;
    has_drawn = progress->is_drawn = true;
    if (progress->total == 0)
        fprintf(stderr, ERASE_LINE "%s: %s", progress->label, text_count(done).text);
    else
        fprintf(stderr, ERASE_LINE "%s: %d%%", progress->label,
                (int)(100.0 * MIN(done, progress->total) / progress->total));
}

void progress_end(struct progress *progress)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&drawing);
    if (progress->is_drawn && !is_silenced)
        fputs(ERASE_LINE, stderr);
    progress->is_drawn = false;
    progress->next_draw_us = NEVER;
}

void progress_silence(void)
{
    g_mutex_lock(&drawing);
    if (has_drawn)
        fputs(ERASE_LINE, stderr);
    is_silenced = true;
    g_mutex_unlock(&drawing);
}
