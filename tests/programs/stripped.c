/* A program to strip. Its time and its heap are behind inlined calls and an exported name.
 * With "crash" it then faults, with "stub" it faults inside a stub, and with "wait" it runs until
 * its input ends. "quick" shortens its work. */
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef WITH_ZONES
#include <tacho.h>
#endif

#ifndef SEED
#define SEED 31
#endif

static volatile unsigned long sink;
static void *volatile kept;
static int *volatile nowhere;

static inline __attribute__((always_inline)) void inlined_mix(void)
{
    for (int i = 0; i < 100000; i++)
        sink = sink * SEED + 1;
}

static __attribute__((noinline)) void hidden_work(void)
{
    inlined_mix();
}

static __attribute__((noinline)) void hidden_leak(void)
{
    kept = malloc(32 << 20);
    sink++;
}

static __attribute__((noinline)) void hidden_fault(void)
{
    *nowhere = 1;
}

/* Linked with -z now, the table that stubs jump through is on the page of this one. */
static __attribute__((noinline)) void hidden_stub_fault(void)
{
    extern char table[] __asm__("_DYNAMIC");
    uintptr_t page_bytes = (uintptr_t)getpagesize();
    mprotect(table - (uintptr_t)table % page_bytes, page_bytes, PROT_NONE);
    sink += (unsigned long)getpid();
}

__attribute__((noinline)) void exported_loop(clock_t ticks)
{
    for (clock_t end = clock() + ticks; clock() < end;)
        hidden_work();
    sink++;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    hidden_leak();
    exported_loop(CLOCKS_PER_SEC / (strcmp(mode, "quick") == 0 ? 30 : 5));
#ifdef WITH_ZONES
    for (int i = 0; i < 100; i++) {
        TACHO_ZONE("request");
        if (i % 25 == 0)
            exported_loop(CLOCKS_PER_SEC / 10);
    }
#endif
    if (strcmp(mode, "crash") == 0)
        hidden_fault();
    if (strcmp(mode, "stub") == 0)
        hidden_stub_fault();
    if (strcmp(mode, "wait") == 0) {
        puts("ready");
        fflush(stdout);
        while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) <= 0)
            hidden_work();
    }
    return 0;
}
