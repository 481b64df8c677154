/* Copies marker types into the catalogue. */
#pragma once

#include <tacho/marker_types.h>

/* The caller's version of the struct as this one. NULL gives zeroes. */
tacho_marker_type marker_type_read(const tacho_marker_type *given);

/* Returns its id, or 0 if there is no room. */
uint32_t marker_type_intern(const tacho_marker_type *type);
