/* Records markers, for the entry points that are built on them. */
#pragma once

#include <tacho/markers.h>

/* tacho_mark() for an entry point. A stack starts at the function whose stack pointer
 * is `caller_sp`: pass your __builtin_dwarf_cfa(). */
void marker_emit(tacho_site_ *site, const tacho_marker_options *options, const tacho_value *values,
                 size_t count, uintptr_t caller_sp);

struct channel;
struct live_thread;

/* Writes a marker of the site with nothing but the calling thread's stack, to a channel that it
 * holds.
 */
void marker_write_stack(struct live_thread *thread, struct channel *channel, uint32_t site,
                        uint64_t ticks, uintptr_t caller_sp);

/* A marker whose only option is its time, from recorder_now(). It costs no more than a plain one.
 */
void marker_emit_at(tacho_site_ *site, uint64_t ticks, const tacho_value *values, size_t count);

/* Writes an interval with one number and no stack, in a few bytes of the caller's stack. Returns
 * false, with nothing changed, if it needs marker_emit(). */
bool marker_try_span(const tacho_site_ *site, uint64_t start_ticks, uint64_t end_ticks,
                     const tacho_value *value);

bool marker_try_span_of_three(const tacho_site_ *site, uint64_t start_ticks, uint64_t end_ticks,
                              const tacho_value numbers[static 3]);

/* The same for an instant with any values. */
bool marker_try_past(const tacho_site_ *site, uint64_t ticks, const tacho_value *values,
                     size_t count);
