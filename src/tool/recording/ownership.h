/* Tells a program's own code from that of runtimes and dependencies. */
#pragma once

#include "tool/recording/model.h"

/* How well a frame says where the program was, worst first. */
enum ownership {
    OWNER_NONE, /* not a function */
    OWNER_RUNTIME,
    OWNER_DEPENDENCY, /* which is the whole program, if that was built from a registry */
    OWNER_USER_UNNAMED,
    OWNER_USER,
};

enum ownership frame_ownership(const struct frame *frame);

/* Whose source it is. Where the file's whole path is known, that decides and the name does not: a
 * program can have a write() of its own, or specialise std::hash. */
enum ownership frame_source_ownership(const struct frame *frame);

/* The same by the file of the first frame that it was seen in. */
enum ownership function_source_ownership(const struct function *function);

/* Whether the function only starts the program's own code, as main and a thread's first ones do. */
bool function_is_entry(const struct function *function);

/* Whether the frame is in the C library, the vDSO or Tacho's library. */
bool frame_is_in_system(const struct frame *frame);

/* Native code that has no source, such as libsqlite3, is a library to the user's interpreted code
 * that led to it. Returns the nearest frame of that code. Failing that, a library's nameless frame
 * gives way to the nearest interpreted one, and any other `chosen`, or NULL, is returned. */
const struct stack *stack_prefer_interpreted(const struct stack *chosen);
