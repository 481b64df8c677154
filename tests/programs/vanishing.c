/* vanishing [HOW]: says "ready", and for each line that it reads, works and says "done". It works
 * in itself, in the library that it is linked with, and in a copy of plugin.bin that HOW says is:
 *
 *   unlink   written to a file, which is found by its name alone and deleted at once
 *   memfd    loaded from a memfd that stays open
 *   closed   the same, but the descriptor then leads to another program
 *
 * With -DWORK=NAME this is the library, or the plugin.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>
#include <unistd.h>

static inline __attribute__((always_inline)) void inlined(void)
{
    for (volatile int i = 0; i < 100000; i = i + 1) /* the hot line */
        continue;
}

static __attribute__((noinline)) void hidden(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
        inlined();
}

#ifdef WORK
void WORK(void)
{
    hidden();
    __asm__ volatile("");
}
#else
void library_work(void);

static void *plugin_load(const char *how)
{
    char path[32] = "unpacked.so";
    int is_file = strcmp(how, "unlink") == 0;
    int fd = is_file ? open(path, O_CREAT | O_RDWR, 0700) : memfd_create("plugin", 0);
    int original = open("plugin.bin", O_RDONLY);
    if (!is_file)
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (sendfile(fd, original, NULL, 1 << 24) <= 0)
        exit(2);
    close(original);
    void *plugin = dlopen(path, RTLD_NOW);
    /* Nothing was left open, and no error is pending. */
    if (!plugin || dlerror() || open("app", O_RDONLY) != original)
        exit(3);
    if (is_file)
        unlink(path);
    if (strcmp(how, "memfd") != 0)
        dup2(original, fd);
    return dlsym(plugin, "plugin_work");
}

int main(int argc, char **argv)
{
    void (*plugin_work)(void) = argc > 1 ? (void (*)(void))plugin_load(argv[1]) : NULL;
    char line[16];
    for (puts("ready"); fflush(stdout) == 0 && fgets(line, sizeof line, stdin); puts("done")) {
        hidden();
        library_work();
        if (plugin_work)
            plugin_work();
    }
    return 0;
}
#endif
