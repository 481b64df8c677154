/* Finds the GIL that a wait is for, and its holder. Safe in a signal handler. */
#include "common/interpreter/cpython/cpython.h"
#include "common/interpreter/cpython/layout.h"

#include <pthread.h>

/* After `locked` and a counter come cond, mutex, switch_cond and switch_mutex. */
enum {
    LOCKED_TO_COND_BYTES = 16,
    WAITED_BYTES = 2 * (sizeof(pthread_cond_t) + sizeof(pthread_mutex_t)),
};

static bool gil_describe(const struct cpython *python, const struct process_reader *reader,
                         uintptr_t gil, uintptr_t address, struct interpreter_lock *lock)
{
    uintptr_t start = gil + python->gil_locked + LOCKED_TO_COND_BYTES;
    if (!gil || address - start >= WAITED_BYTES)
        return false;
    *lock = (struct interpreter_lock){.name = "GIL", .start = start, .end = start + WAITED_BYTES};

    uintptr_t state[2];
    uintptr_t ids[2];
    if (read_pair(reader, state, gil + python->gil_locked, gil + python->gil_holder) &&
        (int32_t)state[0] > 0 && state[1] &&
        read_pair(reader, ids, state[1] + python->thread_handle, state[1] + python->thread_tid)) {
        lock->holder_handle = ids[0];
        lock->holder_tid = python->thread_tid ? (pid_t)ids[1] : 0;
    }
    return true;
}

bool cpython_lock_find(const struct interpreter *interpreter, const struct process_reader *reader,
                       uintptr_t address, struct interpreter_lock *lock)
{
    const struct cpython *python = cpython_of(interpreter);
    if (python->runtime_gil)
        return gil_describe(python, reader, python->runtime + python->runtime_gil, address, lock);

    uintptr_t at;
    if (!read_word(reader, &at, python->runtime + python->runtime_interpreters))
        return false;
    for (size_t i = 0; at && i < MAX_INTERPRETERS; i++) {
        uintptr_t words[2];
        if (!read_pair(reader, words, at + python->interpreter_gil, at + python->interpreter_next))
            return false;
        if (gil_describe(python, reader, words[0], address, lock))
            return true;
        at = words[1];
    }
    return false;
}
