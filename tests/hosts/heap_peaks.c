/* Programs whose peaks are known, chosen by the first argument. test_heap_peak.py has the figures.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

static const size_t MIB = 1 << 20;

static _Thread_local void *volatile kept;

/* A function that a stack is known by. The store keeps the call from being a jump. */
#define ALLOCATOR(name)                                            \
    __attribute__((noinline)) static void *name(size_t size_bytes) \
    {                                                              \
        static const char *volatile own = #name;                   \
        kept = malloc(size_bytes);                                 \
        return own != NULL ? kept : NULL;                          \
    }

ALLOCATOR(base)
ALLOCATOR(early)
ALLOCATOR(spike)
ALLOCATOR(leak)
ALLOCATOR(late)

static void *touched(void *block, size_t size_bytes)
{
    for (size_t i = 0; i < size_bytes; i += 4096)
        ((volatile char *)block)[i] = 1;
    return block;
}

/* The peak is 8 + 48 + 5 MiB, of base, spike and leak. The others are lower highs. */
static void scene_run(void)
{
    touched(base(8 * MIB), 8 * MIB);
    free(early(20 * MIB));
    for (int i = 1; i <= 10; i++) {
        usleep(10000);
        touched(leak(MIB), MIB);
        if (i == 5)
            free(touched(spike(48 * MIB), 48 * MIB));
    }
    free(late(30 * MIB));
}

static void history_overwrite(void)
{
    for (int i = 0; i < 1 << 20; i++) {
        TACHO_ZONE("filler");
    }
}

static void old_run(void)
{
    scene_run();
    history_overwrite();
    for (int i = 0; i < 3; i++)
        leak(MIB);
    raise(SIGKILL);
}

/* The pool's 6 MiB are within malloc's 16, and come after malloc's peak of 20. */
static void pool_run(void)
{
    char *arena = base(16 * MIB);
    free(spike(4 * MIB));
    for (size_t i = 0; i < 6; i++)
        tacho_heap_alloc("pool", arena + i * MIB, MIB);
    tacho_heap_free_range("pool", arena, 16 * MIB);
}

static void own_pool_run(void)
{
    static char arena[32 << 20];
    base(MIB);
    tacho_heap_alloc("pool", arena, sizeof arena);
    tacho_heap_free("pool", arena);
}

/* The peak is 12 MiB: a block of 4, and what stays of a mapping of 10. */
static void mapping_run(void)
{
    char *pages = mmap(NULL, 10 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + MIB, 2 * MIB);
    free(spike(4 * MIB));
    munmap(pages, 10 * MIB);
    free(late(11 * MIB));
}

static void fork_run(void)
{
    free(spike(48 * MIB));
    base(8 * MIB);
    if (fork() == 0) {
        free(late(3 * MIB));
        _exit(0);
    }
    wait(NULL);
}

enum {
    THREADS = 4,
    HELD = 8
};

static _Atomic bool is_endless;

/* Each thread's blocks grow, so that new peaks keep coming between the frees of the others. */
static void *contend(void *argument)
{
    void *(*const allocators[])(size_t) = {base, early, spike, leak, late};
    unsigned seed = (unsigned)(uintptr_t)argument;
    void *held[HELD] = {0};
    for (size_t i = 0; i < 8000 || is_endless; i++) {
        void **block = &held[rand_r(&seed) % HELD];
        free(*block);
        *block = allocators[rand_r(&seed) % 5](64 + i % 8000 + rand_r(&seed) % 64);
    }
    for (size_t i = 0; i < HELD; i++)
        free(held[i]);
    return NULL;
}

static void threads_run(void *(*work)(void *), uintptr_t count)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (uintptr_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void contention_run(void)
{
    threads_run(contend, THREADS);
}

static void endless_run(void)
{
    free(touched(spike(48 * MIB), 1));
    is_endless = true;
    if (write(STDOUT_FILENO, "ready\n", 6) == 6)
        threads_run(contend, 2);
}

static void *hold(void *unused)
{
    void *block = touched(spike(48 * MIB), 48 * MIB);
    getchar();
    free(block);
    return unused;
}

static void held_run(void)
{
    threads_run(hold, 1);
}

static void untouched_run(void)
{
    free(spike(200 * MIB));
}

static void unexplained_run(void)
{
    static char data[64 << 20];
    touched(data, sizeof data);
    touched(base(8 * MIB), 8 * MIB);
}

/* Exactly 16 MiB are live throughout, in small blocks that are replaced TURNOVERS times over. */
static void steady_run(void)
{
    static void *held[1 << 14];
    unsigned seed = 1;
    size_t count = sizeof held / sizeof *held;
    size_t turnovers = strtoul(getenv("TURNOVERS") ?: "1", NULL, 10);
    for (size_t i = 0; i < count * turnovers; i++) {
        void **block = &held[i < count ? i : rand_r(&seed) % count];
        free(*block);
        *block = base(1024);
    }
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } CASES[] = {
        {"scene", scene_run},
        {"mapping", mapping_run},
        {"old", old_run},
        {"pool", pool_run},
        {"own_pool", own_pool_run},
        {"fork", fork_run},
        {"contention", contention_run},
        {"endless", endless_run},
        {"held", held_run},
        {"steady", steady_run},
        {"untouched", untouched_run},
        {"unexplained", unexplained_run},
    };
    for (size_t i = 0; count == 2 && i < sizeof CASES / sizeof *CASES; i++) {
        if (strcmp(arguments[1], CASES[i].name) == 0) {
            CASES[i].run();
            return 0;
        }
    }
    return 2;
}
