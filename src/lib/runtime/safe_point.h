/* What a process with no service thread does on the program's own threads, at moments when they are
 * in Tacho's code anyway. No thread is ever woken for it. */
#pragma once

#include "lib/core/recorder.h"

/* Takes a waiting request, makes the checks that are due, and starts the service thread if that has
 * become necessary, as far as each is safe at this point. Keeps errno. */
void safe_point_pass(enum safe_point point);
