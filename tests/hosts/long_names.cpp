// Spends its time in a method whose class has a name wider than a terminal.
#include "work.h"

#include <map>
#include <string>
#include <vector>

namespace storage::engine
{
template <typename Key, typename Value> struct Index {
    static NOINLINE void rebalance()
    {
        burn_ms(150);
    }
};
} // namespace storage::engine

int main()
{
    using Rows = std::map<std::string, std::vector<std::string>>;
    storage::engine::Index<Rows, Rows>::rebalance();
}
