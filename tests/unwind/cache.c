/* Threads that fight over one set of the rule cache never read one key's rule under another. */
#include "support.h"

#include "common/unwind/rule_cache.h"

#include <pthread.h>

enum {
    THREADS = 4,
    KEYS = 3,
    ROUNDS = 500000
};

static struct rule_cache cache;
static atomic_size_t hit_count, torn_count;

static void *cache_churn(void *unused)
{
    for (uint32_t round = 0; round < ROUNDS; round++) {
        uint32_t number = 1 + round * round % 7 % KEYS;
        uint64_t key = (uint64_t)number << 32;
        struct code_point point;
        if (rule_cache_get(&cache, key, &point)) {
            hit_count++;
            torn_count += point.frame != key || point.rule.cfa_bytes != number;
        } else {
            rule_cache_put(&cache, key, (struct code_point){key, {.cfa_bytes = number}});
        }
    }
    return unused;
}

static void entries_are_never_torn(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    assert_ptr_equal(rule_cache_set(&cache, UINT64_C(1) << 32),
                     rule_cache_set(&cache, (uint64_t)KEYS << 32));
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, cache_churn, NULL), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_in_range(hit_count, 1, THREADS * ROUNDS - KEYS);
    assert_int_equal(torn_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(entries_are_never_torn)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
