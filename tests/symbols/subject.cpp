/* A program that is only read, never run: it holds one of each kind of C++ function. */
#include <algorithm>
#include <map>
#include <string>
#include <vector>

#define INLINED inline __attribute__((always_inline))

static volatile int sink;

namespace shop
{
namespace
{
struct Till {
    INLINED void ring(int price)
    {
        sink = sink * price;
    }
};
} // namespace

template <typename T> struct Cart {
    INLINED void add(T item)
    {
        sink = sink + item;
        Till().ring(item);
    }
};

__attribute__((noinline)) std::string checkout(int count, const char *name)
{
    auto fill = [](int item) __attribute__((always_inline))
    {
        sink = item;
        Cart<int>().add(item);
    };
    fill(count);
    return name;
}
} // namespace shop

int main(int argc, char **argv)
{
    std::vector<std::string> words(argv, argv + argc);
    std::sort(words.begin(), words.end());
    std::map<std::string, int> counts;
    for (const auto &word : words)
        counts[shop::checkout(sink, word.c_str())]++;
    return static_cast<int>(counts.size());
}
