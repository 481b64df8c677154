/* Finds the interpreter among another process's modules, and copies a thread's frames from it. */
#pragma once

#include "common/interpreter/interpreter.h"
#include "tool/capture/module_files.h"

struct remote_reader {
    struct process_reader reader;
    pid_t pid;
};

struct remote_reader remote_reader_make(pid_t pid);

/* As interpreter_find(). What the process has not mapped yet, or withholds, is read from the file.
 */
enum interpreter_match module_interpreter_find(struct interpreter *interpreter,
                                               struct module_file *file, uintptr_t bias, pid_t pid,
                                               char note[INTERPRETER_NOTE_BYTES]);

enum {
    INTERPRETED_COPY_BYTES = 128 << 10
};

/* A thread's interpreted frames with their texts, innermost first. It holds no pointers. */
struct interpreted_copy {
    enum stack_end end;
    size_t size_bytes;
    uint8_t bytes[INTERPRETED_COPY_BYTES];
};

/* The thread must not run meanwhile, or else the copy be discarded. Safe in the child of a fork. */
void interpreted_copy_take(struct interpreted_copy *copy, const struct interpreter *interpreter,
                           const struct process_reader *reader, struct interpreter_thread *thread,
                           size_t max_frames);

/* Start `offset` at 0. False after the last frame. */
bool interpreted_copy_next(const struct interpreted_copy *copy, size_t *offset,
                           struct interpreted_frame *frame);
