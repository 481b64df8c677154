/* Which waits add up to a deadlock, where the moments of the polls can be chosen. */
#include "tool/analysis/hangs.h"

#include <setjmp.h>
#include <stdarg.h>

/* After the above, which it needs. */
#include <cmocka.h>

enum {
    THREAD_COUNT = 50000
};

static const struct process PROCESS;
static struct thread threads[THREAD_COUNT];

/* The thread is blocked from 100 to 200, and its lock is read at 150. */
static struct blocked_thread *add_wait(GArray *waits, size_t waiter, size_t holder)
{
    threads[waiter].process = &PROCESS;
    struct blocked_thread wait = {.thread = &threads[waiter],
                                  .start_ns = 100,
                                  .blocked_ns = 100,
                                  .seen_ns = 200,
                                  .blocker = {.kind = BLOCKER_MUTEX},
                                  .holder = &threads[holder],
                                  .is_holder_confirmed = true,
                                  .held_from_ns = 150,
                                  .held_to_ns = 151};
    g_array_append_val(waits, wait);
    return &g_array_index(waits, struct blocked_thread, waits->len - 1);
}

static guint count_deadlocks(GArray *waits)
{
    struct hangs *hangs = hangs_new(waits);
    guint count = hangs->deadlocks->len;
    hangs_free(hangs);
    return count;
}

static guint count_if_second_is_blocked(int64_t from_ns, int64_t to_ns)
{
    g_autoptr(GArray) waits = g_array_new(false, false, sizeof(struct blocked_thread));
    add_wait(waits, 0, 1);
    struct blocked_thread *second = add_wait(waits, 1, 0);
    second->blocked_ns = second->held_from_ns = second->held_to_ns = from_ns;
    second->seen_ns = to_ns;
    return count_deadlocks(waits);
}

static void test_a_holder_must_have_been_blocked_while_its_lock_was_read(void **state)
{
    (void)state;
    assert_int_equal(count_if_second_is_blocked(140, 160), 1);
    assert_int_equal(count_if_second_is_blocked(160, 200), 0);
    assert_int_equal(count_if_second_is_blocked(100, 150), 0);
}

static void test_a_lock_that_was_just_handed_over_is_no_deadlock(void **state)
{
    (void)state;
    g_autoptr(GArray) waits = g_array_new(false, false, sizeof(struct blocked_thread));
    struct blocked_thread *wait = add_wait(waits, 0, 0);
    assert_int_equal(count_deadlocks(waits), 1);
    wait->blocker.flags = BLOCKER_IS_HANDED_OVER;
    assert_int_equal(count_deadlocks(waits), 0);
}

static void test_a_long_chain_is_behind_the_cycle_that_it_leads_to(void **state)
{
    (void)state;
    g_autoptr(GArray) waits = g_array_new(false, false, sizeof(struct blocked_thread));
    for (size_t i = 0; i < THREAD_COUNT; i++)
        add_wait(waits, i, i == 0 ? 2 : i - 1);
    struct hangs *hangs = hangs_new(waits);
    assert_int_equal(hangs->deadlocks->len, 1);
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        assert_int_equal(hangs_find(hangs, &threads[i])->deadlock, i <= 2);
        assert_int_equal(hangs_find(hangs, &threads[i])->behind, i > 2);
    }
    hangs_free(hangs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_holder_must_have_been_blocked_while_its_lock_was_read),
        cmocka_unit_test(test_a_lock_that_was_just_handed_over_is_no_deadlock),
        cmocka_unit_test(test_a_long_chain_is_behind_the_cycle_that_it_leads_to),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
