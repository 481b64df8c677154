/* Finds the PyThreadStates in which a thread runs code. Other threads change the lists meanwhile.
 *
 * The hint is the address of the state that was found last. An odd hint says that the thread had
 * none, and holds the serial number of the state that was then the newest. */
#include "common/interpreter/cpython/walk.h"

enum {
    MAX_THREAD_STATES = 1 << 15
};

struct search {
    struct walker *walker;
    struct interpreter_thread *thread;
    uintptr_t interpreter;
    uintptr_t newest; /* the head of its states */
    bool is_main;
};

static uintptr_t field(const struct search *search, uint32_t offset)
{
    return word_at(search->walker->thread, offset);
}

static bool state_copy(const struct search *search, uintptr_t address)
{
    struct walker *walker = search->walker;
    /* Up to 3.12 a state ends with its root CFrame, and may be smaller than the copy. */
    size_t bytes = walker->python->thread_root_cframe;
    if (bytes == 0 || bytes > THREAD_BYTES)
        bytes = THREAD_BYTES;
    return read_bytes(walker->reader, walker->thread, address, bytes) &&
           field(search, walker->python->thread_interpreter) == search->interpreter;
}

static bool state_is_idle(const struct search *search, uintptr_t address)
{
    const struct cpython *python = search->walker->python;
    if (python->thread_frame)
        return !field(search, python->thread_frame);
    return field(search, python->thread_cframe) == address + python->thread_root_cframe;
}

static bool state_is_ours(const struct search *search)
{
    const struct cpython *python = search->walker->python;
    const struct interpreter_thread *thread = search->thread;
    if (python->thread_cframe && thread->stack_low < thread->stack_high) {
        uintptr_t cframe = field(search, python->thread_cframe);
        if (cframe >= thread->stack_low && cframe < thread->stack_high)
            return true;
        /* Up to 3.12, any thread borrows the state of the one that made a subinterpreter. */
        if (!search->is_main)
            return false;
    }
    /* The handle outlasts a fork that Python was not told of, which the tid does not. */
    if (thread->handle)
        return field(search, python->thread_handle) == thread->handle;
    return python->thread_tid && field(search, python->thread_tid) == (uintptr_t)thread->tid;
}

static void state_keep(const struct search *search, uintptr_t address)
{
    struct walker *walker = search->walker;
    const struct cpython *python = walker->python;
    struct thread_state *state = &walker->states[walker->state_count++];
    *state = (struct thread_state){.root_cframe = address + python->thread_root_cframe};
    if (python->thread_frame)
        state->frame = field(search, python->thread_frame);
    if (python->thread_cframe)
        state->cframe = field(search, python->thread_cframe);
    if (python->thread_cframe && python->thread_data_stack) {
        state->unused_start = field(search, python->thread_data_stack + 8);
        state->unused_end = field(search, python->thread_data_stack + 16);
    }
    search->thread->hint = address;
}

/* A freed state keeps its contents, but nothing links to it. */
static bool state_is_linked(const struct search *search, uintptr_t address)
{
    const struct walker *walker = search->walker;
    uintptr_t previous = field(search, walker->python->thread_previous);
    uintptr_t next;
    return address == search->newest ||
           (previous && read_word(walker->reader, &next, previous + walker->python->thread_next) &&
            next == address);
}

static uintptr_t hint_of_none(const struct search *search)
{
    return field(search, search->walker->python->thread_serial) << 1 | 1;
}

static bool hint_holds(const struct search *search)
{
    uintptr_t hint = search->thread->hint;
    if (hint & 1)
        return state_copy(search, search->newest) && hint == hint_of_none(search);
    if (!hint || !state_copy(search, hint) || state_is_idle(search, hint) ||
        !state_is_ours(search) || !state_is_linked(search, hint))
        return false;
    state_keep(search, hint);
    return true;
}

static bool list_search(const struct search *search, size_t *budget)
{
    struct walker *walker = search->walker;
    uintptr_t none = 0;
    for (uintptr_t at = search->newest; at; at = field(search, walker->python->thread_next)) {
        if (*budget == 0 || !state_copy(search, at))
            return false;
        --*budget;
        if (at == search->newest)
            none = hint_of_none(search);
        if (state_is_idle(search, at)) {
            none = 0; /* it may yet become this thread's */
        } else if (state_is_ours(search)) {
            state_keep(search, at);
            return true;
        }
    }
    /* 3.10 has no tids, so without a handle a miss may be that of the stack's range alone. */
    search->thread->hint = search->thread->handle || walker->python->thread_tid ? none : 0;
    return true;
}

bool cpython_states_find(struct walker *walker, struct interpreter_thread *thread)
{
    const struct cpython *python = walker->python;
    struct search search = {.walker = walker, .thread = thread};
    size_t budget = MAX_THREAD_STATES;
    walker->state_count = 0;
    if (!read_word(walker->reader, &search.interpreter,
                   python->runtime + python->runtime_interpreters))
        return false;
    for (size_t i = 0; search.interpreter; i++) {
        uintptr_t words[2];
        if (i == MAX_INTERPRETERS || walker->state_count == MAX_STATES ||
            !read_pair(walker->reader, words, search.interpreter + python->interpreter_next,
                       search.interpreter + python->interpreter_threads))
            return false;
        search.newest = words[1];
        search.is_main = !words[0]; /* the oldest comes last */
        if (search.is_main && hint_holds(&search))
            return true;
        uintptr_t hint = thread->hint;
        if (!list_search(&search, &budget))
            return false;
        if (!search.is_main)
            thread->hint = hint;
        search.interpreter = words[0];
    }
    return true;
}
