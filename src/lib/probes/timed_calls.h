/* Times the calls that wrappers pass on. Long ones become the markers of
 * common/format/timed_calls.h, and without a service thread all feed lib/probes/offcpu/account.h.
 */
#pragma once

#include "common/settings/settings.h"
#include "lib/probes/timed_call.h"

#include <signal.h>
#include <tacho/values.h>

/* Under the profiler's lock. */
void timed_calls_configure(const struct settings *settings, bool is_recording);

/* For Tacho's own threads, whose calls reach the wrappers too. */
void timed_calls_ignore_thread(void);

/* False while a wrapped call is Tacho's own, or there is no region. */
bool thread_may_record_calls(void);

tacho_time call_time_of(uint64_t ticks);

/* The program reads these signals from a signalfd, so they can end the wait of an event loop. */
void timed_calls_watch_signals(const sigset_t *set);

/* The slow paths of lib/interpose/essential/noted.h. They keep errno, are no cancellation points,
 * and are safe in a signal handler. The first returns whether the call is to be noted. */
bool call_begin_unusual(struct timed_call *timed);
void call_prepare(struct timed_call *timed);
void call_end_unusual(struct timed_call *timed);
void loop_busy_record(uint64_t start_ticks, uint64_t end_ticks, int ready);
