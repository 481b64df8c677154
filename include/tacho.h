/* Tacho's C interface, for C11 and C++17. Define TACHO_DISABLE to compile all of it to nothing. */
#ifndef TACHO_H
#define TACHO_H

#include <tacho/control.h>
#include <tacho/markers.h>
#include <tacho/zones.h>

#endif
