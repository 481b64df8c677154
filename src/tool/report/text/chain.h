/* The way from a cause to its root, in words and as JSON. */
#pragma once

#include "tool/analysis/why/chain.h"
#include "tool/util/json.h"

/* Such a thread has its program's name, so only its id tells it from the others. */
bool thread_is_unnamed(const struct thread *thread);

/* "worker-2", "thread 4712", "db (process 4711)". Free it. */
char *thread_words(const struct thread *thread, bool names_process);

/* "waited 5.02 ms for worker-2, which waited for a lock held by compactor, which was computing in
 * compact_log (log.c:88)". NULL if no hop was traced. Free it, like the next. */
char *chain_words_traced(const struct why_chain *chain);

/* What went on at the same time, or NULL if the root was traced. */
char *chain_words_meanwhile(const struct why_chain *chain);

/* Appends whom the wait before that hop was for: ", held by compactor". Nothing past the root, or
 * for a coincidence. */
void chain_append_awaited(GString *text, const struct why_chain *chain, guint index);

/* What the hop's thread did: "waiting for a lock in flush (log.c:40), held by compactor". Free it.
 */
char *chain_words_hop(const struct why_chain *chain, guint index);

/* The keys `root`, `chain` and `other_roots`. */
void keys_of_chains(struct json *json, const struct why_cause *cause);
