/* A program of two units, in C or in C++: compile it with -DPART=one and -DPART=two. It includes
 * nothing, so that it can be built in many ways quickly. With an argument, it spins for a while. */
#define INLINED static inline __attribute__((always_inline))
#define KEPT __attribute__((noinline))
#define JOIN(a, b) a##_##b
#define EXPAND(a, b) JOIN(a, b)
#define OWN(name) EXPAND(PART, name)
#define TIMES_8(code) code code code code code code code code
#define IS_one 1

#ifndef FACTOR
#define FACTOR 1
#endif

static volatile unsigned sink;

struct basket {
    unsigned count;
    unsigned total;
};

INLINED void weigh(struct basket *basket, unsigned price)
{
    basket->total += price * sink;
    sink = basket->total;
}

__attribute__((cold)) KEPT static void complain(unsigned total)
{
    sink = total;
}

INLINED void fill(struct basket *basket)
{
    for (unsigned i = 0; i < basket->count; i++) {
        weigh(basket, i);
        if (sink == 77) {
            complain(i);
            weigh(basket, 3);
            complain(basket->total);
        }
    }
}

#ifdef __cplusplus
namespace shop
{
template <typename T> struct Cart {
    T total;
    __attribute__((always_inline)) void add(T item)
    {
        total += item * sink;
    }
    /* Both units have it, and the linker keeps one. */
    KEPT T pay(T tip)
    {
        auto twice = [this](T item) __attribute__((always_inline))
        {
            add(item);
            add(item + sink);
        };
        twice(tip);
        return total;
    }
};
} // namespace shop
#endif

#ifdef DROPPED_CODE
/* Long enough that, described as lying at 0, it covers all the real code. */
void OWN(dropped)(struct basket *basket)
{
    TIMES_8(TIMES_8(TIMES_8(sink++; sink--;)))
    fill(basket);
}
#endif

/* The same code in both units, for a linker to fold. */
KEPT unsigned OWN(twin)(unsigned value)
{
    return value * value + 5 * FACTOR;
}

/* Inlined into the other unit by link-time optimisation. */
unsigned OWN(small)(void)
{
    return sink * sink;
}

KEPT unsigned OWN(work)(unsigned count)
{
    struct basket basket = {count, 0};
    fill(&basket);
#ifdef __cplusplus
    basket.total += shop::Cart<unsigned>{count}.pay(sink);
#endif
    return OWN(twin)(basket.total);
}

#if EXPAND(IS, PART)
unsigned two_work(unsigned count);
unsigned two_small(void);

int main(int argc, char **argv)
{
    (void)argv;
    struct basket basket = {(unsigned)argc, two_small()};
    fill(&basket);
    return one_work(sink) + two_work(argc > 1 ? 400000000 : 1) == 1;
}
#endif
