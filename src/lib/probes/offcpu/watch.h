/* Follows one thread from poll to poll, and turns what the polls see into samples.
 *
 * The kernel counts a thread's running and runnable time exactly, so the rest of the time between
 * two polls was spent waiting. Only where it waited is sampled.
 */
#pragma once

#include "lib/core/channel.h"
#include "lib/probes/offcpu/absence.h"
#include "lib/probes/offcpu/blocked.h"
#include "lib/probes/offcpu/observation.h"

/* Where waits are written: a channel of the service thread's own, since only a thread itself may
 * write to its channels. See common/format/wait.h. Start it zeroed. */
struct wait_log {
    struct channel channel;
    uint8_t record[128 + WAIT_MAX_FRAMES * FRAME_MAX_BYTES];
};

/* Returns false if the region has no room for it. */
bool wait_log_open(struct wait_log *log);

/* A runnable thread is in no system call, whatever the place says. */
void wait_log_write(struct wait_log *log, const struct wait_place *place, enum sample_state state,
                    uint64_t start_ticks, uint64_t end_ticks);

/* What all watches share. */
struct watch_context {
    int directory; /* /proc/self/task */
    double ticks_per_ns;
    int64_t period_ticks; /* the usual time between two polls of a busy thread */
    bool has_changed;     /* set when a thread is found to have begun or ended a wait */
    bool has_runner;      /* set when a thread is found on a CPU or ready for one */
    struct absence_finder absences;
    struct wait_place nowhere; /* for a wait that no poll saw */
    struct wait_log log;
    struct observation observation;
    struct blocked_shared shared;
};

struct watch {
    struct live_thread *thread; /* NULL while it follows none */
    uint64_t thread_id;
    bool is_busy;         /* the owner's: it is polled in every round */
    bool was_observed;    /* until then, the counts below are those of a new thread */
    bool kept_cpu;        /* it did not leave its CPU between the last two observations */
    uint32_t still_polls; /* in a row that found the thread not to have run */

    /* As of the last poll. */
    uint64_t ticks;
    uint64_t cpu_ns;
    struct task_schedule schedule;
    uint64_t active_ticks;
    struct blocked_wait blocked; /* while a SAMPLE_WAIT is open */

    /* Time not yet attributed to a sample. */
    int64_t unplaced_wait_ticks;
    int64_t unplaced_queued_ticks;
};

/* The thread is pinned. Nothing before `since_ticks` is accounted for. */
void watch_begin(struct watch *watch, struct live_thread *thread, uint64_t since_ticks);

/* Ends the watch if its thread has ended or is no longer sampled. */
void watch_poll(struct watch *watch, struct watch_context *watch_context);

/* Records the wait that is going on, as far as it was seen. */
void watch_end(struct watch *watch, struct watch_context *watch_context);
