/* Runs a seccomp filter's classic BPF program, to learn what the kernel would do with a system
 * call. The program need not be valid. Safe in a signal handler. */
#pragma once

#include <linux/filter.h>
#include <stddef.h>

/* From best to worst. */
enum verdict {
    VERDICT_ALLOW,
    VERDICT_ERROR,
    VERDICT_HARM, /* a kill, a trap, a word with another process, or no telling */
};

/* If `arguments` is NULL, the worst verdict for any six. */
__attribute__((visibility("hidden"))) enum verdict
seccomp_filter_run(const struct sock_filter *code, size_t length, long number,
                   const long *arguments);
