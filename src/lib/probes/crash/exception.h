/* Finds the C++ exception that made a thread abort. Safe in a signal handler. */
#pragma once

#include "common/format/fault.h"

#include <signal.h>

/* Sets the fault's `exception`, and for the standard errors its `message`, if there is one. */
void exception_capture(struct fault *fault, const ucontext_t *context);

/* Copies a string from an address that may be bad, cut to fit. */
void memory_copy_text(char *text, size_t capacity, uintptr_t address);
