/* Times the calls that wrappers pass on. Long ones become the markers of
 * common/format/timed_calls.h, and without a service thread all feed lib/probes/offcpu/account.h.
 */
#pragma once

#include "common/format/usage.h"
#include "common/settings/settings.h"
#include "lib/probes/timed_call.h"

#include <signal.h>
#include <tacho/values.h>

/* Under the profiler's lock. A program that is only linked shows no markers of calls. */
void timed_calls_configure(const struct settings *settings, bool is_recording, bool is_preloaded);

/* For Tacho's own threads, whose calls reach the wrappers too. */
void timed_calls_ignore_thread(void);

/* False while a wrapped call is Tacho's own, or there is no region. */
bool thread_may_record_calls(void);

/* Like TACHO_MARKER_INIT, for a marker that only serves to follow waits. */
#define EVIDENCE_INIT(name, category, type)                                                    \
    {                                                                                          \
        0, sizeof(tacho_site_), TACHO_SITE_MARKER_, SITE_IS_EVIDENCE, 0, name, NULL, category, \
            type                                                                               \
    }

tacho_time call_time_of(uint64_t ticks);

/* The program reads these signals from a signalfd, so they can end the wait of an event loop. */
void timed_calls_watch_signals(const sigset_t *set);

/* The slow paths of lib/interpose/essential/noted.h. They keep errno, are no cancellation points,
 * and are safe in a signal handler. The first returns whether the call is to be noted. */
bool call_begin_unusual(struct timed_call *timed);
void call_prepare(struct timed_call *timed);
void call_end_unusual(struct timed_call *timed);
void loop_busy_record(uint64_t start_ticks, uint64_t end_ticks, int ready);
