/* The sentences on crashes and last moments, which the terminal and the HTML report share. Free
 * each. */
#pragma once

#include "tool/report/text/section.h"

/* An array of struct crash. */
GPtrArray *crashes_in_scope(const struct summary *summary);

/* "Crash of server (pid 4711): SIGSEGV in parse (parse.c:12): a write to 0x0, ..." */
char *crash_words_title(const struct crash *crash);

/* Which thread took the signal. It leads up to the stack. */
char *crash_words_thread(const struct crash *crash);

/* NULL unless the program's own handler ran. */
char *crash_words_handler(const struct crash *crash);

bool is_moment_shown(const struct report *report, const struct last_moment *moment);

/* "Last moments of server (pid 4711), which died of SIGKILL" */
char *moments_words_title(const struct process *process);
char *moments_words_history(const struct process *process);

/* "worker (tid 4712) was inside request (1.20 s)" */
char *moment_words(const struct last_moment *moment, bool is_deadlocked);

/* "sampled 1.20 ms before the end". It needs a sample. */
char *moment_words_age(const struct last_moment *moment);
