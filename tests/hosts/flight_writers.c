/* flight_writers EVENTS: each thread records that many at full speed. Then it kills itself.
 * flight_writers EVENTS alone: the one thread stops itself after that many, and then goes on. */
#include "flight_writers.h"
#include "work.h"

#include <signal.h>
#include <sys/mman.h>
#include <tacho.h>

TACHO_MARKER_TYPE(numbered, ("Numbered"), TACHO_U64("writer"), TACHO_U64("number"),
                  TACHO_TEXT("text"));

static struct writer_progress *progress;
static uint64_t event_count;
static bool is_alone;

static void mark(uint64_t writer, uint64_t number)
{
    char text[WRITER_TEXT_BYTES];
    size_t length = writer_text_length(number);
    for (size_t i = 0; i < length; i++)
        text[i] = writer_text_byte(writer, number, i);
    text[length] = '\0';
    TACHO_MARK_DATA("even", numbered, writer, number, text);
}

static void *write_events(void *own)
{
    uint64_t writer = (uint64_t)((struct writer_progress *)own - progress);
    for (uint64_t number = 0; number < event_count || is_alone; number++) {
        if (number == event_count)
            raise(SIGSTOP);
        if (number % 2 == 0) {
            mark(writer, number);
        } else {
            TACHO_ZONE("odd");
        }
        atomic_store_explicit(&progress[writer].committed, number + 1, memory_order_release);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 2);
    is_alone = argc > 2;
    event_count = strtoull(argv[1], NULL, 10);
    progress =
        mmap(NULL, WRITER_COUNT * sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, 0, 0);
    REQUIRE(progress != MAP_FAILED);
    if (is_alone)
        write_events(progress);
    pthread_t threads[WRITER_COUNT];
    for (int i = 0; i < WRITER_COUNT; i++)
        threads[i] = thread_start(write_events, &progress[i]);
    for (int i = 0; i < WRITER_COUNT; i++)
        pthread_join(threads[i], NULL);
    return raise(SIGKILL);
}
