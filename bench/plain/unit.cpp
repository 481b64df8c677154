/* One unit of a large C++ program. bench/suite/symbols.py links thousands of copies, and gives each
 * its own name in place of the namespace's, so that their symbols and strings differ too. */
#include <algorithm>
#include <ctime>
#include <map>
#include <string>
#include <vector>

namespace unit00000
{

struct Item {
    long key;
    std::string name;
};

static volatile long sink;

void work()
{
    std::vector<Item> items;
    std::map<long, Item> by_key;
    for (long i = 0; i < 1000; i++)
        items.push_back({i * 7919 % 1009, "item"});
    std::sort(items.begin(), items.end(), [](auto &a, auto &b) { return a.key < b.key; });
    for (const Item &item : items)
        by_key[item.key] = item;
    sink = by_key.rbegin()->first;
}

/* Runs for 5 ms of CPU time, which is longer than the kernel's tick. */
__attribute__((constructor)) static void run()
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 200; clock() < end;)
        work();
}

} // namespace unit00000

__attribute__((weak)) int main()
{
}
