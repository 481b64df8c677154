/* A quiet service, for the agent to follow: a hundred requests a second until it is killed. */
#include <tacho.h>
#include <unistd.h>

static void step(void)
{
    TACHO_ZONE("step");
    for (int i = 0; i < 5000; i++)
        __asm__ volatile("");
}

int main(void)
{
    while (usleep(100000) == 0) {
        for (int i = 0; i < 10; i++) {
            TACHO_ZONE("request");
            for (int j = 0; j < 3; j++)
                step();
        }
    }
    return 0;
}
