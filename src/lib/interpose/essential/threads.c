/* Sees threads start, so that even the shortest is sampled, and sees them renamed. */
#include "lib/interpose/essential/wrap.h"

#include <errno.h>
#include <pthread.h>
#include <threads.h>

REAL(pthread_create)
REAL(thrd_create)
REAL(pthread_setname_np)

static __attribute__((noinline)) void thread_introduce(struct thread_start *start)
{
    tacho_runtime_hooks_.thread_created(start);
    tacho_runtime_hooks_.mask_conceal();
}

/* These two end in a tail call, so that they are in no stack. */

static void *thread_main(void *pointer)
{
    struct thread_start start = *(struct thread_start *)pointer;
    thread_introduce(pointer);
    return ((void *(*)(void *))start.routine)(start.argument);
}

static int c11_thread_main(void *pointer)
{
    struct thread_start start = *(struct thread_start *)pointer;
    thread_introduce(pointer);
    return ((thrd_start_t)start.routine)(start.argument);
}

extern __attribute__((weak)) char sanitizer_wrapper[] __asm__("__interceptor_pthread_create");

struct creation {
    struct thread_start *start; /* NULL if the thread is not recorded from its start */
    bool was_concealed;
};

/* The new thread inherits the mask that the program set. */
static struct creation creation_begin(struct thread_start *start, void *routine, void *argument)
{
    if (start != NULL) {
        start->routine = routine;
        start->argument = argument;
    }
    return (struct creation){start, tacho_runtime_hooks_.mask_reveal()};
}

static int creation_end(struct creation creation, int error)
{
    _Static_assert(thrd_success == 0, "both kinds of result are 0 on success");
    if (creation.was_concealed)
        tacho_runtime_hooks_.mask_conceal();
    if (error == 0)
        tacho_runtime_hooks_.thread_spawned();
    else if (creation.start != NULL)
        tacho_runtime_hooks_.thread_start_free(creation.start);
    return error;
}

WRAPPER int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                           void *(*routine)(void *), void *argument)
{
    /* A sanitizer that was called first has passed its own routine, before which nothing may run.
     */
    bool is_sanitizers = sanitizer_wrapper != NULL &&
                         module_is_shared_by(sanitizer_wrapper, routine) &&
                         module_is_shared_by(sanitizer_wrapper, __builtin_return_address(0));
    struct thread_start *start =
        is_sanitizers
            ? NULL
            : tacho_runtime_hooks_.thread_creating(routine, (uintptr_t)__builtin_dwarf_cfa());
    struct creation creation = creation_begin(start, routine, argument);
    int error;
    do
        error = start != NULL ? real_pthread_create()(thread, attributes, thread_main, start)
                              : real_pthread_create()(thread, attributes, routine, argument);
    while (error == EAGAIN && tacho_runtime_hooks_.service_yield_slot());
    return creation_end(creation, error);
}

/* libc's reaches pthread_create by an inner call. */
WRAPPER int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    struct thread_start *start =
        tacho_runtime_hooks_.thread_creating(routine, (uintptr_t)__builtin_dwarf_cfa());
    struct creation creation = creation_begin(start, routine, argument);
    return creation_end(creation, start != NULL ? real_thrd_create()(thread, c11_thread_main, start)
                                                : real_thrd_create()(thread, routine, argument));
}

WRAPPER int pthread_setname_np(pthread_t thread, const char *name)
{
    int error = real_pthread_setname_np()(thread, name);
    /* libc tells another thread's id only as part of its CPU clock: see thread_cpu_clock(). */
    clockid_t clock;
    if (error == 0 && pthread_getcpuclockid(thread, &clock) == 0)
        tacho_runtime_hooks_.thread_renamed(~(clock >> 3), name);
    return error;
}
