/* Crashes, from a chunk's SECTION_FAULTS. */
#pragma once

#include "common/format/fault.h"
#include "tool/recording/model.h"

#include <glib.h>

struct crash_register {
    const char *name;
    uint64_t value;
};

/* A signal that ended a process, or whose handler never returned. */
struct crash {
    const struct crash *next; /* of another thread that faulted meanwhile, or of a handler */
    const struct process *process;
    const struct thread *thread; /* NULL if it had no slot */
    uint32_t tid;
    int64_t time_ns;
    int signal;
    const char *signal_name; /* "SIGSEGV" */
    const char *code;        /* "SEGV_MAPERR" */
    const char *cause;       /* "a write to 0x0, where nothing is mapped" */
    const char *message;     /* of a failed assertion or an exception; may be NULL, like the next */
    const char *exception;   /* the type of the C++ exception that was not caught */
    bool has_address;
    uint64_t address;
    bool has_sender;
    uint32_t sender_pid; /* 0 for one outside the process's namespace */
    uint32_t sender_uid;
    bool is_stack_overflow;
    bool was_handled; /* the program's own handler ran, and did not recover */

    const struct stack *stack; /* at the fault; never NULL */
    /* Of a very deep stack, `gap_frames` calls are left out below `gap_caller`. */
    uint64_t gap_frames;
    const struct stack *gap_caller; /* may be NULL */
    bool gap_is_recursion;          /* they repeat the calls just inside the gap */

    uint32_t register_count; /* 0 in a scrubbed recording */
    const struct crash_register *registers;
    const struct site *site; /* of the marker that stands for it among the events */
};

struct process_image;
struct pool;
struct reading;
struct sections;
struct stacks;

/* Learns the names of the frames, if the chunk has faults. Returns false if it is bad. */
bool crashes_add_symbols(struct stacks *stacks, const struct process_image *image,
                         struct sections *sections);

/* Adds the frames of a SECTION_FAULTS to a set. */
void crashes_collect_frames(struct cursor section, GHashTable *frames);

/* When the image's last fault came, or 0. */
uint64_t crashes_last_ticks(const struct process_image *image);

/* Sets the `crash` of the image's process, and its `signal` if that was unknown. */
void crashes_publish(struct process_image *image, struct pool *pool, struct stacks *stacks);

/* Gives each crash to the visitor, as a marker named "crash". */
void crash_markers_read(struct reading *reading, const struct process_image *image);

/* The innermost frame outside libc and the C++ runtime, or else the innermost. */
const struct frame *crash_culprit(const struct crash *crash);

/* "SIGSEGV in parse (parse.c:12): a write to 0x0, where nothing is mapped". The caller frees it. */
char *crash_summary(const struct crash *crash);
