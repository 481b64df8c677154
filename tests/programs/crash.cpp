// Ends in std::terminate or abort(), in the way that its argument names.
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <thread>

namespace app
{
struct bad_config : std::runtime_error {
    using std::runtime_error::runtime_error;
};
} // namespace app

__attribute__((noinline)) static void guilty_throw()
{
    throw app::bad_config("no such key");
}

__attribute__((noinline)) static long guilty_recurse(long depth)
{
    volatile char room[500];
    room[0] = static_cast<char>(depth);
    return depth < 0 ? 0 : guilty_recurse(depth + 1) + room[0];
}

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape)
{
    const std::string how = argc > 1 ? argv[1] : "";
    if (how == "throw")
        guilty_throw();
    if (how == "thread")
        std::thread(guilty_throw).join();
    if (how == "overflow")
        std::thread(guilty_recurse, 0).join();
    std::exception_ptr kept;
    try {
        guilty_throw();
    } catch (...) {
        if (how == "rethrow")
            kept = std::current_exception();
    }
    if (kept)
        std::rethrow_exception(kept);
    std::abort();
}
