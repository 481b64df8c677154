/* The files that load Tacho into a program, relative to its lib/. */
#pragma once

#define PRELOAD_LIBRARY "/libtacho-preload.so"

/* glibc's loader puts its own architecture in place of the token. musl's does not, finds no such
 * file, and goes on in silence. */
#define PRELOAD_SHIM "/tacho/${PLATFORM}.so"
