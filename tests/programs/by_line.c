/* Spends known shares of its time on marked lines. */
#include <pthread.h>

#define SPIN(steps)                    \
    for (long i = 0; i < (steps); i++) \
    __asm__ volatile("" : "+r"(i))

enum {
    STEPS = 100000000
};

static volatile int sink;

static inline __attribute__((always_inline)) void only_inlined(void)
{
    SPIN(STEPS); // inlined loop
}

__attribute__((noinline)) void called(long steps)
{
    SPIN(steps);
}

__attribute__((noinline)) void mixed(void)
{
    SPIN(STEPS);    // own loop
    only_inlined(); // inlined call
    called(STEPS);  // first call
    sink++;
    called(STEPS); // second call
    sink++;
}

__attribute__((noinline)) void descend(int depth)
{
    if (depth > 0)
        descend(depth - 1); // recursive call
    SPIN(STEPS / 4);        // recursive loop
}

static void *run_other(void *unused)
{
    pthread_setname_np(pthread_self(), "other");
    called(STEPS); // other call
    return unused;
}

int main(void)
{
    pthread_t other;
    pthread_create(&other, NULL, run_other, NULL);
    mixed();
    descend(3);
    return pthread_join(other, NULL);
}
