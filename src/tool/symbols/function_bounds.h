/* Where functions start and end according to .eh_frame, which stripping leaves in place. */
#pragma once

#include <gelf.h>

#include "tool/symbols/ranges.h"

/* Sealed ranges without values. `elf` may be NULL. */
GArray *function_bounds_read(Elf *elf);
