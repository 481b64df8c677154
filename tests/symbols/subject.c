/* A program that is only read, never run: it holds one of each kind of C function. */
#include <stdio.h>
#include <stdlib.h>

#define INLINED static inline __attribute__((always_inline))
#define KEPT __attribute__((noinline, used))
/* A function under any symbol, such as one that another compiler would make. */
#define SYMBOL(name, symbol, value) \
    int name(void) __asm__(symbol); \
    KEPT int name(void)             \
    {                               \
        return sink + (value);      \
    }

static volatile int sink;

INLINED void inner(int value)
{
    sink = value * sink;
}

INLINED void middle(int count)
{
    for (int i = 0; i < count; i++)
        inner(i);
}

__attribute__((cold)) KEPT static void complain(void)
{
    puts("rare");
}

KEPT void exported(int count)
{
    middle(count);
    if (sink == 7) {
        complain();
        abort();
    }
}

KEPT static int private(int value)
{
    return value * sink + sink;
}

SYMBOL(internal_name, "__GI___lib_fetch", 1)
int fetch(void) __attribute__((weak, alias("__GI___lib_fetch")));
int fetch64(void) __attribute__((alias("__GI___lib_fetch")));
SYMBOL(internal_part, "__GI___lib_fetch.part.0", 2)
SYMBOL(many_clones, "work.constprop.0.isra.0", 3)
SYMBOL(dotted, "main.partition", 4)
SYMBOL(rust_legacy, "_ZN4core3fmt5write17h0123456789abcdefE", 5)
SYMBOL(rust_clone, "_ZN3app4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.42", 6)
SYMBOL(rust_v0, "_RNvNtCs1234_7mycrate3foo3bar", 7)

#ifdef DROPPED_CODE
#define TIMES_8(code) code code code code code code code code
/* Long enough that, described as lying at 0, it covers all the real code. */
void dropped(void)
{
    TIMES_8(TIMES_8(TIMES_8(sink++; sink--;)))
}
#endif

int main(int argc, char **argv)
{
    exported(argc);
    return private(puts(argv[0]));
}
