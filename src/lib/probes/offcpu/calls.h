/* Names the system calls that can block. Recordings hold names, since numbers differ by processor.
 */
#pragma once

#include "common/format/wait.h"

/* A number below 0 stands for none: the thread is in a page fault, or stopped by a signal. */
void call_name(long number, char name[WAIT_CALL_BYTES]);
