/* Waits in frames of many shapes, on a stack that earlier calls have littered. It waits in poll(),
 * which does not save the frame pointer, so that has to be found. */
#include <alloca.h>
#include <poll.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

enum {
    WAIT_MS = 200 /* longer than a busy machine holds up the recorder's polls */
};

static void litter(int depth);
static void (*volatile litter_again)(int) = litter;

static NOINLINE void litter(int depth)
{
    if (depth > 0)
        litter_again(depth - 1);
    KEEP(depth);
}

#define WAITER(name, bytes)           \
    static NOINLINE void name(void)   \
    {                                 \
        char untouched[bytes];        \
        KEEP(untouched);              \
        KEEP(poll(NULL, 0, WAIT_MS)); \
    }

WAITER(small_frame, 8)
WAITER(odd_frame, 120)
WAITER(page_frame, 9000)
WAITER(huge_frame, 100000)

static NOINLINE void saves_registers(void)
{
    long a = labs(random());
    long b = labs(random());
    long c = labs(random());
    KEEP(poll(NULL, 0, WAIT_MS));
    KEEP(a);
    KEEP(b);
    KEEP(c);
}

static NOINLINE void grown_frame(size_t size_bytes)
{
    KEEP(alloca(size_bytes));
    KEEP(poll(NULL, 0, WAIT_MS));
}

static NOINLINE void caller(void)
{
    void (*volatile waiters[])(void) = {small_frame, odd_frame, page_frame, huge_frame,
                                        saves_registers};
    for (size_t i = 0; i < sizeof waiters / sizeof *waiters; i++) {
        litter(5000);
        waiters[i]();
    }
    litter(5000);
    grown_frame(2000 + (size_t)random() % 2);
    KEEP(waiters);
}

int main(void)
{
    caller();
    KEEP(0);
    return 0;
}
