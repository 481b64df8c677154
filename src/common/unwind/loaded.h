/* Names every loaded module, including those that no stack has run through. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Does little unless the loader's list has changed since `*digest`, which starts as 0. Stops once
 * `has_room` says no. Takes no lock and never faults, but is not for signal handlers. */
void loaded_modules_name(uint64_t *digest, bool (*has_room)(void));
