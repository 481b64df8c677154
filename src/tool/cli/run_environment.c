#include "tool/cli/run_environment.h"

#include "common/format/region.h"
#include "common/region/directory.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD_NAME "libtacho-preload.so"

/* LD_PRELOAD splits at the first two and expands the third, and has no way to quote them. */
#define PRELOAD_SPECIALS " :$"

/* A link to `directory` that LD_PRELOAD can name. It is never removed, because a process that
 * outlives the run still passes it on to the programs that it starts. */
static char *plain_link_make(const char *directory, GError **error)
{
    char parent[PATH_MAX];
    if (directory_prepare(parent, sizeof parent) && !strpbrk(parent, PRELOAD_SPECIALS)) {
        g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, directory, -1);
        g_autofree char *link = g_strdup_printf("%s/tacho-lib-%.16s", parent, digest);
        bool exists = symlink(directory, link) == 0 || errno == EEXIST;
        g_autofree char *target = exists ? g_file_read_link(link, NULL) : NULL;
        if (g_strcmp0(target, directory) == 0)
            return g_steal_pointer(&link);
    }
    fail(error,
         "cannot preload from %s, nor through a link in %s; install Tacho, or set TACHO_DIR, at a "
         "path without spaces, colons or dollar signs",
         directory, parent);
    return NULL;
}

static char *preload_find(GError **error)
{
    g_autofree char *command = g_file_read_link("/proc/self/exe", error);
    if (!command)
        return NULL;
    g_autofree char *directory = g_canonicalize_filename("../../lib", command);
    g_autofree char *path = g_build_filename(directory, PRELOAD_NAME, NULL);
    if (access(path, R_OK) != 0) {
        fail(error, "cannot read %s: %s; install Tacho again, with bin/ and lib/ side by side",
             path, g_strerror(errno));
        return NULL;
    }
    if (!strpbrk(path, PRELOAD_SPECIALS))
        return g_steal_pointer(&path);
    g_autofree char *link = plain_link_make(directory, error);
    return link ? g_build_filename(link, PRELOAD_NAME, NULL) : NULL;
}

static char **list_append(char **environment, const char *name, const char *item)
{
    const char *old = g_environ_getenv(environment, name);
    g_autofree char *list = old && *old ? g_strjoin(":", old, item, NULL) : g_strdup(item);
    return g_environ_setenv(environment, name, list, true);
}

bool settings_gather(struct settings *settings, const GPtrArray *texts, GError **error)
{
    char problem[SETTINGS_ERROR_BYTES];
    const char *inherited = g_getenv("TACHO");
    if (inherited && !settings_parse(settings, inherited, problem))
        return fail(error, "in the variable TACHO: %s", problem);
    settings->on = true;
    for (size_t i = 0; i < texts->len; i++)
        if (!settings_parse(settings, texts->pdata[i], problem))
            return fail(error, "%s", problem);
    return settings->on ||
           fail(error, "with 'off' there is nothing to record; for zones alone, write rate=off");
}

char **environment_build(const struct settings *settings, GError **error)
{
    g_autofree char *preload = preload_find(error);
    if (!preload)
        return NULL;
    char text[REGION_SETTINGS_BYTES];
    settings_format(settings, text, sizeof text);
    char **environment = g_environ_setenv(g_get_environ(), "TACHO", text, true);
    environment = list_append(environment, "LD_PRELOAD", preload);
    /* AddressSanitizer otherwise refuses to start behind any preloaded library. */
    return list_append(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
}
