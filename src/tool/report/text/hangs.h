/* The parts of the section on hangs that the last moments and the HTML report use. */
#pragma once

#include "tool/report/text/section.h"

/* Returns the set of the threads whose stacks it printed. */
GHashTable *print_deadlocks(const struct report *report, struct page *page);
void write_deadlocks(const struct report *report, struct json *json);

/* Leaves out the frames of Tacho's wrappers. */
void print_thread_stack(const struct report *report, const struct stack *stack, struct page *page);
