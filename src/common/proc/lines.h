/* Reads a file of /proc line by line, without allocating. */
#pragma once

#include <stdbool.h>

/* Returns true at the first line for which `match` does. Gives up after 1 MiB, which is some 7,000
 * sockets, and at a line of over 4 KiB. */
bool proc_lines_search(int directory, const char *path,
                       bool (*match)(void *state, const char *line), void *state);
