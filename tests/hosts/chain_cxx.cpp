/* Requests that wait inside C++ libraries, which call futex(2) themselves. */
#include "chain_harness.h"

#include <absl/synchronization/mutex.h>
#include <future>

PLANT(planted_render)
PLANT(planted_compact)
INNOCENT(small_job)

static actor *helper;
static std::packaged_task<void()> next_task;

static void worker_turn()
{
    cue_await();
    std::packaged_task<void()> task = std::move(next_task);
    task();
}

static NOINLINE void ask_worker(bool is_slow)
{
    next_task = std::packaged_task<void()>(is_slow ? planted_render : small_job);
    std::future<void> result = next_task.get_future();
    sem_post(&helper->cue);
    result.get();
}

static void std_future()
{
    helper = actor_thread("worker", worker_turn);
    serve(nullptr, ask_worker);
}

static absl::Mutex table_lock(absl::kConstInit);

static void compactor_turn()
{
    cue_await();
    absl::MutexLock held(&table_lock);
    cue_done();
    planted_compact();
}

static NOINLINE void read_table(bool)
{
    absl::MutexLock held(&table_lock);
    small_job();
}

static void abseil_mutex()
{
    helper = actor_thread("compactor", compactor_turn);
    serve([] { cue_give(helper); }, read_table);
}

CHAIN_SCENARIOS(SCENARIO(std_future), SCENARIO(abseil_mutex))
