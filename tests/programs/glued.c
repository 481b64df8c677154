/* An ordinary program, whose stacks run through code that the toolchain made without unwind data:
 * it spends its time calling through the PLT, and allocates as the libraries that it is given are
 * unloaded.
 *
 * With -DPLUGIN this is such a library.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

#ifdef PLUGIN
static void *volatile block;

static void plugin_end(void)
{
    block = malloc(64 << 20);
}

__attribute__((constructor)) static void plugin_start(void)
{
    atexit(plugin_end);
}
#else
int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        dlclose(dlopen(argv[i], RTLD_NOW));
    for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;)
        for (int i = 0; i < 100000; i++)
            argc = abs(argc);
    return 0;
}
#endif
