/* Tells a thread that has nothing to do from one whose work is held up. A stack does not prove
 * either, so this decides the order of lists and never changes a figure. */
#pragma once

#include "tool/recording/model.h"

enum idle_verdict {
    IDLE_NO,
    IDLE_IF_OUTERMOST, /* if the thread has no other place that is as like its home */
    IDLE_IF_PARKED,    /* if the thread stayed there for nearly all of its time */
    IDLE_YES,
};

/* What a call waits for, as far as that matters here. */
enum idle_call {
    IDLE_CALL_WORK,   /* a lock, a disk, room to write */
    IDLE_CALL_CLIENT, /* accept or a signal */
    IDLE_CALL_EVENT,  /* epoll, poll or select */
    IDLE_CALL_EXIT,   /* of a thread or a child */
    IDLE_CALL_WAKE,   /* a condition, a semaphore or a futex */
    IDLE_CALL_SLEEP,
    IDLE_CALL_READ,
};

struct idle_place {
    enum idle_verdict verdict;
    uint32_t depth; /* of the function that waits, in the program's own frames: 1 at the root */
};

/* Whether the function's name says only that it waits, as `CondVar::TimedWait` does. */
bool frame_only_waits(const struct frame *frame);

struct idle_place idle_place_of(const struct stack *stack, enum idle_call call);
