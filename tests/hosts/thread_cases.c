/* The thread registry, as a program sees it. Most scenarios check themselves. */
#include "work.h"

#include <stdatomic.h>
#include <tacho.h>
#include <unistd.h>

static pthread_barrier_t meeting;

static void meet(void)
{
    pthread_barrier_wait(&meeting);
}

struct seen {
    tacho_thread_info info;
    char name[64];
};

static void keep(const tacho_thread_info *thread, void *state)
{
    struct seen *seen = state;
    seen->info = *thread;
    (void)snprintf(seen->name, sizeof seen->name, "%s", thread->name);
}

static struct seen look_at_self(void)
{
    struct seen seen;
    REQUIRE(tacho_thread_visit(tacho_thread_self(), keep, &seen));
    return seen;
}

static void nesting(void)
{
    tacho_thread_id id = tacho_thread_register("outer");
    REQUIRE(id == tacho_thread_main() && id == tacho_thread_register("inner"));
    tacho_thread_unregister();
    REQUIRE(look_at_self().info.is_registered && strcmp(look_at_self().name, "outer") == 0);
    tacho_thread_unregister();
    tacho_thread_unregister();
    REQUIRE(!look_at_self().info.is_registered && look_at_self().info.tid == gettid());
    {
        TACHO_THREAD_SLEEP();
        tacho_thread_sleep();
        tacho_thread_wake();
        REQUIRE(look_at_self().info.is_sleeping);
    }
    REQUIRE(!look_at_self().info.is_sleeping);
    REQUIRE(!tacho_thread_visit(0, NULL, NULL) && !tacho_thread_visit(id + 1000, NULL, NULL));
}

static void *renamed_main(void *unused)
{
    REQUIRE(pthread_setname_np(pthread_self(), "by libc") == 0);
    return unused;
}

static void *parent_main(void *unused)
{
    TACHO_THREAD("old name");
    tacho_thread_rename("parent");
    pthread_join(thread_start(renamed_main, NULL), NULL);
    KEEP_FRAME();
    return unused;
}

static void family(void)
{
    pthread_join(thread_start(parent_main, NULL), NULL);
}

static void *visited_main(void *id)
{
    *(tacho_thread_id *)id = tacho_thread_register("visited");
    meet();
    meet();
    TACHO_ZONE("while visited");
    REQUIRE(tacho_threads_visit(NULL, NULL) >= 2); /* a sanitizer brings one more */
    return NULL;
}

static void outlive(const tacho_thread_info *thread, void *visited)
{
    meet();
    pthread_join(*(pthread_t *)visited, NULL);
    for (int i = 0; i < 10; i++)
        pthread_join(thread_start(parent_main, NULL), NULL);
    REQUIRE(strcmp(thread->name, "visited") == 0);
}

/* During a visit the thread records, visits, ends and has its entry reused. */
static void slow_visitor(void)
{
    tacho_thread_id id;
    tacho_thread_self();
    pthread_barrier_init(&meeting, NULL, 2);
    pthread_t visited = thread_start(visited_main, &id);
    meet();
    REQUIRE(tacho_thread_visit(id, outlive, &visited));
    REQUIRE(!tacho_thread_visit(id, NULL, NULL));
}

static atomic_bool is_over;

static void check_name(const tacho_thread_info *thread, void *unused)
{
    (void)unused;
    if (thread->name[0] == '+' || thread->name[0] == '-')
        REQUIRE(strspn(thread->name, (char[]){thread->name[0], 0}) == 40);
}

static void *visitor_main(void *unused)
{
    while (!is_over) {
        tacho_threads_visit(check_name, NULL);
        usleep(50);
    }
    return unused;
}

static void *brief_main(void *unused)
{
    for (int i = 0; i < 10; i++) {
        char name[41] = "";
        tacho_thread_rename(memset(name, "+-"[i % 2], 40));
        TACHO_ZONE("brief");
        TACHO_MARK("renamed");
    }
    return unused;
}

static void churn(void)
{
    pthread_t visitors[] = {thread_start(visitor_main, NULL), thread_start(visitor_main, NULL)};
    for (int round = 0; round < 100; round++) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++)
            threads[i] = thread_start(brief_main, NULL);
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
    }
    is_over = true;
    for (int i = 0; i < 2; i++)
        pthread_join(visitors[i], NULL);
}

static NOINLINE void named_work(void)
{
    TACHO_MARK("mark");
    burn_ms(60);
    KEEP_FRAME();
}

static void *named_main(void *name)
{
    TACHO_THREAD(name);
    named_work();
    KEEP_FRAME();
    return NULL;
}

static void named(void)
{
    char *names[] = {"worker 1", "worker 2", "audio"};
    for (int i = 0; i < 3; i++)
        pthread_join(thread_start(named_main, names[i]), NULL);
}

static void states(void)
{
    REQUIRE(tacho_start("on") == 0 && tacho_is_active() && !tacho_is_paused());
    REQUIRE(tacho_feature_active(TACHO_FEATURE_CPU_SAMPLES) && look_at_self().info.is_sampled);
    TACHO_MARK("before");
    tacho_pause();
    REQUIRE(tacho_is_active() && tacho_is_paused() && !tacho_feature_active(~0U));
    TACHO_MARK("paused");
    tacho_resume();
    REQUIRE(tacho_feature_active(TACHO_FEATURE_ZONES));
    TACHO_MARK("after");

    size_t before_bytes = tacho_memory_bytes();
    for (int i = 0; i < 1 << 18; i++) {
        TACHO_ZONE("eight bytes");
    }
    size_t grown_bytes = tacho_memory_bytes() - before_bytes;
    REQUIRE(before_bytes > 0 && grown_bytes >= 1 << 20 && grown_bytes < 8 << 20);
    tacho_stop();
    REQUIRE(!tacho_is_active() && !tacho_feature_active(~0U));
}

SCENARIOS(SCENARIO(nesting), SCENARIO(family), SCENARIO(slow_visitor), SCENARIO(churn),
          SCENARIO(named), SCENARIO(states))
