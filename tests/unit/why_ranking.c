/* Which of two tiers of slow instances leads the answer. */
#include "tool/analysis/why/ranking.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* All of its extra time is its own computing. */
static struct why_finding tier_make(uint64_t count, double extra_ns)
{
    struct why_finding tier = {.slow_count = count,
                               .extra_ns = extra_ns,
                               .causes = g_array_new(false, false, sizeof(struct why_cause))};
    struct why_cause cause = {.place.kind = WHY_CPU, .extra_ns = extra_ns};
    g_array_append_val(tier.causes, cause);
    return tier;
}

static bool stalls_lead(uint64_t stall_count, double stall_ns, uint64_t delay_count,
                        double delay_ns)
{
    struct why_finding stalls = tier_make(stall_count, stall_ns);
    struct why_finding delays = tier_make(delay_count, delay_ns);
    delays.below_ns = (int64_t)stall_ns;
    g_autoptr(GPtrArray) findings = g_ptr_array_new();
    g_ptr_array_add(findings, &stalls);
    g_ptr_array_add(findings, &delays);
    findings_rank(&(struct why){.findings = findings});
    g_array_unref(stalls.causes);
    g_array_unref(delays.causes);
    return findings->pdata[0] == &stalls;
}

static void a_crowd_of_brief_delays_comes_after_stalls(void **state)
{
    (void)state;
    assert_true(stalls_lead(4, 20e6, 30000, 400e3));
    assert_true(stalls_lead(4, 500e6, 30000, 600e3));
}

static void other_delays_lead_if_they_add_more_time(void **state)
{
    (void)state;
    assert_false(stalls_lead(4, 20e6, 100, 3e6));
    assert_true(stalls_lead(4, 20e6, 10, 3e6));
    assert_false(stalls_lead(1, 500e6, 1000, 3e6));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_crowd_of_brief_delays_comes_after_stalls),
                                       cmocka_unit_test(other_delays_lead_if_they_add_more_time)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
