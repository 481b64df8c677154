/* The parts of the section on hangs that the last moments and the HTML report use. */
#pragma once

#include "tool/report/text/section.h"

/* Returns the set of the threads whose stacks it printed. */
GHashTable *print_deadlocks(const struct report *report, struct page *page);

/* An array of struct deadlock. */
GPtrArray *deadlocks_in_scope(const struct summary *summary);

/* The process that it is said to be in. */
const struct process *deadlock_home(const struct deadlock *deadlock);

/* "A deadlock in bank (pid 4711), from 102 ms into the recording: ...". Free it, like the next two.
 */
char *deadlock_words(const struct deadlock *deadlock);

/* "has waited 1.39 s for mutex ledger, held by audit (tid 4714)" */
char *hang_words_wait(const struct hang *hang);

/* The same after the thread's name, which has its pid if it is not of `home`. */
char *hang_words(const struct hang *hang, const struct process *home);

/* Both leave out the frames of Tacho's wrappers. This gives an array of struct backtrace_line. */
GArray *backtrace_of_thread(const struct stack *stack);
void print_thread_stack(const struct report *report, const struct stack *stack, struct page *page);
