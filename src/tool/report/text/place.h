/* Words for a place where time was spent, led by the user's nearest frame. */
#pragma once

#include "tool/analysis/why/finding.h"
#include "tool/util/json.h"

/* "computing", "waiting for a lock", "waiting on a condition variable" */
const char *place_activity(const struct why_place *place);

/* Appends " in compact_log (log.c:88)", or nothing if the place has neither stack nor zone. */
void place_append_location(GString *text, const struct why_place *place);

/* Appends both: "computing in compact_log (log.c:88)". */
void place_append(GString *text, const struct why_place *place);

/* "cache_get (cache.cc:88) → std::mutex::lock → pthread_mutex_lock on 0x5585", or NULL if the place
 * is not a call that waits. `object` may be NULL. Free it. */
char *place_words_call(const struct why_place *place, const char *object);

/* "table_grow ← table_set ← main", from the user's nearest frame outwards. Free it. */
char *place_words_stack(const struct stack *stack);

/* The keys `kind`, `stack`, `zone`, `file` and `line`. */
void keys_of_place(struct json *json, const struct why_place *place);
