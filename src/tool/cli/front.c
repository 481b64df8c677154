/* bin/tacho, on libc alone. It carries out a well-formed `tacho exec`, which stands in front of
 * every start of a service, and loads the rest of the command and its libraries for all else. */
#include <dlfcn.h>
#include <getopt.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "tool/launch/become.h"
#include "tool/launch/environment.h"

#define COMMAND_MODULE "/lib/tacho/command.so"

/* Returns if anything is amiss. The whole command then finds the same, and explains it. */
static void exec_try(int argc, char **argv)
{
    static const struct option OPTIONS[] = {{"set", required_argument, NULL, 's'}, {0}};
    static struct settings settings;
    char *texts[argc];
    size_t text_count = 0;
    int key;
    while ((key = getopt_long(argc, argv, "+:s:", OPTIONS, NULL)) == 's')
        texts[text_count++] = optarg;
    settings_init_zeroed(&settings);
    if (key == -1 && optind < argc && settings_gather(&settings, texts, text_count, NULL))
        program_become(argv + optind, &settings, NULL);
}

/* The name that it was started by serves without /proc too, but its caller can redirect that. */
static void *module_open(void)
{
    const char *own = getauxval(AT_SECURE) ? "/proc/self/exe" : (const char *)getauxval(AT_EXECFN);
    char real[PATH_MAX];
    char path[PATH_MAX + sizeof COMMAND_MODULE];
    if (!realpath(own, real)) {
        perror("tacho: cannot find its own file");
        return NULL;
    }
    (void)snprintf(path, sizeof path, "%s" COMMAND_MODULE, dirname(dirname(real)));
    void *module = dlopen(path, RTLD_LAZY);
    if (!module)
        fprintf(stderr, "tacho: %s; install Tacho again, with bin/ and lib/ side by side\n",
                dlerror());
    return module;
}

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "exec") == 0)
        exec_try(argc - 1, argv + 1);
    void *module = module_open();
    int (*whole_main)(int, char **) = module ? dlsym(module, "main") : NULL;
    return whole_main ? whole_main(argc, argv) : EXIT_FAILURE;
}
