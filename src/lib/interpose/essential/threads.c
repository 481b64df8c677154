/* Sees threads start, so that even the shortest is sampled, and sees them renamed. */
#include "lib/interpose/essential/wrap.h"

#include <pthread.h>
#include <stdlib.h>

REAL(pthread_create)
REAL(pthread_setname_np)

struct thread_start {
    void *(*routine)(void *);
    void *argument;
    struct thread_origin origin;
};

/* Programs block every signal in their workers to steer signals elsewhere, not to keep ours out. */
static void sampler_signal_unblock(void)
{
    int signal = tacho_runtime_hooks_.signal();
    sigset_t set;
    if (signal == 0 || pthread_sigmask(SIG_BLOCK, NULL, &set) != 0 || !set_is_blanket(&set, signal))
        return;
    sigemptyset(&set);
    sigaddset(&set, signal);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static __attribute__((noinline)) void thread_introduce(struct thread_start *start)
{
    tacho_runtime_hooks_.thread_created(start->origin);
    tacho_runtime_hooks_.mask_conceal();
    sampler_signal_unblock();
    free(start);
}

/* Ends in a tail call, so that it is in no stack. */
static void *thread_main(void *pointer)
{
    struct thread_start start = *(struct thread_start *)pointer;
    thread_introduce(pointer);
    return start.routine(start.argument);
}

extern __attribute__((weak)) char sanitizer_wrapper[] __asm__("__interceptor_pthread_create");

/* The new thread inherits the mask that the program set. */
static int thread_create(pthread_t *thread, const pthread_attr_t *attributes,
                         void *(*routine)(void *), void *argument)
{
    bool was_concealed = tacho_runtime_hooks_.mask_reveal();
    int error = real_pthread_create()(thread, attributes, routine, argument);
    if (was_concealed)
        tacho_runtime_hooks_.mask_conceal();
    if (error == 0)
        tacho_runtime_hooks_.thread_spawned();
    return error;
}

WRAPPER int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                           void *(*routine)(void *), void *argument)
{
    /* A sanitizer that was called first has passed its own routine, before which nothing may run.
     */
    if (sanitizer_wrapper != NULL && module_is_shared_by(sanitizer_wrapper, routine) &&
        module_is_shared_by(sanitizer_wrapper, __builtin_return_address(0)))
        return thread_create(thread, attributes, routine, argument);

    struct thread_origin origin =
        tacho_runtime_hooks_.thread_creating(routine, (uintptr_t)__builtin_dwarf_cfa());
    struct thread_start *start = origin.parent_id != 0 ? malloc(sizeof *start) : NULL;
    if (start == NULL)
        return thread_create(thread, attributes, routine, argument);

    *start = (struct thread_start){routine, argument, origin};
    int error = thread_create(thread, attributes, thread_main, start);
    if (error != 0)
        free(start);
    return error;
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
