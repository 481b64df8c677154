/* The unwinder agrees with libunwind frame for frame, however this file is compiled. */
#include "support.h"

#define UNW_LOCAL_ONLY
#include <alloca.h>
#include <libunwind.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    INTERRUPTIONS = 3000,
    DEPTH = 12
};

static volatile sig_atomic_t compared, disagreed;
static void (*innermost)(void);
static timer_t timer;

/* Compares from frame `index` on, which is where the cursor is. */
static bool trace_agrees(unw_cursor_t *cursor, size_t index)
{
    for (;; index++) {
        unw_word_t ip;
        unw_word_t sp;
        unw_get_reg(cursor, UNW_REG_IP, &ip);
        unw_get_reg(cursor, UNW_REG_SP, &sp);
        if (index == trace.count || !frame_is_at(trace.frames[index].frame, ip - (index > 0)) ||
            (index > 0 && trace.frames[index - 1].cfa != sp))
            return false;
        if (unw_step(cursor) <= 0)
            return index + 1 == trace.count && trace.end == STACK_COMPLETE;
    }
}

static void compare_here(void)
{
    unw_context_t context;
    unw_cursor_t cursor;
    unwind_from_here(&bounds, &trace);
    unw_getcontext(&context);
    unw_init_local(&cursor, &context);
    unw_step(&cursor);
    disagreed += trace.count < DEPTH || !trace_agrees(&cursor, 1);
    compared++;
}

/* Armed once each time, so that the program advances however slow the comparison is. */
static void timer_arm(void)
{
    struct itimerspec soon = {.it_value.tv_nsec = 20000 + compared * 7919 % 30000};
    timer_settime(timer, 0, &soon, NULL);
}

static void compare_interrupted(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    unw_cursor_t cursor;
    unwind_from_context(context, &bounds, &trace);
    unw_init_local2(&cursor, context, UNW_INIT_SIGNAL_FRAME);
    disagreed += !trace_agrees(&cursor, 0);
    if (++compared < INTERRUPTIONS)
        timer_arm();
}

static void use_libc(void)
{
    char text[64];
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    snprintf(text, sizeof text, "%g", (double)now.tv_nsec);
    void *volatile block = malloc(strtoul(text, NULL, 10) + 1);
    free(block);
}

static void descend(unsigned depth, unsigned path);

NOINLINE static void with_large_frame(unsigned depth, unsigned path)
{
    volatile char bytes[70000];
    bytes[depth] = 0;
    descend(depth + bytes[depth], path);
    KEEP_FRAME();
}

NOINLINE static void with_alloca(unsigned depth, unsigned path)
{
    volatile char *bytes = alloca(path % 500 + 1);
    bytes[0] = 0;
    descend(depth + bytes[0], path);
    KEEP_FRAME();
}

static int descend_comparing(const void *left, const void *right)
{
    descend(*(const unsigned *)left, *(const unsigned *)right);
    return 0;
}

NOINLINE static void through_qsort(unsigned depth, unsigned path)
{
    unsigned pair[] = {depth, path};
    qsort(pair, 2, sizeof *pair, descend_comparing);
}

NOINLINE static void descend(unsigned depth, unsigned path)
{
    static void (*const ways[])(unsigned, unsigned) = {descend, with_large_frame, with_alloca,
                                                       through_qsort};
    if (depth == 0)
        innermost();
    else
        ways[path >> 30](depth - 1, path * 1664525 + 1013904223);
    KEEP_FRAME();
}

static void *descend_until(void *count)
{
    compared = disagreed = 0;
    if (innermost == use_libc)
        timer_arm();
    for (unsigned path = 0; compared < (intptr_t)count; path += 0x9e3779b9)
        descend(DEPTH, path);
    return NULL;
}

static void agrees_from_here(void **state)
{
    (void)state;
    innermost = compare_here;
    descend_until((void *)200);
    assert_int_equal(disagreed, 0);
}

static void agrees_on_another_thread(void **state)
{
    (void)state;
    pthread_t thread;
    innermost = compare_here;
    assert_int_equal(pthread_create(&thread, NULL, descend_until, (void *)200), 0);
    pthread_join(thread, NULL);
    assert_int_equal(disagreed, 0);
}

static void agrees_wherever_interrupted(void **state)
{
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip(); /* it runs handlers late, when the interrupted stack is gone */
#endif
    innermost = use_libc;
    handler_install(SIGALRM, compare_interrupted, 0);
    assert_int_equal(timer_create(CLOCK_MONOTONIC, NULL, &timer), 0);
    descend_until((void *)INTERRUPTIONS);
    assert_int_equal(disagreed, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_from_here),
        cmocka_unit_test(agrees_on_another_thread),
        cmocka_unit_test(agrees_wherever_interrupted),
    };
    return cmocka_run_group_tests(tests, unwinder_start, NULL);
}
