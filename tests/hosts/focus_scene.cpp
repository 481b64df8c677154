/* Spends CPU time, waits and memory under known functions: `focus_scene MS`, where MS is the time
 * that decode() takes. A slow request computes in render(), or waits for the lock that
 * compact() holds, while a worker has nothing to do. */
#include "work.h"

#include <algorithm>
#include <tacho.h>
#include <unistd.h>
#include <vector>

#define INLINED inline __attribute__((always_inline))
#define KEPT __attribute__((noinline, used))

enum {
    REQUESTS = 60,
    BLOCK_BYTES = 16 << 20,
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_job = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t is_held;
static bool is_done;
static void *volatile block;

INLINED void checksum()
{
    burn_ms(60);
}

namespace codec
{

KEPT void encode(int)
{
    checksum();
    block = malloc(BLOCK_BYTES);
    usleep(30000);
    KEEP_FRAME();
}

KEPT void encode(const char *)
{
    std::vector<int> numbers(400000);
    for (int &number : numbers)
        number = (int)random();
    std::sort(numbers.begin(), numbers.end());
    burn_ms(60);
}

template <typename Value> KEPT void decode(unsigned duration_ms)
{
    burn_ms(duration_ms);
    block = malloc(2 * BLOCK_BYTES);
    usleep(30000);
    KEEP_FRAME();
}

} // namespace codec

KEPT void queue_pop()
{
    pthread_mutex_lock(&queue_lock);
    while (!is_done)
        pthread_cond_wait(&has_job, &queue_lock);
    pthread_mutex_unlock(&queue_lock);
    KEEP_FRAME();
}

KEPT void *worker(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    queue_pop();
    return unused;
}

KEPT void *compact(void *unused)
{
    pthread_mutex_lock(&table_lock);
    pthread_barrier_wait(&is_held);
    burn_ms(40);
    pthread_mutex_unlock(&table_lock);
    return unused;
}

KEPT void lookup()
{
    pthread_mutex_lock(&table_lock);
    pthread_mutex_unlock(&table_lock);
    KEEP_FRAME();
}

KEPT void render()
{
    burn_ms(40);
}

KEPT void request(bool renders)
{
    TACHO_ZONE("request");
    lookup();
    if (renders)
        render();
}

KEPT void serve()
{
    for (int i = 0; i < REQUESTS; i++) {
        bool is_contended = i % 12 == 5;
        pthread_t holder = is_contended ? thread_start(compact, nullptr) : 0;
        if (is_contended)
            pthread_barrier_wait(&is_held);
        request(i % 12 == 11);
        if (is_contended)
            pthread_join(holder, nullptr);
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    pthread_barrier_init(&is_held, nullptr, 2);
    pthread_t idle = thread_start(worker, nullptr);
    codec::encode(argc);
    codec::encode(argv[0]);
    codec::decode<std::vector<int>>((unsigned)strtoul(argv[1], nullptr, 10));
    serve();
    pthread_mutex_lock(&queue_lock);
    is_done = true;
    pthread_cond_signal(&has_job);
    pthread_mutex_unlock(&queue_lock);
    pthread_join(idle, nullptr);
}
