/* relayed PLUGIN ACTION...: calls through copies of relay.c in itself, a library and a plugin, and
 * at the end of that chain allocates, sleeps, spins, and acts:
 *
 *   unlink    deletes the plugin, before the chain is entered
 *   linger    sleeps long enough for that to be sampled
 *   truncate  cuts the debug files short, and spins again
 *   crash     faults
 *   stay      says "ready", then spins and sleeps for ever
 */
#include <alloca.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void with_eh_frame(void **rest);
void in_library(void **rest);

static char **actions;
static void *volatile block;

static int is_asked(const char *action)
{
    for (char **word = actions; *word; word++)
        if (strcmp(*word, action) == 0)
            return 1;
    return 0;
}

static inline __attribute__((always_inline)) void spin(int ms)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 1000 * ms; clock() < end;)
        for (volatile int i = 0; i < 100000; i = i + 1)
            continue;
}

static __attribute__((noinline)) void leaf(void)
{
    block = malloc(64 << 20);
    usleep(is_asked("linger") ? 500000 : 1000);
    spin(100);
    if (is_asked("truncate") && truncate("relayed.debug", 0) == 0)
        spin(100);
    if (is_asked("crash"))
        *(volatile int *)8 = 1;
    if (is_asked("stay") && write(STDOUT_FILENO, "ready\n", 6) == 6)
        for (;; usleep(30000))
            spin(15);
}

/* Its frame has no fixed size, so its rule needs the frame pointer. */
static __attribute__((noinline)) void in_program(void **rest, size_t frame_bytes)
{
    volatile char *frame = alloca(frame_bytes);
    frame[0] = 1;
    with_eh_frame(rest);
    frame[1] = frame[0];
}

int main(int argc, char **argv)
{
    actions = argv + 2;
    void *in_plugin = dlsym(dlopen(argv[1], RTLD_NOW), "in_plugin");
    if (is_asked("unlink"))
        unlink(argv[1]);
    in_program((void *[]){(void *)in_library, in_plugin, (void *)leaf}, 16 * (size_t)argc);
    return 0;
}
