/* Has other functions at the top of each view, and names that contain one another:
 * `profile_scene MS`, where MS is the time that restart() takes. */
#include "work.h"

#include <algorithm>
#include <map>
#include <string>
#include <tacho.h>
#include <unistd.h>
#include <vector>

#define KEPT __attribute__((noinline, used))

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t is_held;
static void *volatile block;

namespace storage
{

KEPT void start()
{
    burn_ms(60);
    KEEP_FRAME();
}

template <typename Key> struct Index {
    static KEPT void rebalance()
    {
        std::vector<int> numbers(400000);
        for (int &number : numbers)
            number = (int)random();
        std::sort(numbers.begin(), numbers.end());
        burn_ms(100);
    }
};

} // namespace storage

extern "C" {

KEPT void start()
{
    TACHO_ZONE("start");
    burn_ms(100);
}

KEPT void restart(unsigned duration_ms)
{
    TACHO_ZONE("restart");
    burn_ms(duration_ms);
}

KEPT void *compact(void *unused)
{
    pthread_setname_np(pthread_self(), "compactor");
    pthread_mutex_lock(&table_lock);
    pthread_barrier_wait(&is_held);
    burn_ms(200);
    pthread_mutex_unlock(&table_lock);
    return unused;
}

KEPT void lookup()
{
    pthread_mutex_lock(&table_lock);
    pthread_mutex_unlock(&table_lock);
    KEEP_FRAME();
}

KEPT void spike()
{
    block = malloc(64 << 20);
    free(block);
    KEEP_FRAME();
}

KEPT void churn()
{
    for (int i = 0; i < 20; i++) {
        block = malloc(8 << 20);
        free(block);
    }
}

KEPT void hoard()
{
    block = malloc(16 << 20);
    KEEP_FRAME();
}
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    start();
    storage::start();
    hoard();
    restart((unsigned)strtoul(argv[1], nullptr, 10));
    spike();
    churn();
    storage::Index<std::map<std::string, std::vector<std::string>>>::rebalance();
    pthread_barrier_init(&is_held, nullptr, 2);
    pthread_t holder = thread_start(compact, nullptr);
    pthread_barrier_wait(&is_held);
    lookup();
    pthread_join(holder, nullptr);
}
