/* Makes stacks that all differ: `stack_scene cpu|wait|heap STACKS DEPTH`.
 *
 * Each goes from varied() through DEPTH random steps to a leaf. Every tenth has rare() half way.
 * Last, when a reader has long been full, come a quarter as many that all take one path, from
 * late(), and one that main() starts from another line. Samples are made as in large_scene.c.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <tacho.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

enum {
    LATE_DEPTH = 20,
    BLOCK_BYTES = 1 << 20,
    KERNEL_SIGSET_BYTES = 8
};

typedef void step(int depth);

static volatile unsigned long sink;
static void *volatile block;
static siginfo_t tick;
static void (*leaf)(void);
static int rare_depth;

/* System calls, since the preload library keeps this signal from the C library's functions. */
static void catch_tick(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &set, NULL, KERNEL_SIGSET_BYTES);
    while (syscall(SYS_rt_sigtimedwait, &set, &tick, &(struct timespec){0}, KERNEL_SIGSET_BYTES) <
           0)
        continue;
    syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &set, NULL, KERNEL_SIGSET_BYTES);
}

static KEPT void leaf_cpu(void)
{
    syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGURG, &tick);
    sink++;
}

static KEPT void leaf_wait(void)
{
    usleep(1);
    sink++;
}

static KEPT void leaf_heap(void)
{
    block = malloc(BLOCK_BYTES);
    free(block);
    sink++;
}

static step *step_choose(int depth);

#define STEPS(X) X(decode) X(lookup) X(filter) X(join) X(sort) X(hash) X(copy) X(encode)
#define STEP_DEFINE(name)                   \
    static KEPT void name(int depth)        \
    {                                       \
        if (depth > 0)                      \
            step_choose(depth)(depth - 1);  \
        else                                \
            leaf();                         \
        sink += sizeof #name + __COUNTER__; \
    }
#define STEP_NAME(name) name,
STEPS(STEP_DEFINE)
STEP_DEFINE(rare)

static step *step_choose(int depth)
{
    static step *const steps[] = {STEPS(STEP_NAME)};
    return depth == rare_depth ? rare : steps[random() % 8];
}

static KEPT void varied(long count, int depth)
{
    TACHO_ZONE("request");
    rare_depth = count % 10 == 0 ? depth / 2 : -1;
    decode(depth);
    sink++;
}

static KEPT void late(int depth)
{
    if (depth > 0)
        late(depth - 1);
    else
        leaf();
    sink++;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return EXIT_FAILURE;
    leaf = strcmp(argv[1], "cpu") == 0    ? leaf_cpu
           : strcmp(argv[1], "wait") == 0 ? leaf_wait
                                          : leaf_heap;
    long stacks = strtol(argv[2], NULL, 10);
    tacho_thread_self();
    if (leaf == leaf_cpu)
        catch_tick();
    for (long i = 0; i < stacks; i++)
        varied(i, (int)strtol(argv[3], NULL, 10));
    for (long i = 0; i < stacks / 4; i++)
        late(LATE_DEPTH);
    varied(1, 0);
    return EXIT_SUCCESS;
}
