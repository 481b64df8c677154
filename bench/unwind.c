/* Times a walk of 31 frames without frame pointers against libunwind's unw_backtrace(). */
#include "lib/core/unwind/unwind.h"
#include "measure.h"

#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FRAMES = 31,
    CAPACITY = 64,
    ROUNDS = 101,
    WALKS = 1000,
    LINK_BITS = 8
};
enum walker {
    WALKER_NONE,
    WALKER_TACHO,
    WALKER_LIBUNWIND,
    WALKER_COUNT
};

static const double TARGET_RATIO = 0.8;

static enum walker walker;
static size_t frame_count;

__attribute__((noinline)) static void walk(void)
{
    static struct unwind_bounds bounds;
    static struct unwind_frame frames[CAPACITY];
    static void *addresses[CAPACITY];
    struct unwind_trace trace = {.frames = frames, .capacity = CAPACITY};
    if (walker == WALKER_TACHO) {
        unwind_from_here(&bounds, &trace);
        frame_count = trace.count;
    } else if (walker == WALKER_LIBUNWIND) {
        frame_count = (size_t)unw_backtrace(addresses, CAPACITY);
    }
}

/* 256 functions with frames of different sizes, which call each other in an order set by `path`. */
typedef unsigned link_function(size_t depth, uint32_t path);
static link_function *const links[1 << LINK_BITS];

#define LINK_DEFINE(n)                                                               \
    static unsigned link_##n(size_t depth, uint32_t path)                            \
    {                                                                                \
        volatile uint8_t bytes[0##n + 1];                                            \
        bytes[0] = 0;                                                                \
        if (depth == 0)                                                              \
            walk();                                                                  \
        else                                                                         \
            links[path >> (32 - LINK_BITS)](depth - 1, path * 1664525 + 1013904223); \
        return bytes[0] + (0##n % 2 ? path : 0);                                     \
    }
#define LINK_NAME(n) link_##n,
#define EACH_8(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7)
#define EACH_32(f, n, a, b, c, d) EACH_8(f, n##a) EACH_8(f, n##b) EACH_8(f, n##c) EACH_8(f, n##d)
#define EACH_64(f, n) EACH_32(f, n, 0, 1, 2, 3) EACH_32(f, n, 4, 5, 6, 7)
#define EACH_256(f) EACH_64(f, 0) EACH_64(f, 1) EACH_64(f, 2) EACH_64(f, 3)

EACH_256(LINK_DEFINE)
static link_function *const links[] = {EACH_256(LINK_NAME)};

__attribute__((noinline)) static double walks_time(size_t depth, uint32_t path_step)
{
    double start_ns = measure_now_ns();
    for (uint32_t i = 0; i < WALKS; i++)
        links[0](depth, i * path_step);
    return (measure_now_ns() - start_ns) / WALKS;
}

/* Building the stack is timed alone, and taken off. */
static bool walkers_compare(const char *name, uint32_t path_step)
{
    walker = WALKER_TACHO;
    walks_time(0, 0);
    size_t depth = FRAMES - frame_count;

    double times_ns[WALKER_COUNT][ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        for (walker = WALKER_NONE; walker < WALKER_COUNT; walker++) {
            times_ns[walker][round] = walks_time(depth, path_step);
            if (walker != WALKER_NONE && frame_count != FRAMES) {
                fprintf(stderr, "a walk found %zu frames, not %d\n", frame_count, FRAMES);
                return false;
            }
        }
    }
    double calls_ns = median_find(times_ns[WALKER_NONE], ROUNDS);
    double tacho_ns = median_find(times_ns[WALKER_TACHO], ROUNDS) - calls_ns;
    double libunwind_ns = median_find(times_ns[WALKER_LIBUNWIND], ROUNDS) - calls_ns;
    printf("%-14s tacho %.0f ns, libunwind %.0f ns, ratio %.2f (target %.2f)\n", name, tacho_ns,
           libunwind_ns, tacho_ns / libunwind_ns, TARGET_RATIO);
    return tacho_ns <= TARGET_RATIO * libunwind_ns;
}

static uint32_t module_number(const struct module_identity *identity)
{
    static uint32_t count;
    (void)identity;
    return ++count;
}

int main(void)
{
    unwind_init(module_number);
    bool met = walkers_compare("one stack:", 0);
    met &= walkers_compare("varied stacks:", 0x9e3779b9);
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
