/* Programs with a malloc of their own, which ends them if a signal handler calls it. */
#include "work.h"

#include <dlfcn.h>
#include <glob.h>
#include <tacho.h>
#include <unistd.h>

void *__libc_malloc(size_t size); /* NOLINT(*-identifier) */

static _Thread_local volatile bool is_allocating;
static _Atomic bool marks_allocations;
static _Atomic bool is_done;

void *malloc(size_t size)
{
    if (is_allocating)
        abort();
    is_allocating = true;
    if (marks_allocations)
        TACHO_MARK("malloc");
    void *block = __libc_malloc(size);
    spin(200);
    is_allocating = false;
    return block;
}

static void *allocate(void *unused)
{
    while (!is_done) {
        void *volatile block = malloc(100);
        free(block);
    }
    return unused;
}

/* Loads whatever the working directory holds, which may include Tacho. */
static void loads_while_allocating(void)
{
    pthread_t threads[] = {thread_start(allocate, NULL), thread_start(allocate, NULL)};
    glob_t found;
    REQUIRE(glob("./*.so", 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        void *library = dlopen(found.gl_pathv[i], RTLD_NOW);
        REQUIRE(library != NULL);
        int (*touch)(void) = (int (*)(void))dlsym(library, "thread_locals_touch");
        REQUIRE(touch == NULL || touch() == 1);
        usleep(10000);
    }
    is_done = true;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

__attribute__((constructor(101))) static void mark_early(void)
{
    TACHO_MARK("constructor");
}

static void mark_at_thread_exit(__attribute__((unused)) void *value)
{
    TACHO_MARK("key destructor");
}

static void mark_at_exit(void)
{
    TACHO_MARK("atexit");
}

static void *set_key(void *key)
{
    void *volatile block = malloc(1);
    free(block);
    pthread_setspecific(*(pthread_key_t *)key, key);
    return NULL;
}

static void emits_at_odd_moments(void)
{
    pthread_key_t key;
    REQUIRE(pthread_key_create(&key, mark_at_thread_exit) == 0 && atexit(mark_at_exit) == 0);
    marks_allocations = true;
    pthread_join(thread_start(set_key, &key), NULL);
    exit(7);
}

SCENARIOS(SCENARIO(loads_while_allocating), SCENARIO(emits_at_odd_moments))
