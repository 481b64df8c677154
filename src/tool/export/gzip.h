/* A stdio stream that compresses into another. */
#pragma once

#include <stdio.h>

/* fclose() on the result ends the gzip data and leaves `target` open. A failed write shows in
 * `target`. */
FILE *gzip_open(FILE *target);
