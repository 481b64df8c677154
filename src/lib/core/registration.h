/* What a thread has said about itself. It is the thread's alone, and outlasts a fork. */
#pragma once

#include "lib/core/thread.h"

/* Gives it to the calling thread's new entry in the registry. */
void registration_restore(struct live_thread *thread);
