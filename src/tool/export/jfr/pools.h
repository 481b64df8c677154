/* The constants that the events of one chunk refer to: threads, stacks, functions and names.
 *
 * Each function adds its object if this chunk lacks it, and returns its key; NULL gives 0. A reader
 * remembers keys from the chunk before, so within a file a key never changes its meaning. Objects
 * and text are told apart by address, so they must outlive the chunk.
 */
#pragma once

#include "tool/recording/model.h"

#include <glib.h>

struct jfr_pools *jfr_pools_new(void);
void jfr_pools_free(struct jfr_pools *pools);

uint64_t jfr_pool_string(struct jfr_pools *pools, const char *text);
uint64_t jfr_pool_class(struct jfr_pools *pools, const char *name);
uint64_t jfr_pool_thread_state(struct jfr_pools *pools, const char *name);
uint64_t jfr_pool_process(struct jfr_pools *pools, const struct process *process);
uint64_t jfr_pool_thread(struct jfr_pools *pools, const struct thread *thread);
uint64_t jfr_pool_stack(struct jfr_pools *pools, const struct stack *stack);

size_t jfr_pools_size_bytes(const struct jfr_pools *pools);

/* Appends the record that holds the pools, and empties them. */
void jfr_put_checkpoint(GString *bytes, struct jfr_pools *pools, int64_t time_ns);
