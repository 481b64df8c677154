/* The way from a cause to its root, in words and as JSON. */
#pragma once

#include "tool/analysis/why/chain.h"
#include "tool/util/json.h"

/* Such a thread has its program's name, so only its id tells it from the others. */
bool thread_is_unnamed(const struct thread *thread);

/* "waited 5.02 ms for worker-2, which waited for a lock held by compactor, which was computing in
 * compact_log (log.c:88)". NULL if no hop was traced. Free it, like the next. */
char *chain_words_traced(const struct why_chain *chain);

/* What went on at the same time, or NULL if the root was traced. */
char *chain_words_meanwhile(const struct why_chain *chain);

/* The keys `root`, `chain` and `other_roots`. */
void keys_of_chains(struct json *json, const struct why_cause *cause);
