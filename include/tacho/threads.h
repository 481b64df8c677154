/* Naming threads, and looking at them from inside the program. Include <tacho.h> instead.
 *
 * While it records, Tacho finds every thread by itself. Until then it knows those that have called
 * a function of this header. All of them work on any thread, whether or not anything is recorded.
 */
#ifndef TACHO_THREADS_H
#define TACHO_THREADS_H

#include <tacho/base.h>

/* Never reused in a process, and never 0. In a forked child, the thread has a new one. */
typedef uint64_t tacho_thread_id;

/* A copy of what is known of a thread. Later versions add members at the end, and `size` says how
 * many bytes this version of the library has filled. */
typedef struct tacho_thread_info {
    size_t size;

    /* Constant. */
    tacho_thread_id id;
    tacho_thread_id parent_id; /* 0 unless `tacho run` saw the thread being created */
    uint64_t start_ns;         /* when Tacho learned of it, on CLOCK_MONOTONIC */
    int32_t tid;               /* the kernel's */
    bool is_main;

    /* Atomic: each was true at some moment of the visit. */
    bool is_registered;
    bool is_sleeping;
    bool is_sampled;
    bool gives_markers;
    uint64_t cpu_ns;

    /* Changed under the thread's lock, so never half of one name and half of another. */
    const char *name;
} tacho_thread_info;

/* `thread` and its name are valid until the visitor returns, even if that thread ends meanwhile. No
 * lock is held, so a visitor may take its time and call anything. */
typedef void tacho_thread_visitor(const tacho_thread_info *thread, void *state);

#ifndef TACHO_DISABLE

/* Names the calling thread, in up to 63 bytes, and returns its id. Calls nest, and the outermost
 * one's name stays. NULL and "" keep the name that the thread has. */
TACHO_API tacho_thread_id tacho_thread_register(const char *name);

/* Undoes one tacho_thread_register(); one too many does nothing. The thread is still recorded, and
 * keeps its name until it is given another. A thread may end without it. */
TACHO_API void tacho_thread_unregister(void);

/* Changes the calling thread's name, registered or not. */
TACHO_API void tacho_thread_rename(const char *name);

/* The ids of the calling thread and of the process's first. 0 if there is no room for it. */
TACHO_API tacho_thread_id tacho_thread_self(void);
TACHO_API tacho_thread_id tacho_thread_main(void);

/* Declares that the calling thread is idle until tacho_thread_wake(). Calls nest. */
TACHO_API void tacho_thread_sleep(void);
TACHO_API void tacho_thread_wake(void);

/* Calls `visit` once for each thread that lives throughout the call, and perhaps for those that
 * start or end during it. Returns how many calls it made. Waits for nobody, and holds nobody up. */
TACHO_API size_t tacho_threads_visit(tacho_thread_visitor *visit, void *state);

/* The same for one thread. Returns false if it has ended, or never was. `visit` may be NULL. */
TACHO_API bool tacho_thread_visit(tacho_thread_id id, tacho_thread_visitor *visit, void *state);

static inline void tacho_thread_scope_end_(void (*const *end)(void))
{
    (*end)();
}

#define TACHO_THREAD_SCOPE_(begin, end)                        \
    void (*const TACHO_JOIN_(tacho_scope_, __COUNTER__))(void) \
        __attribute__((cleanup(tacho_thread_scope_end_), unused)) = ((void)(begin), end)

#else

static inline tacho_thread_id tacho_thread_register(const char *name)
{
    (void)name;
    return 0;
}

static inline void tacho_thread_unregister(void)
{
}

static inline void tacho_thread_rename(const char *name)
{
    (void)name;
}

static inline tacho_thread_id tacho_thread_self(void)
{
    return 0;
}

static inline tacho_thread_id tacho_thread_main(void)
{
    return 0;
}

static inline void tacho_thread_sleep(void)
{
}

static inline void tacho_thread_wake(void)
{
}

static inline size_t tacho_threads_visit(tacho_thread_visitor *visit, void *state)
{
    (void)visit;
    (void)state;
    return 0;
}

static inline bool tacho_thread_visit(tacho_thread_id id, tacho_thread_visitor *visit, void *state)
{
    (void)id;
    return tacho_threads_visit(visit, state) != 0;
}

#define TACHO_THREAD_SCOPE_(begin, end) (void)(false && ((void)(begin), true))

#endif

/* The calling thread is registered, or asleep, from here to the end of the scope. */
#define TACHO_THREAD(name) TACHO_THREAD_SCOPE_(tacho_thread_register(name), tacho_thread_unregister)
#define TACHO_THREAD_SLEEP() TACHO_THREAD_SCOPE_(tacho_thread_sleep(), tacho_thread_wake)

#endif
