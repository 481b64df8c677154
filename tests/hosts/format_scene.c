/* Records a little of everything, and crashes. The inputs in tests/fixtures and tests/fuzz came
 * from it. */
#include "work.h"

#include <signal.h>
#include <tacho.h>
#include <unistd.h>

TACHO_MARKER_TYPE(query, ("Query", .category = &tacho_category_database), TACHO_TEXT("sql"),
                  TACHO_U32("rows"), TACHO_DOUBLE("cost"));

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static NOINLINE void serve(unsigned number)
{
    TACHO_ZONE_WITH("request", (.context = number));
    TACHO_MARK_DATA_WITH("query", (.stack = TACHO_STACK_FULL), query, "select 1", number, 0.5);
    TACHO_GAUGE("depth", number);
    TACHO_TOTAL("hash");
    pthread_mutex_lock(&lock);
    burn_ms(2);
    pthread_mutex_unlock(&lock);
}

static void *work(void *unused)
{
    tacho_thread_register("worker");
    for (unsigned number = 1; number <= 10; number++)
        serve(number);
    return unused;
}

int main(void)
{
    pthread_mutex_lock(&lock);
    pthread_t worker = thread_start(work, NULL);
    usleep(10000);
    pthread_mutex_unlock(&lock);
    pthread_join(worker, NULL);

    tacho_fiber *fiber = tacho_fiber_create("job");
    tacho_fiber_switch(fiber);
    (void)TACHO_ZONE_BEGIN("parked in");
    tacho_fiber_switch(NULL);

    tacho_heap_alloc("pool", &lock, 1 << 20);
    tacho_zone once = TACHO_ZONE_BEGIN("once");
    tacho_zone_end(once);
    tacho_zone_end(once);
    TACHO_ZONE("doomed");
    usleep(20000);
    return raise(SIGKILL);
}
