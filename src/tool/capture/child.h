/* Runs a program as a child and is transparent to job control: signals are forwarded to the
 * child, and when it stops, so does the parent. */
#pragma once

#include "tool/util/error.h"

#include <signal.h>

struct child {
    pid_t pid;
    sigset_t relayed;
    int wait_status;
    bool has_ended;
    bool stop_was_asked; /* of the whole job, since it last ran */
    int stop_signal;     /* 0 unless the child is stopped */
};

/* The child gets the caller's descriptors, signal dispositions and mask. From here on the caller's
 * signals are blocked, so none can end it before the recording is saved. Call it before starting a
 * thread. */
bool child_start(struct child *child, const char *path, char **arguments, char **environment,
                 GError **error);

/* Relays signals for up to `timeout_ns`, and sets has_ended and wait_status when it is time. */
void child_wait(struct child *child, int64_t timeout_ns);

/* As a shell gives it. */
int child_exit_status(const struct child *child);

/* Lets new interrupts end the caller again. */
void child_release_signals(const struct child *child);
