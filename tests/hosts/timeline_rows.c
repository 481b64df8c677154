/* Threads whose rows on a timeline are known: one waits for a lock that another holds while it
 * computes, one fills a part of its time with short zones, and one does a single brief thing. */
#include <semaphore.h>
#include <tacho.h>
#include <unistd.h>

#include "work.h"

TACHO_MARKER_TYPE(parcel, ("Parcel"), TACHO_TEXT("label"));

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_held;

static void *holder(void *unused)
{
    pthread_setname_np(pthread_self(), "holder");
    TACHO_ZONE("hold");
    pthread_mutex_lock(&lock);
    sem_post(&is_held);
    /* glibc makes the lock's word 2 once a thread waits for it. */
    while (__atomic_load_n(&lock.__data.__lock, __ATOMIC_RELAXED) != 2)
        usleep(100);
    {
        TACHO_ZONE("burn");
        burn_ms(150);
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

static void *waiter(void *unused)
{
    pthread_setname_np(pthread_self(), "waiter");
    for (int i = 0; i < 200; i++) {
        TACHO_ZONE("request");
        spin(200);
    }
    sem_wait(&is_held);
    {
        TACHO_ZONE("request");
        pthread_mutex_lock(&lock);
        pthread_mutex_unlock(&lock);
    }
    usleep(20000);
    return unused;
}

static void *ticker(void *unused)
{
    pthread_setname_np(pthread_self(), "ticker");
    for (unsigned i = 0; i < 8000; i++) {
        spin(8000 - i);
        TACHO_ZONE("tick");
        spin(i);
    }
    return unused;
}

static void *blinker(void *unused)
{
    pthread_setname_np(pthread_self(), "the <b>linker");
    usleep(30000);
    {
        TACHO_ZONE("blink");
    }
    TACHO_MARK_DATA("sent", parcel, "<i>fragile</i>");
    TACHO_GAUGE("depth", 4);
    TACHO_GAUGE_WITH("cache", (.format = TACHO_FORMAT_BYTES), 3 << 20);
    usleep(30000);
    TACHO_GAUGE("depth", 9);
    return unused;
}

int main(void)
{
    void *(*const bodies[])(void *) = {holder, waiter, ticker, blinker};
    pthread_t threads[4];
    sem_init(&is_held, 0, 0);
    for (int i = 0; i < 4; i++)
        REQUIRE(pthread_create(&threads[i], NULL, bodies[i], NULL) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
