/* A library to wait in, and to unload. */
#include <unistd.h>

void plugin_wait(unsigned duration_us);

void plugin_wait(unsigned duration_us)
{
    usleep(duration_us);
    __asm__ volatile("");
}
