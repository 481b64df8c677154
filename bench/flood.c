/* Emits zones, for measurements from outside, and prints how many it emitted a second.
 *
 *     bench_flood even|uneven COUNT [PER_SECOND]
 *
 * Uneven zones are a request around three steps, which take from nothing to some microseconds.
 * SIGUSR1 makes it print that figure for the time since the last one.
 */
#include "measure.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tacho.h>

enum {
    BATCH_ZONES = 1000
};

static void even_batch(void)
{
    for (int i = 0; i < BATCH_ZONES; i++) {
        TACHO_ZONE("zone");
        __asm__ volatile("" : : : "memory");
    }
}

static void work_unevenly(void)
{
    static unsigned seed = 1;
    unsigned bits = (unsigned)rand_r(&seed);
    for (unsigned steps = (bits >> 8) % (16U << bits % 8); steps > 0; steps--)
        __asm__ volatile("");
}

#define STEP(name)        \
    do {                  \
        TACHO_ZONE(name); \
        work_unevenly();  \
    } while (0)

static void uneven_batch(void)
{
    for (int i = 0; i < BATCH_ZONES / 4; i++) {
        TACHO_ZONE("request");
        STEP("parse");
        STEP("look up");
        STEP("reply");
    }
}

static volatile sig_atomic_t is_asked;

static void on_asked(int number)
{
    (void)number;
    is_asked = true;
}

static void lap_print(long done)
{
    static long done_before;
    static double before_ns;
    double now_ns = measure_now_ns();
    is_asked = false;
    printf("%.0f\n", 1e9 * (double)(done - done_before) / (now_ns - before_ns));
    fflush(stdout);
    done_before = done;
    before_ns = now_ns;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return EXIT_FAILURE;
    void (*batch)(void) = strcmp(argv[1], "even") == 0 ? even_batch : uneven_batch;
    long count = strtol(argv[2], NULL, 10);
    double zone_ns = argc > 3 ? 1e9 / strtod(argv[3], NULL) : 0;
    signal(SIGUSR1, on_asked);
    double start_ns = measure_now_ns();
    for (long done = 0; done < count; done += BATCH_ZONES) {
        while (zone_ns > 0 && measure_now_ns() < start_ns + (double)done * zone_ns)
            continue;
        batch();
        if (is_asked)
            lap_print(done);
    }
    printf("%.0f\n", 1e9 * (double)count / (measure_now_ns() - start_ns));
    return EXIT_SUCCESS;
}
