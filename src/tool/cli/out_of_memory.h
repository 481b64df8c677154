/* Makes running out of memory a message and exit status 1, wherever it happens. */
#pragma once

void out_of_memory_guard_install(void);
