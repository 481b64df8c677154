/* How the sections on the heap show what they have in common. */
#pragma once

#include "tool/report/text/section.h"

/* "" if the report has one process. */
struct number_text cell_heap_pid(const struct report *report, const struct process *process);

/* The key `stack`, which is null for NULL. */
void key_of_heap_stack(struct json *json, const struct stack *stack);

/* The keys `pid` and `pool`. */
void keys_of_heap_group(struct json *json, const struct heap_group *group);
