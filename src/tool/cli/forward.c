/* Stands in for the commands that speak HTTP, and becomes the executable that holds them. curl and
 * microhttpd bring some thirty libraries, which every other command would wait for as it starts. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "tool/cli/command.h"

static int command_forward(int argc, char **argv, GError **error)
{
    g_autofree char *own_path = g_file_read_link("/proc/self/exe", error);
    if (!own_path)
        return EXIT_FAILURE;
    g_autofree char *path = g_canonicalize_filename("../../libexec/tacho/tacho", own_path);
    g_auto(GStrv) title = g_strsplit(argv[0], " ", -1);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_addv(builder, (const char **)title);
    for (int i = 1; i < argc; i++)
        g_strv_builder_add(builder, argv[i]);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    execv(path, words);
    fail(error, "'%s' needs %s: %s; use a full installation of Tacho, which has that file", argv[0],
         path, g_strerror(errno));
    return EXIT_FAILURE;
}

#define X(name, summary) command_main command_##name __attribute__((alias("command_forward")));
NETWORK_COMMANDS(X)
#undef X
