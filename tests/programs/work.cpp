/* Threads, futures and exceptions. */
#include <future>
#include <iostream>
#include <vector>

static __attribute__((noinline)) int count_primes(int limit)
{
    int count = 0;
    for (int n = 2; n < limit; n++) {
        try {
            for (int divisor = 2; divisor * divisor <= n; divisor++)
                if (n % divisor == 0)
                    throw divisor;
            count++;
        } catch (int) {
        }
    }
    return count;
}

int main()
{
    std::vector<std::future<int>> counts;
    for (int i = 1; i <= 4; i++)
        counts.push_back(std::async(std::launch::async, count_primes, 10000 * i));
    for (auto &count : counts)
        std::cout << count.get() << '\n';
}
