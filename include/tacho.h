/* Tacho: a flight recorder and profiler for native Linux programs.
 *
 *     void parse(void)
 *     {
 *         TACHO_ZONE("parse");
 *         if (!cached)
 *             TACHO_MARK("cache miss");
 *     }
 *
 * Nothing is recorded until `tacho run`, the variable TACHO or tacho_start() asks for it. Define
 * TACHO_DISABLE to compile all of it to nothing, or TACHO_OPTIONAL to need no library and do
 * nothing until the process has loaded one. Needs C11 or C++17, with gcc or clang. Names that end
 * in an underscore serve the macros and are not for direct use.
 */
#ifndef TACHO_H
#define TACHO_H

#include <tacho/base.h>
#include <tacho/categories.h>
#include <tacho/contexts.h>
#include <tacho/control.h>
#include <tacho/counters.h>
#include <tacho/fibers.h>
#include <tacho/heap.h>
#include <tacho/ipc.h>
#include <tacho/markers.h>
#include <tacho/network.h>
#include <tacho/periodic.h>
#include <tacho/snapshots.h>
#include <tacho/threads.h>
#include <tacho/totals.h>
#include <tacho/zones.h>

#endif
