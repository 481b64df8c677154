/* What a waiting thread waits for. */
#pragma once

#include "tool/recording/model.h"

enum wait_kind {
    WAIT_LOCK,  /* a mutex, a read-write lock or a file lock */
    WAIT_IO,    /* a file, pipe or socket, or a page fault */
    WAIT_SLEEP, /* a time to pass */
    WAIT_EVENT, /* new work, as an event loop does in epoll, poll, select or accept */
    WAIT_OTHER, /* a condition, a semaphore, a thread, a child, a signal, or something unknown */
    WAIT_KIND_COUNT
};

/* For a sample whose state is SAMPLE_WAIT. Goes by its system call and its innermost functions. */
enum wait_kind wait_kind_of(const struct sample_event *sample);

/* The stack from the function that asked to wait, without the libraries' frames inside it. */
const struct stack *stack_skip_waiting(const struct stack *stack);

/* "lock", "io", "sleep", "event" or "other" */
const char *wait_kind_name(enum wait_kind kind);

/* A constant that stands for the sample's state among function names: "[wait: lock]" or
 * "[runnable]". NULL on the CPU. */
const char *sample_state_label(const struct sample_event *sample);
