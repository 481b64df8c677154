/* What becomes of the frames that a longjmp leaves. Safe in a signal handler. */
#pragma once

#include <stdint.h>

/* For just before the calling thread's stack pointer jumps to `sp`. */
void jump_prepare(uintptr_t sp);
