/* Puts a handler before a library's function, in a process that is running.
 *
 * An exported wrapper is passed by whenever the loader looks elsewhere first, and exports a name
 * that the program may test for. Here the function's own entry in its library's symbol table is
 * pointed at a stub instead, and so is every reference that is bound already. Whatever the loader
 * would have bound to that function, now or later, lazily, with RTLD_DEEPBIND or for dlsym(), then
 * reaches the handler, which calls that same function. Nothing is ever undone.
 *
 * Only for functions of up to six integer arguments, in modules that are never unloaded. Tacho's
 * own references stay as they are. Under the profiler's lock, and not in a signal handler.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

#define REBOUND_PARAMETERS \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f
#define REBOUND_ARGUMENTS a, b, c, d, e, f

/* The stub jumps here with the caller's arguments and return address. Those take every integer
 * register that C can name, so `token` carries the bits of the address of its struct rebinding. */
typedef uintptr_t rebind_handler(REBOUND_PARAMETERS, double token);

struct rebinding {
    rebind_handler *handler;
    uintptr_t (*real)(REBOUND_PARAMETERS);
    const void *context;
    bool is_outer_only; /* calls from the `inner` modules of rebind_finish() pass the handler by */
};

static inline const struct rebinding *rebinding_of(double token)
{
    union {
        double token;
        const struct rebinding *rebinding;
    } bits = {token};
    return bits.rebinding;
}

/* Does nothing if the module lacks the name. `real` is filled in. Names of one function share the
 * first one's handler, so that their addresses stay equal. */
void rebind_export(const struct link_map *module, const char *name, struct rebinding rebinding);

/* Turns the references that are bound already. `inner` ends with NULL, and `preload` is the library
 * of Tacho's wrappers. Returns false if anything since the first rebind_export() has failed. */
bool rebind_finish(const struct link_map *const *inner, const struct link_map *preload);

bool rebind_covers(const void *function);

#pragma GCC visibility pop
