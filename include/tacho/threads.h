/* Naming threads, and looking at them from inside the program. Include <tacho.h> instead.
 *
 * While it records, Tacho finds every thread by itself. Until then it knows those that have called
 * a function of this header. All of them work on any thread, whether or not anything is recorded.
 * docs/threads.md has the rules for locks, signal handlers, fork and the end of a thread.
 */
#ifndef TACHO_THREADS_H
#define TACHO_THREADS_H

#include <tacho/base.h>

/* Never reused in a process, and never 0. In a forked child, the thread has a new one. */
typedef uint64_t tacho_thread_id;

/* The records that a thread has lost for one cause. */
typedef struct tacho_thread_loss {
    const char *cause; /* as reports name it; valid for good */
    uint64_t records;
} tacho_thread_loss;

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

    /* `cpu_ns`, divided as the kernel's ticks found the thread. */
    uint64_t user_ns;
    uint64_t system_ns;

    /* What it could not record, in all and for each cause that it has met. Records that were
     * overwritten before they were saved are not here: only a reader can count those. */
    uint64_t lost_records;
    const tacho_thread_loss *losses;
    size_t loss_count;

    bool is_excluded; /* if so, it is not sampled and gives no markers */
} tacho_thread_info;

/* All threads that there were at one moment. */
typedef struct tacho_thread_list {
    size_t size; /* as above */
    size_t count;
    const tacho_thread_info *const *threads;
} tacho_thread_list;

/* `thread`, its name and its losses are valid until the visitor returns, even if that thread ends
 * meanwhile. No lock is held, so a visitor may take its time and call anything. */
typedef void tacho_thread_visitor(const tacho_thread_info *thread, void *state);

/* The same, except that it holds the lock on `*data`: a pointer that the program keeps for that
 * thread, and that is NULL at first. */
typedef void tacho_thread_updater(const tacho_thread_info *thread, void **data, void *state);

typedef enum tacho_update_result {
    TACHO_UPDATE_NO_THREAD, /* it has ended, or never was */
    TACHO_UPDATE_DONE,
    TACHO_UPDATE_NESTED, /* the caller is inside an update already, of any thread */
    TACHO_UPDATE_BUSY    /* one other updater kept the lock for 2 s */
} tacho_update_result;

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

/* The id of the thread that the kernel knows as `tid`, the result of its gettid(). 0 if it has
 * ended, or Tacho does not know it. */
TACHO_API tacho_thread_id tacho_thread_find(int32_t tid);

/* Declares that the calling thread is idle until tacho_thread_wake(). Calls nest. */
TACHO_API void tacho_thread_sleep(void);
TACHO_API void tacho_thread_wake(void);

/* Calls `visit` once for each thread that lives throughout the call, and perhaps for those that
 * start or end during it. Returns how many calls it made. Waits for nobody, and holds nobody up. */
TACHO_API size_t tacho_threads_visit(tacho_thread_visitor *visit, void *state);

/* The same for one thread. Returns false if it has ended, or never was. `visit` may be NULL. */
TACHO_API bool tacho_thread_visit(tacho_thread_id id, tacho_thread_visitor *visit, void *state);

/* Copies all threads, while none can join or leave. The copy never changes and holds nobody up, so
 * read it for as long as you like, on any thread. NULL if there is no memory. */
TACHO_API const tacho_thread_list *tacho_thread_list_take(void);

/* NULL does nothing. */
TACHO_API void tacho_thread_list_free(const tacho_thread_list *list);

/* tacho_thread_exclude() or tacho_thread_include(), for any thread. The latest call wins, whoever
 * made it. Returns false if the thread has ended, or never was. */
TACHO_API bool tacho_thread_set_excluded(tacho_thread_id id, bool is_excluded);

/* False also if the thread has ended, or never was. */
TACHO_API bool tacho_thread_is_excluded(tacho_thread_id id);

TACHO_API tacho_update_result tacho_thread_update_begin_(tacho_thread_id id,
                                                         tacho_thread_updater *update, void *state,
                                                         bool *is_begun);
TACHO_API void tacho_thread_update_end_(void);

static inline void tacho_thread_update_leave_(const bool *is_begun)
{
    if (*is_begun)
        tacho_thread_update_end_();
}

/* Calls `update` for one thread, while no other update of that thread runs. The thread itself runs
 * on, and may end. An updater may call anything else, and may throw or end its own thread, but must
 * not leave by longjmp or switch fibers. */
static inline tacho_update_result tacho_thread_update(tacho_thread_id id,
                                                      tacho_thread_updater *update, void *state)
{
    bool is_begun __attribute__((cleanup(tacho_thread_update_leave_))) = false;
    return tacho_thread_update_begin_(id, update, state, &is_begun);
}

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

static inline tacho_thread_id tacho_thread_find(int32_t tid)
{
    (void)tid;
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

static inline const tacho_thread_list *tacho_thread_list_take(void)
{
    return TACHO_NULL_;
}

static inline void tacho_thread_list_free(const tacho_thread_list *list)
{
    (void)list;
}

static inline bool tacho_thread_set_excluded(tacho_thread_id id, bool is_excluded)
{
    (void)id;
    (void)is_excluded;
    return false;
}

static inline bool tacho_thread_is_excluded(tacho_thread_id id)
{
    (void)id;
    return false;
}

static inline tacho_update_result tacho_thread_update(tacho_thread_id id,
                                                      tacho_thread_updater *update, void *state)
{
    (void)id;
    (void)update;
    (void)state;
    return TACHO_UPDATE_NO_THREAD;
}

#define TACHO_THREAD_SCOPE_(begin, end) (void)(false && ((void)(begin), true))

#endif

/* The calling thread is registered, or asleep, from here to the end of the scope. */
#define TACHO_THREAD(name) TACHO_THREAD_SCOPE_(tacho_thread_register(name), tacho_thread_unregister)
#define TACHO_THREAD_SLEEP() TACHO_THREAD_SCOPE_(tacho_thread_sleep(), tacho_thread_wake)

#endif
