// Overloads, template instances and a lambda, each with a marked line that takes its time.
#include <map>
#include <string>

#define SPIN(steps)                    \
    for (long i = 0; i < (steps); i++) \
    __asm__ volatile("" : "+r"(i))

constexpr long STEPS = 100000000;

namespace codec
{

__attribute__((noinline)) void encode(int)
{
    SPIN(STEPS); // of int
}

__attribute__((noinline)) void encode(const char *)
{
    SPIN(STEPS); // of text
}

template <typename Value> struct Table {
    __attribute__((noinline)) static void fill()
    {
        SPIN(STEPS * (sizeof(Value) > 4 ? 2 : 1)); // of template
    }
};

} // namespace codec

int main()
{
    codec::encode(1);
    codec::encode("");
    codec::Table<int>::fill();
    codec::Table<std::map<std::string, std::string>>::fill();
    auto work = [] {
        SPIN(STEPS); // of lambda
    };
    work();
}
