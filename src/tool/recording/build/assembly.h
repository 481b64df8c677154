/* Builds a recording from sums, such as a fleet's, so that reports and exports can show them.
 *
 * It has one process and one thread, and no filter applies to it. recording_close() frees it.
 */
#pragma once

#include "tool/recording/read/recording.h"

/* Of `process`, the name, end_ns, cpu_ns and rate_hz count. */
struct recording *assembly_new(uint64_t start_unix_ns, const struct process *process,
                               uint64_t summed_processes);

/* Whether its stacks have taken their share of memory. */
bool assembly_is_full(struct recording *recording);

/* `functions` is folded text, and `modules` has the module of each in the same way. */
void assembly_add_stack(struct recording *recording, const char *functions, const char *modules,
                        uint64_t samples, uint64_t weight_ns);

/* Of `total`, the figures and buckets count. */
void assembly_add_zone(struct recording *recording, const char *name,
                       const struct site_total *total);

void assembly_add_loss(struct recording *recording, enum loss_cause cause, uint64_t records);
