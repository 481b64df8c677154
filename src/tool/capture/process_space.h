/* The address space of another process, for unwinding its stacks from outside.
 *
 *     struct module_files *files = module_files_new(namer, recording);   once for a recording
 *     struct process_space *space = process_space_new(files, pid);
 *     process_space_refresh(space, &error);
 *     process_space_unwind(space, &registers, &stack, &trace);           for each sample
 *
 * Nothing here stops the process or writes to it. Frames are as in common/format/frame.h, with the
 * namer's ids. Code in no known module has FRAME_MODULE_NONE: it is generated, or its file cannot
 * be read, or it was mapped since the last refresh.
 *
 * Code goes by its .eh_frame or .debug_frame, and Go by its own tables. Anything else (JIT code,
 * and musl's libc, which is built without unwind data) goes by the frame pointer, and the callers
 * so found are kept only if they lead back to code with rules. Otherwise the trace ends there, with
 * STACK_NO_RULE. A stack that starts in such a library is searched for its caller: see
 * stack_scan.h.
 */
#pragma once

#include "common/unwind/walk.h"
#include "tool/capture/process_interpreter.h"

#include <glib.h>

struct process_space;

/* It has no mappings yet. After an exec, refresh it or make a new one. */
struct process_space *process_space_new(struct module_files *files, pid_t pid);

/* A copy, for a forked child. Makes no system call. */
struct process_space *process_space_fork(const struct process_space *parent, pid_t child);

void process_space_free(struct process_space *space);

/* Replaces the mappings by those in /proc/PID/maps. On failure, as when the process has exited,
 * they stay as they were. */
bool process_space_refresh(struct process_space *space, GError **error);

/* Adds an executable mapping, in place of whatever it overlaps, and opens its file. False if it is
 * no module that can be read. */
bool process_space_map(struct process_space *space, const struct mapping *mapping);

/* An address in a module's writable segment, as a frame; else 0. */
frame_t process_space_find_data(struct process_space *space, uint64_t address);

/* The interpreter among its modules, or NULL. It lasts until the mappings change. */
const struct interpreter *process_space_interpreter(struct process_space *space);

/* The module that has that interpreter's code. There must be one. */
uint32_t process_space_interpreter_module(struct process_space *space);

/* A sentence on an interpreter that cannot be read, or NULL. */
const char *process_space_interpreter_note(struct process_space *space);

/* Reads the process's memory as it is now. */
const struct process_reader *process_space_reader(struct process_space *space);

struct thread_registers {
    uint64_t pc;
    uint64_t general[ARCH_REGISTER_COUNT]; /* by DWARF number: the stack pointer is at ARCH_SP */
};

/* Part of a thread's stack, from its stack pointer or from below that. It may be empty. */
struct stack_copy {
    uint64_t start;
    const void *bytes;
    size_t size_bytes;
    /* Set this only if the thread has not run since its registers were taken. What the copy lacks
     * is then read from the process; otherwise the trace ends there, with STACK_UNREADABLE. */
    bool may_read_process;
};

/* From all the registers, as a perf sample or ptrace gives them. */
void process_space_unwind(struct process_space *space, const struct thread_registers *registers,
                          const struct stack_copy *stack, struct unwind_trace *trace);

/* From the last two numbers in /proc/TID/syscall. `pc` is inside the instruction that blocked: for
 * a system call, the kernel's less one. If the thread ran meanwhile, discard the trace. */
void process_space_unwind_blocked(struct process_space *space, uint64_t pc, uint64_t sp,
                                  const struct stack_copy *stack, struct unwind_trace *trace);
