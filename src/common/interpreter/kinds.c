/* The kinds of interpreter, and the dispatch to them. */
#include "common/interpreter/interpreter.h"

#include "common/interpreter/cpython/cpython.h"

static const struct interpreter_methods kinds[] = {
    {"Python", cpython_find, cpython_walk, cpython_lock_find},
};

enum interpreter_match interpreter_find(struct interpreter *interpreter,
                                        const struct module_exports *exports,
                                        const struct process_reader *reader,
                                        char note[INTERPRETER_NOTE_BYTES])
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        enum interpreter_match match = kinds[i].find(interpreter, exports, reader, note);
        if (match == INTERPRETER_FOUND)
            interpreter->methods = &kinds[i];
        if (match != INTERPRETER_NONE)
            return match;
    }
    return INTERPRETER_NONE;
}

enum stack_end interpreter_walk(const struct interpreter *interpreter,
                                struct interpreter_walk *walk)
{
    return interpreter->methods ? interpreter->methods->walk(interpreter, walk) : STACK_COMPLETE;
}

bool interpreter_lock_find(const struct interpreter *interpreter,
                           const struct process_reader *reader, uintptr_t address,
                           struct interpreter_lock *lock)
{
    return interpreter->methods &&
           interpreter->methods->lock_find(interpreter, reader, address, lock);
}
