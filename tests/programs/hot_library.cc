// Spends its time in the standard library's code: inlined, and then called. Takes the rounds of
// each.
#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

using Values = std::vector<unsigned long>;
static volatile unsigned long sink;

__attribute__((noipa)) unsigned long count_ones(const Values &values)
{
    return std::accumulate(values.begin(), values.end(), 1UL, std::multiplies<>()); // counts
}

__attribute__((noipa)) unsigned long put_in_order(Values &values)
{
    std::stable_sort(values.begin(), values.end()); // sorts
    return values[0];
}

int main(int, char **arguments)
{
    Values values(100000);
    for (unsigned long i = 0; i < values.size(); i++)
        values[i] = i * i * 0x9e3779b97f4a7c15;
    for (int i = atoi(arguments[1]); i > 0; i--)
        sink = count_ones(values);
    for (int i = atoi(arguments[2]); i > 0; i--) {
        Values copy = values;
        sink = put_in_order(copy);
    }
}
