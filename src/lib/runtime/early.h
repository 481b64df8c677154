/* Starting before every other constructor, libc's included. */
#pragma once

#include <stdbool.h>

/* Does what the recorder needs of libc's constructor. Returns false, and changes nothing, if the
 * start must wait for its usual turn. */
bool early_start_prepare(char **argv, char **environment);
