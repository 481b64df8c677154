/* Markers pair as a plain search would pair them, however little memory the pairing has. */
#include "tool/recording/read/pairing.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    HALVES = 3000,
    THREADS = 3,
    ALONE = -1,
    NOT_GIVEN = -2,
};

/* Its index is its time. */
struct plan {
    int thread;
    const char *name;
    bool is_start;
    bool is_own;
    int breaks; /* of its thread so far */
    int partner;
    int given_partner;
};

static const struct field FIELD = {.key = "text"};
static const struct marker_type TYPE = {.field_count = 1, .fields = &FIELD};

static void note(struct plan *plans, int64_t at, int partner)
{
    assert_int_equal(plans[at].given_partner, NOT_GIVEN);
    plans[at].given_partner = partner;
}

static void take(void *state, const struct marker_event *marker)
{
    int64_t last = marker->start_ns;
    if (marker->phase == MARKER_INTERVAL) {
        last += marker->duration_ns;
        note(state, marker->start_ns, (int)last);
    }
    note(state, last, marker->phase == MARKER_INTERVAL ? (int)marker->start_ns : ALONE);
    assert_string_equal(marker->name, ((struct plan *)state)[last].name);
    assert_int_equal(g_ascii_strtoll(marker->payload.values[0].text, NULL, 10), last);
}

static void search(struct plan *plans, const int *last_breaks, bool is_own_round)
{
    for (int at = 0; at < HALVES; at++) {
        struct plan *end = &plans[at];
        for (int i = at - 1; i >= 0 && !end->is_start && end->partner == ALONE; i--) {
            struct plan *start = &plans[i];
            bool may_pair = is_own_round
                                ? start->is_own && end->is_own && start->breaks == end->breaks
                                : !start->is_own || start->breaks == last_breaks[start->thread];
            if (may_pair && start->is_start && start->partner == ALONE &&
                start->thread == end->thread && start->name == end->name) {
                start->partner = at;
                end->partner = i;
            }
        }
    }
}

static void assert_pairs(uint32_t seed, size_t memory_bytes)
{
    static const char *const NAMES[] = {"a", "b", "a longer name"};
    static const struct thread threads[THREADS] = {{.index = 0}, {.index = 1}, {.index = 2}};
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autofree struct plan *plans = g_new(struct plan, HALVES);
    int breaks[THREADS] = {0};
    struct pairing *pairing = pairing_new(NULL, memory_bytes, take, plans);
    for (int at = 0; at < HALVES; at++) {
        int thread = g_rand_int_range(random, 0, THREADS);
        if (g_rand_int_range(random, 0, 500) == 0) {
            breaks[thread]++;
            pairing_break(pairing, &threads[thread]);
        }
        struct plan *plan = &plans[at];
        *plan = (struct plan){thread, NAMES[g_rand_int_range(random, 0, G_N_ELEMENTS(NAMES))],
                              .breaks = breaks[thread], ALONE, NOT_GIVEN};
        plan->is_start = g_rand_double(random) < (at / 500 % 2 ? 0.25 : 0.75);
        plan->is_own = g_rand_double(random) < 0.7;
        g_autofree char *text = g_strdup_printf("%d", at);
        struct marker_event half = {
            .thread = &threads[thread],
            .name = plan->name,
            .start_ns = at,
            .phase = plan->is_start ? MARKER_UNENDED : MARKER_UNSTARTED,
            .payload = {&TYPE, &(struct value){TACHO_VALUE_TEXT, .text = text}},
        };
        pairing_add(pairing, &half, 0, plan->is_own);
    }
    assert_true(pairing_finish(pairing, NULL));
    search(plans, breaks, true);
    search(plans, breaks, false);
    for (int at = 0; at < HALVES; at++)
        assert_int_equal(plans[at].given_partner, plans[at].partner);
}

static void memory_does_not_change_the_pairs(void **state)
{
    (void)state;
    for (uint32_t seed = 0; seed < 3; seed++) {
        assert_pairs(seed, 1 << 24);
        assert_pairs(seed, 10000);
        assert_pairs(seed, 500);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(memory_does_not_change_the_pairs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
