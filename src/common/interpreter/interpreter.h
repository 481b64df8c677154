/* What the recorders ask of an interpreter in a process: its frames, and who holds its global lock.
 *
 * All that is read of the process goes through a function that the caller gives, so the same code
 * serves inside and outside, and memory in mid-change cannot fault. Nothing here allocates, locks
 * or writes to the process; it is as safe in a signal handler as that function.
 */
#pragma once

#include "common/format/frame.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>
#include <sys/uio.h>

struct process_reader {
    /* Copies the pieces one after another, up to the first that cannot be read. Returns the bytes
     * copied. There are at most READER_MAX_PIECES. */
    size_t (*gather)(const struct process_reader *reader, void *to, const struct iovec *pieces,
                     size_t count);
};

struct module_exports {
    /* The run-time address of a name that the module defines, or 0. */
    uintptr_t (*find)(const struct module_exports *exports, const char *name);
    const char *path;
};

enum {
    READER_MAX_PIECES = 256,
    INTERPRETER_NOTE_BYTES = 256,
    INTERPRETER_SCRATCH_BYTES = 32 << 10,
};

/* Holds no pointer into the caller's memory but to constants, so a copy serves a forked child. It
 * does not change once found. */
struct interpreter {
    const struct interpreter_methods *methods; /* NULL for none */
    uint64_t state[64];
};

enum interpreter_match {
    INTERPRETER_NONE,
    INTERPRETER_FOUND,
    INTERPRETER_UNKNOWN, /* a version or build that cannot be read, as `note` says in a sentence */
};

/* Whether the module is an interpreter, which need not have started yet. A module that is none
 * costs one lookup for each kind of interpreter, and no read. */
enum interpreter_match interpreter_find(struct interpreter *interpreter,
                                        const struct module_exports *exports,
                                        const struct process_reader *reader,
                                        char note[INTERPRETER_NOTE_BYTES]);

struct interpreter_thread {
    pid_t tid;        /* in the process's own PID namespace */
    uintptr_t handle; /* its pthread_t, or 0 if unknown */
    /* The part of its native stack that is in use, as far as the caller knows it. */
    uintptr_t stack_low;
    uintptr_t stack_high;
    uintptr_t hint; /* start it at 0; keeping it between walks saves a search */
};

struct interpreted_frame {
    /* An address in the native frame that runs it: it goes under the innermost native frame whose
     * CFA is higher. 0 if unknown. */
    uintptr_t sp;
    const char *name; /* qualified. Both are UTF-8, and last only during the visit */
    const char *file;
    uint32_t first_line;
    uint32_t line; /* 0 if unknown */
};

struct interpreter_walk {
    const struct process_reader *reader;
    struct interpreter_thread *thread;
    void *scratch; /* INTERPRETER_SCRATCH_BYTES, aligned to 8 */
    /* Innermost first. False ends the walk, with STACK_TOO_DEEP. */
    bool (*visit)(struct interpreter_walk *walk, const struct interpreted_frame *frame);
};

/* The thread must not run meanwhile, or else the result be discarded. One that runs no interpreted
 * code has a complete stack of no frames. After STACK_UNREADABLE those visited are right, but their
 * callers are missing. */
enum stack_end interpreter_walk(const struct interpreter *interpreter,
                                struct interpreter_walk *walk);

struct interpreter_lock {
    const char *name; /* "GIL" */
    /* Threads that want it wait on condition variables and futexes from `start` to `end`. */
    uintptr_t start;
    uintptr_t end;
    pid_t holder_tid;        /* 0 if it is free, or only the handle is known */
    uintptr_t holder_handle; /* a pthread_t; 0 if it is free */
};

/* The global lock that a wait on `address` is for. False if it is for none. */
bool interpreter_lock_find(const struct interpreter *interpreter,
                           const struct process_reader *reader, uintptr_t address,
                           struct interpreter_lock *lock);

/* One kind of interpreter. */
struct interpreter_methods {
    const char *language; /* "Python" */
    typeof(interpreter_find) *find;
    typeof(interpreter_walk) *walk;
    typeof(interpreter_lock_find) *lock_find;
};
