/* Runs a program as a child and is transparent to job control: signals are forwarded to the
 * child, and when it stops, so does the parent. The caller becomes a subreaper, so orphans among
 * the descendants become its children, and are reaped here as init would. */
#pragma once

#include "tool/util/error.h"

#include <signal.h>
#include <stdint.h>

struct child {
    pid_t pid;
    sigset_t relayed;
    int wait_status;
    bool has_ended;
    bool stop_was_asked;  /* of the whole job, since it last ran */
    int stop_signal;      /* 0 unless the child is stopped */
    bool was_interrupted; /* a signal has asked the job to end */
    uint64_t cpu_ns;      /* once it has ended; with the descendants that it waited for */
    int hold_fd;

    /* Told of each child's end while /proc still has it. May be NULL. */
    void (*on_end)(void *state, pid_t pid, int wait_status);
    void *state;
};

/* The child gets the caller's descriptors, signal dispositions and mask. From here on the caller's
 * signals are blocked, so none can end it before the recording is saved. Call it before starting a
 * thread. The child waits before its exec, for one of the next two. */
bool child_start(struct child *child, const char *path, char **arguments, char **environment,
                 GError **error);

/* Returns once the exec is over, and fails if that did. */
bool child_release(struct child *child, const char *path, GError **error);
void child_cancel(struct child *child);

/* Relays signals for up to `timeout_ns`, and sets has_ended and wait_status when it is time. After
 * that, signals go to nobody else. */
void child_wait(struct child *child, int64_t timeout_ns);

/* The pid_t of each of the caller's children that has not ended. */
GArray *child_list_orphans(void);

/* How many CPUs a child may run on, unless it chooses others. 0 if unknown. */
uint32_t child_cpu_count(void);

/* As a shell gives it. */
int child_exit_status(const struct child *child);

/* Lets new interrupts end the caller again. */
void child_release_signals(const struct child *child);
