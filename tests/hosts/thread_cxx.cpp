// An exception that leaves an updater gives its lock back, and keeps what it changed.
#include <tacho.h>

int main()
{
    static int value;
    try {
        tacho_thread_update(
            tacho_thread_self(),
            [](const tacho_thread_info *, void **data, void *) {
                *data = &value;
                throw 1;
            },
            nullptr);
        return 1;
    } catch (int) {
        void *seen = nullptr;
        tacho_update_result result = tacho_thread_update(
            tacho_thread_self(),
            [](const tacho_thread_info *, void **data, void *out) {
                *static_cast<void **>(out) = *data;
            },
            static_cast<void *>(&seen));
        return result == TACHO_UPDATE_DONE && seen == &value ? 0 : 2;
    }
}
