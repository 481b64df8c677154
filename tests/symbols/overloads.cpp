// Functions that share a name, some inlined and some not.
#define NOINLINE __attribute__((noinline))
#define INLINE inline __attribute__((always_inline))

volatile long sink;

struct Row {
    NOINLINE void get()
    {
        sink = 1;
    }
    NOINLINE void get() const
    {
        sink = 2;
    }
    NOINLINE void put(int value)
    {
        sink = value + 3;
    }
    INLINE void put(const Row &)
    {
        sink = 4;
    }
    NOINLINE void alone(int value)
    {
        sink = value + 5;
    }
};

NOINLINE void encode(int value)
{
    sink = value + 6;
}
NOINLINE void encode(const char *text)
{
    sink = *text + 7;
}

static NOINLINE void hidden(long value)
{
    sink = value + 8;
}
static INLINE void hidden(const Row *, double)
{
    sink = 9;
}

template <typename T> NOINLINE void generic(T value)
{
    sink = value + 10;
}

extern "C" NOINLINE void lambdas(int value)
{
    auto first = [](int it) __attribute__((always_inline))
    {
        sink = it + 11;
    };
    auto second = [](int it) __attribute__((always_inline))
    {
        sink = it + 12;
    };
    auto third = [](int it) NOINLINE { sink = it + 13; };
    second(value);
    first(value);
    third(value);
}

int main(int argc, char **argv)
{
    Row row;
    row.get();
    static_cast<const Row &>(row).get();
    row.put(argc);
    row.put(row);
    row.alone(argc);
    encode(argc);
    encode(argv[0]);
    hidden(argc);
    hidden(&row, 1);
    generic(argc);
    lambdas(argc);
}
