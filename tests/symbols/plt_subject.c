/* A program that is only read, never run. Each via_NAME() calls NAME() and nothing else. */
#include <unistd.h>

static volatile int sink;
static int (*volatile taken)(void);

static int plain(void)
{
    return sink;
}

/* Its name is the shorter, so it would win as a mere alias. */
__attribute__((used)) static int (*pick(void))(void)
{
    return plain;
}

int indirect(void) __attribute__((ifunc("pick")));

#define VIA(name)                                   \
    __attribute__((noinline)) void via_##name(void) \
    {                                               \
        sink = (int)name();                         \
    }

VIA(getppid)
VIA(getuid)
VIA(getgid)
VIA(indirect)
VIA(getpid)

int main(void)
{
    /* With its address taken too, some linkers put a function's stub in .plt.got. */
    taken = getpid;
    return 0;
}
