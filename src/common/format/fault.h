/* A crash: the signal, and the registers and stack of the thread that took it.
 *
 * Faults are kept in the pool, where no ring can overwrite them. One that the program's own handler
 * recovers from is taken back, and its record is used again.
 */
#pragma once

#include "common/format/entries.h"
#include "common/format/frame.h"

enum {
    FAULT_CAPACITY = 8,         /* threads that can fault at once */
    FAULT_REGISTER_COUNT = 33,  /* by DWARF number, and then the pc */
    FAULT_INNER_FRAMES = 192,   /* a deeper stack keeps these, */
    FAULT_OUTER_FRAMES = 48,    /* and these */
    FAULT_MESSAGE_BYTES = 1024, /* with its NUL, like the next */
    FAULT_EXCEPTION_BYTES = 256,
};

/* Stored: only append. */
enum fault_state {
    FAULT_FREE = 0,
    FAULT_WRITING = 1,
    FAULT_HANDLING = 2, /* the program's handler has not returned */
    FAULT_HANDLED = 3,  /* that handler ended the process */
    FAULT_FATAL = 4,    /* the signal's default action ended the process */
};

/* Stored: only append. */
enum fault_access {
    ACCESS_UNKNOWN = 0,
    ACCESS_READ = 1,
    ACCESS_WRITE = 2,
    ACCESS_EXECUTE = 3,
};

/* Stored as the uints of an entry, in this order: only append. */
struct fault_facts {
    uint64_t thread_id; /* 0 if the thread has no slot */
    uint64_t tid;
    uint64_t ticks;
    uint64_t signal;
    uint64_t code;    /* si_code, as an int64_t */
    uint64_t address; /* si_addr, if the kernel raised the signal */
    uint64_t access;  /* enum fault_access */
    uint64_t sender_pid;
    uint64_t sender_uid;
    uint64_t system_call; /* for a seccomp filter's SIGSYS */
    uint64_t is_stack_overflow;
    uint64_t gap_depth;        /* the count of frames outside the gap, on its outer side */
    uint64_t gap_frames;       /* frames left out of the middle of a deep stack */
    uint64_t gap_is_recursion; /* they are whole repeats of the frames just inside the gap */
};

struct fault {
    uint32_t older; /* constant once it is in the list */
    _Atomic uint32_t state;
    _Atomic uint64_t sequence; /* rises as the record is claimed; recheck it after a copy */
    struct fault_facts facts;
    uint32_t register_count;
    uint32_t frame_count;
    uint64_t stack_end;
    uint64_t registers[FAULT_REGISTER_COUNT];
    frame_t frames[FAULT_INNER_FRAMES + FAULT_OUTER_FRAMES]; /* outermost first */
    char message[FAULT_MESSAGE_BYTES];     /* libc's reason to abort, or the exception's what() */
    char exception[FAULT_EXCEPTION_BYTES]; /* the mangled name of a C++ exception's type */
};

/* An entry of SECTION_FAULTS. */
struct fault_entry {
    uint64_t state;
    struct fault_facts facts;
    struct cursor registers; /* uints */
    struct cursor stack;     /* a field of common/format/record.h that keeps no frames */
    struct cursor message;
    struct cursor exception;
};

ENTRY_FUNCTIONS(fault_entry, 4)
