/* Programs whose allocations are known, chosen by the first argument. test_heap.py has the figures.
 */
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))

static const size_t MIB = 1 << 20;

enum {
    ROUNDS = 1 << 20,
};

static void *volatile kept;

/* 64 MiB, all live. */
NAMED static void keep_small(void)
{
    kept = malloc(64);
}

/* 192 MiB, none live. */
NAMED static void churn(void)
{
    free(kept = calloc(3, 64));
}

/* 10 MiB, of which 3 stay. */
NAMED static void keep_large(void)
{
    for (int i = 0; i < 10; i++) {
        kept = malloc(MIB);
        if (i >= 3)
            free(kept);
    }
}

/* A round is 256 bytes, which divides the interval: a sampler with a fixed step sees one half. */
static void scene_run(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        keep_small();
        churn();
    }
    keep_large();
}

static void check(bool holds)
{
    if (!holds)
        abort();
}

/* Each size is one bit, so the sums say which calls were counted: 255 MiB, of which 126 stay. */
NAMED static void every_call(void)
{
    void *grown = malloc(MIB);
    void *aligned = NULL;
    check(posix_memalign(&aligned, 64, 2 * MIB) == 0);
    kept = aligned_alloc(4096, 4 * MIB);
    kept = memalign(4096, 8 * MIB);
    kept = valloc(16 * MIB);
    kept = calloc(32, MIB);
    grown = realloc(grown, 64 * MIB);
    kept = realloc(NULL, 128 * MIB);
    free(kept);

    volatile size_t too_much = SIZE_MAX / 2;
    errno = 0;
    check((kept = malloc(too_much)) == NULL && errno == ENOMEM);
    check((kept = realloc(grown, too_much)) == NULL && (kept = calloc(too_much, 4)) == NULL);
    /* In a direct call the compiler would put a pointer of its own in place of one that is live. */
    __typeof__(posix_memalign) *volatile align = posix_memalign;
    check(align(&aligned, 3, MIB) == EINVAL && align(&aligned, 64, too_much) == ENOMEM);
    check((kept = aligned_alloc(64, too_much)) == NULL && (kept = memalign(64, too_much)) == NULL);
    check((kept = valloc(too_much)) == NULL);
}

/* 15 MiB, of which 10 stay. */
NAMED static void jemalloc_calls(void)
{
    void *(*mallocx)(size_t, int) = dlsym(RTLD_DEFAULT, "mallocx");
    void *(*rallocx)(void *, size_t, int) = dlsym(RTLD_DEFAULT, "rallocx");
    void *(*operator_new)(size_t) = dlsym(RTLD_DEFAULT, "_Znwm");
    void (*operator_delete)(void *, size_t) = dlsym(RTLD_DEFAULT, "_ZdlPvm");
    size_t (*xallocx)(void *, size_t, size_t, int) = dlsym(RTLD_DEFAULT, "xallocx");
    kept = rallocx(mallocx(MIB, 0), 2 * MIB, 0);
    check(mallocx(SIZE_MAX / 2, 0) == NULL && rallocx(kept, SIZE_MAX / 2, 0) == NULL);
    check(xallocx(kept, SIZE_MAX / 2, 0, 0) == 2 * MIB);
    operator_delete(operator_new(4 * MIB), 4 * MIB);
    kept = operator_new(8 * MIB);
}

static void *handed[2000][2];

/* Far less than the interval. */
NAMED static void *brief_thread(void *pair)
{
    ((void **)pair)[0] = malloc(16 << 10);
    ((void **)pair)[1] = malloc(16 << 10);
    return NULL;
}

/* 62.5 MiB, of which another thread frees half. */
static void threads_run(void)
{
    for (size_t i = 0; i < sizeof handed / sizeof *handed; i += 4) {
        pthread_t threads[4];
        for (size_t j = 0; j < 4; j++)
            check(pthread_create(&threads[j], NULL, brief_thread, handed[i + j]) == 0);
        for (size_t j = 0; j < 4; j++) {
            pthread_join(threads[j], NULL);
            free(handed[i + j][0]);
        }
    }
}

NAMED static void *contend(void *unused)
{
    void *blocks[64] = {0};
    for (int i = 0; i < 20000; i++)
        blocks[i % 64] = realloc(blocks[i % 64], 64);
    for (int i = 0; i < 64; i++)
        free(blocks[i]);
    return unused;
}

static void contention_run(void)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        check(pthread_create(&threads[i], NULL, contend, NULL) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

/* The pool's first block has the address of its memory. 16 MiB, of which 7 stay. */
NAMED static void pool_run(void)
{
    char *memory = kept = malloc(16 * MIB);
    for (size_t i = 0; i < 16; i++)
        tacho_heap_alloc("pool", memory + i * MIB, MIB);
    tacho_heap_free("pool", memory);
    tacho_heap_free("pool", memory);
    tacho_heap_free("other", memory + MIB);
    tacho_heap_free(NULL, NULL);
    tacho_heap_alloc(NULL, NULL, MIB);
    tacho_heap_free_range("pool", memory + 4 * MIB, 8 * MIB);
}

static void fork_run(void)
{
    void *inherited = kept = malloc(MIB);
    pid_t child = fork();
    if (child == 0) {
        free(inherited);
        keep_large();
        _exit(0);
    }
    check(waitpid(child, NULL, 0) == child);
}

/* 3 MiB, of which 2 stay. */
NAMED static void switch_run(void)
{
    void *earlier = kept = malloc(8 * MIB);
    check(tacho_set("heap=on") == 0);
    free(earlier);
    void *sampled = kept = malloc(MIB);
    kept = malloc(2 * MIB);
    check(tacho_set("heap=off") == 0);
    free(sampled);
    kept = malloc(4 * MIB);
}

/* The leak is long out of the ring when the process dies. */
static void leak_run(void)
{
    keep_large();
    for (int i = 0; i < ROUNDS; i++)
        TACHO_MARK("flood");
    raise(SIGKILL);
}

/* Each path through the bits is another stack. */
NAMED static void branch(unsigned bits, int depth)
{
    if (depth == 0)
        tacho_heap_alloc("paths", (char *)(uintptr_t)bits + 1, MIB);
    else if (bits >> (depth - 1) & 1)
        branch(bits, depth - 1), kept = NULL;
    else
        branch(bits, depth - 1), kept = handed;
    __asm__ volatile("");
}

static void paths_run(void)
{
    for (unsigned bits = 0; bits < 4096; bits++)
        branch(bits, 12);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        {"scene", scene_run},     {"calls", every_call},          {"jemalloc", jemalloc_calls},
        {"threads", threads_run}, {"contention", contention_run}, {"pool", pool_run},
        {"fork", fork_run},       {"switch", switch_run},         {"leak", leak_run},
        {"paths", paths_run},
    };
    for (size_t i = 0; argc == 2 && i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    return 2;
}
