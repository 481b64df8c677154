/* What the unwinder's tests share: a namer that remembers, and a place for each thread's last walk.
 */
#pragma once

#include "lib/core/unwind/unwind.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>

#include <cmocka.h>

/* Keeps the call before it from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")
#define NOINLINE __attribute__((noinline))

extern _Thread_local struct unwind_bounds bounds;
extern struct unwind_trace trace;

/* A cmocka group setup. */
int unwinder_start(void **state);

const struct module_identity *identity_of(frame_t frame);

/* Whether a frame is this run-time address, going by the loader's own account. */
bool frame_is_at(frame_t frame, uintptr_t pc);

void handler_install(int number, void (*handler)(int, siginfo_t *, void *), int flags);

/* Maps memory between two unreadable pages. */
char *guarded_map(size_t size_bytes);
