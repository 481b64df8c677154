/* Saves what can be saved of a library that the program loads, whose file may be gone a moment
 * later: its identity, and under `tacho run` the file itself. */
#pragma once

/* `code` is in a library whose constructors have not run yet. The caller holds the loader's lock,
 * or the program is still starting. Keeps errno.
 *
 * Returns the library's own __gmon_start__ if it has one and came by dlopen(); else NULL. */
void *loads_note(const void *code);
