/* What the heap profiler adds to a malloc and its free, against the allocator's own functions in
 * the same process. For jemalloc, run it with LD_PRELOAD=libjemalloc.so.2. */
#include "measure.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdio.h>
#include <stdlib.h>
#include <tacho.h>

enum {
    ROUNDS = 101,
    TIMES = 10000,
    BLOCK_BYTES = 32,
    TARGET_NS = 5,
};

struct allocator {
    void *(*take)(size_t size_bytes);
    void (*give)(void *block);
};

static struct allocator allocator_in(void *library)
{
    return (struct allocator){dlsym(library, "malloc"), dlsym(library, "free")};
}

static double pair_time_ns(struct allocator allocator)
{
    double start_ns = measure_now_ns();
    for (int i = 0; i < TIMES; i++)
        allocator.give(allocator.take(BLOCK_BYTES));
    return (measure_now_ns() - start_ns) / TIMES;
}

static void settings_apply(const char *settings)
{
    if (tacho_start(settings) != 0) {
        fprintf(stderr, "%s\n", tacho_error());
        exit(EXIT_FAILURE);
    }
}

/* jemalloc's hooks cannot be passed by, so with those the bare time is that of `before_ns`. */
static bool compare(const char *name, const char *settings, double before_ns, double target_ns)
{
    struct allocator bare = allocator_in(dlopen(LIBC_SO, RTLD_NOW));
    struct allocator used = allocator_in(RTLD_DEFAULT);
    settings_apply(settings);
    double bare_ns[ROUNDS];
    double added_ns[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        bare_ns[round] = before_ns != 0 ? before_ns : pair_time_ns(bare);
        added_ns[round] = pair_time_ns(used) - bare_ns[round];
    }
    double median_ns = median_find(added_ns, ROUNDS);
    bool is_met = used.take != bare.take && (target_ns == 0 || median_ns < target_ns);
    printf("%-24s %6.1f ns, %+7.1f ns with Tacho", name, median_find(bare_ns, ROUNDS), median_ns);
    if (target_ns != 0)
        printf(" (target: under %.0f)", target_ns);
    puts(is_met ? "" : " MISSED");
    return is_met;
}

static double unhooked_time_ns(void)
{
    double times_ns[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        times_ns[round] = pair_time_ns(allocator_in(RTLD_DEFAULT));
    return median_find(times_ns, ROUNDS);
}

int main(int argc, char **argv)
{
    (void)argc;
    measure_restart_preloaded(argv);
    double before_ns = dlsym(RTLD_DEFAULT, "mallctl") != NULL ? unhooked_time_ns() : 0;
    bool met = compare("heap=off", "heap=off", before_ns, TARGET_NS);
    met &= compare("not sampled", "heap=on,heap_interval=64M", before_ns, TARGET_NS);
    met &= compare("default interval", "heap_interval=128K", before_ns, 0);
    met &= compare("sampled", "heap_interval=16", before_ns, 0);
    return met ? EXIT_SUCCESS : EXIT_FAILURE;
}
